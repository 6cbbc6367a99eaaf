"""The workers of one round."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from harness.analysis.spoiling import link_problem
from harness.measure.shared_workers import SharedWorkers
from harness.plan.model import Link, Scenario
from harness.results.records import Fault, LinkFacts, Round, RttProbe, Startup, WorkerId
from harness.rpc import requests as rpc
from harness.rpc.requests import Request

_PROBES = 3


class Stopwatch:
    def __init__(self, clock: Callable[[], float], already_s: float) -> None:
        self.now = clock
        self._origin = clock() - already_s

    def elapsed_s(self) -> float:
        return self.now() - self._origin

    @contextmanager
    def adding_to(self, totals: list[float]) -> Iterator[None]:
        began = self.elapsed_s()
        yield
        totals.append(self.elapsed_s() - began)

    def forgive(self, seconds: float) -> None:
        """Waiting for a worker that hangs must not cost the other cells their rounds."""
        self._origin += seconds


class WorkerPool:
    """It keeps track of processes and links by their owners, since a sweep's points may share them."""

    def __init__(self, agent: SharedWorkers, measured: Round, open_links: set[str], stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch
        self.startups_s: list[float] = []
        self.owner_of = agent.owner_of
        # The workers that have shown, since they started, that their steps wait for the server.
        self.tested: set[WorkerId] = set()
        self._agent = agent
        self._owners = agent.owners
        self._round = measured
        self._open_links = open_links
        # By scenario: how long its server took to start.
        self._running: dict[str, float | None] = {}
        self._workers: dict[WorkerId, Startup] = {}
        self._starts: dict[WorkerId, rpc.StartWorker] = {}
        self._cannot_start: dict[str, Fault] = {}

    def ask_all[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> list[T | Fault]:
        began = self.stopwatch.now()
        answers = self._agent.ask_all(requests, in_order) if requests else []
        if any(isinstance(answer, Fault) and answer.status == "timeout" for answer in answers):
            self.stopwatch.forgive(self.stopwatch.now() - began)
        return answers

    def is_up(self, worker: WorkerId) -> bool:
        return self.owner_of(worker) in self._workers

    def prepare_links(self, scenarios: Iterable[Scenario]) -> None:
        """One at a time and before any worker is up, so that nothing disturbs the probes."""
        for name, link in ((each.name, each.link) for each in scenarios if each.uses_network):
            owner = self._owners[name]
            if owner not in self._open_links:
                self._round.links |= self._needed([rpc.OpenLink(owner)])
            if owner not in self._cannot_start:
                self._open_links.add(owner)
                if facts := self._round.links.get(owner):
                    self._round.links.setdefault(name, LinkFacts(facts.shaper, None))
                self._probe(rpc.ProbeLink(name), link, self._round.probes)

    def probe_links_again(self, scenarios: list[Scenario]) -> None:
        """A link that has gone wrong since its first probe shows in a second one."""
        for name, link in ((each.name, each.link) for each in scenarios if each.link):
            if self._owners[name] not in self._cannot_start:
                self._probe(rpc.ProbeLink(name, calibrates=False), link, self._round.closing_probes)

    def _probe(self, request: rpc.ProbeLink, link: Link | None, kept: dict[str, RttProbe]) -> None:
        """A moment's noise can upset a probe, and another try is cheaper than a spoiled round."""
        with self.stopwatch.adding_to(self.startups_s):
            for _ in range(_PROBES):
                kept |= (probes := self._needed([request]))
                if not (probes and link_problem(link, self._round, request.scenario)):
                    return

    def start(self, starts: Sequence[rpc.StartWorker]) -> dict[WorkerId, Fault]:
        """Leaves just these up, each after its server and able to load its workloads. Gives the faults of the rest."""
        workers = [each.worker for each in starts]
        owners = {self.owner_of(each.worker): replace(each, worker=self.owner_of(each.worker)) for each in starts}
        wanted = {each.scenario for each in owners}
        outdated = {each.scenario for each, own in owners.items() if self._starts.get(each, own) != own}
        self.stop(self._running.keys() - (wanted - outdated))
        self._starts |= owners
        with self.stopwatch.adding_to(self.startups_s):
            self.ask_all([rpc.StopWorker(each) for each in self._workers if each not in owners])
            self._keep_only(owners)
            down = wanted - self._running.keys() - self._cannot_start.keys()
            self._running |= dict.fromkeys(down)
            self._running |= self._needed([rpc.StartServer(name) for name in sorted(down)])
            new = [each for each in owners if each not in self._workers and each.scenario not in self._cannot_start]
            startups = self.ask_all([owners[each] for each in new])
        for owner, startup in zip(new, startups, strict=True):
            if isinstance(startup, Fault):
                self._cannot_start[owner.scenario] = startup
            else:
                self._workers[owner] = replace(startup, server_s=self._running[owner.scenario])
        self.stop(self._cannot_start)
        for worker in filter(self.is_up, workers):
            self._round.startups.setdefault(worker.scenario, {})[worker.tenant] = self._workers[self.owner_of(worker)]
        return {each: self._cannot_start[self._owners[each.scenario]] for each in workers if not self.is_up(each)}

    def stop(self, scenarios: Iterable[str]) -> None:
        running = sorted({self._owners[name] for name in scenarios} & self._running.keys())
        with self.stopwatch.adding_to(self.startups_s):
            self.ask_all([rpc.Stop(name) for name in running])
        self._running = {name: server_s for name, server_s in self._running.items() if name not in running}
        self._keep_only([each for each in self._workers if each.scenario in self._running])

    def _keep_only(self, workers: Collection[WorkerId]) -> None:
        self._workers = {each: startup for each, startup in self._workers.items() if each in workers}
        self.tested &= self._workers.keys()

    def _needed[T](self, requests: Sequence[rpc.ToScenario[T]]) -> dict[str, T]:
        """By scenario. One that faults is out of this round."""
        answers: dict[str, T | Fault] = dict(
            zip((each.scenario for each in requests), self.ask_all(requests), strict=True)
        )
        self._cannot_start |= {self._owners[name]: each for name, each in answers.items() if isinstance(each, Fault)}
        return {name: answer for name, answer in answers.items() if not isinstance(answer, Fault)}
