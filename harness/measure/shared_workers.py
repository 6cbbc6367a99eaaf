"""The points of a sweep share one link, server and worker, and the link changes its delay between their turns."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harness.plan.model import Plan
from harness.results.records import Fault, Loaded, WorkerId
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, Request


class SharedWorkers:
    """An agent that sends each request to its scenario's owner: the scenario whose processes it uses."""

    def __init__(self, agent: Agent, plan: Plan) -> None:
        self._agent = agent
        self._links = {each.name: each.link for each in plan.scenarios}
        self.owners = {each.name: each.name for each in plan.scenarios}
        # Where steps may differ, each point must run the same ones as native, and so needs a process of its own.
        if all(each.repeats_one_step and not each.runs_alone for each in plan.workloads):
            points = [each for each in plan.scenarios if each.swept and not each.runs_alone]
            self.owners |= {each.name: next(low.name for low in points if low.layer == each.layer) for each in points}

    def owner_of(self, worker: WorkerId) -> WorkerId:
        return WorkerId(self.owners[worker.scenario], worker.tenant)

    def ask_all[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> list[T | Fault]:
        """What several points ask at the same time is done once."""
        sent = [self._for_owner(request) for request in requests]
        if in_order:
            return self._agent.ask_all(sent, in_order)
        keys = [(type(each), getattr(each, "worker", None) or getattr(each, "scenario", None)) for each in sent]
        distinct = {key: sent[keys.index(key)] for key in keys}
        answers = dict(zip(distinct, self._agent.ask_all([*distinct.values()]), strict=True))
        return [self._for_asker(request, answers[key]) for request, key in zip(requests, keys, strict=True)]

    def _for_asker(self, request: Any, answer: Any) -> Any:
        if isinstance(answer, Loaded) and self.owners[request.scenario] != request.scenario:
            return replace(answer, undelayed=True)
        return answer

    def _for_owner(self, request: Any) -> Any:
        if not isinstance(request, rpc.ToWorker | rpc.ToScenario) or self.owners[request.scenario] == request.scenario:
            return request
        if isinstance(request, rpc.TakeTurn | rpc.ProbeLink):
            request = replace(request, link=self._links[request.scenario])
        if isinstance(request, rpc.ToWorker):
            return replace(request, worker=self.owner_of(request.worker))
        return replace(request, scenario=self.owners[request.scenario])
