"""Pods as one agent. Two pods often cannot hold a card together, so a request for another scenario replaces the pod."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from harness.errors import HarnessError, UsageError
from harness.hosts.connection import LostAgentError
from harness.hosts.kubernetes.cluster import Cluster, PodError
from harness.hosts.kubernetes.manifest import HOLD_CONTAINER, Manifests
from harness.hosts.kubernetes.pod_agent import PodAgent
from harness.hosts.remote import Launch, remote_agent
from harness.hosts.routing import in_stretches
from harness.plan.model import NATIVE, HubModel
from harness.results.records import Fault
from harness.rpc import requests as rpc
from harness.rpc.requests import Request


@dataclass
class _Pod:
    name: str
    # None for one that only answers the checks before a run.
    scenario: str | None
    stack: ExitStack = field(default_factory=ExitStack)
    agent: PodAgent = field(init=False)
    has_measured: bool = False


class Pods:
    def __init__(self, cluster: Cluster, manifests: Manifests, node: str | None, proven: set[str]) -> None:
        """`proven` are the scenarios whose pods have started before."""
        self.node = node
        self._cluster = cluster
        self._manifests = manifests
        self._scenarios = {scenario.name: scenario for scenario in manifests.scenarios}
        self._proven = proven | {NATIVE}
        self._pod: _Pod | None = None
        self._preparation: rpc.Prepare | None = None
        self._links: dict[str, rpc.OpenLink] = {}

    def ask_all[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> list[T | Fault]:
        return in_stretches(
            requests, lambda each: getattr(each, "scenario", each), lambda own: self._ask(own, in_order)
        )

    def open(self, scenario: str | None) -> None:
        self.remove()
        manifest = self._manifests.of(self._scenarios[scenario] if scenario else None, self.node)
        # Noted first, so that an interruption cannot leave a pod that nobody knows of.
        self._pod = pod = _Pod(manifest["metadata"]["name"], scenario)
        self.node = self._cluster.start(manifest)
        mend = "build the image from this harness's clone with `docker build .`, push it, and name it in [kubernetes]"
        launch = Launch(f"pod {pod.name}", lambda _: mend, first_line=HOLD_CONTAINER)
        connection = pod.stack.enter_context(remote_agent(self._cluster.shell(pod.name), launch))
        pod.agent = PodAgent(connection, self._scenarios[scenario or NATIVE])

    def remove(self) -> None:
        if pod := self._pod:
            with pod.stack:
                self._cluster.delete(pod.name)
            self._cluster.await_removal(pod.name)
            self._pod = None

    def remove_or_warn(self) -> None:
        try:
            self.remove()
        except HarnessError as error:
            assert self._pod is not None
            command = f"kubectl delete pod -n {self._cluster.namespace} {self._pod.name}"
            print(f"Warning: a pod may be left until its deadline ({error}); run `{command}`", file=sys.stderr)

    def _ask(self, requests: list[Any], in_order: bool) -> list[Any]:
        """They are all for one scenario."""
        first, pod = requests[0], self._pod
        scenario = getattr(first, "scenario", None)
        if isinstance(first, rpc.Prepare):
            self._preparation = first
        elif isinstance(first, rpc.BeginRound):
            if pod and pod.has_measured:
                self.remove()
            return [None]
        elif isinstance(first, rpc.ReadIdleCard) and not (pod and pod.scenario in (None, NATIVE)):
            return [None]  # Only native's pod sees the card as it is.
        if not (pod and scenario in (None, pod.scenario)):
            if isinstance(first, rpc.ReadLog | rpc.Stop):
                return ["" if isinstance(first, rpc.ReadLog) else None]
            if fault := self._replace_pod(scenario or NATIVE, first):
                return [fault]
        answers = self._exchange(requests, in_order)
        if isinstance(first, rpc.OpenLink) and not isinstance(answers[0], Fault):
            self._links[first.scenario] = first
        return answers

    def _replace_pod(self, scenario: str, first: object) -> Fault | None:
        try:
            self.open(scenario)
        except (PodError, UsageError) as error:
            self.remove()
            # A fault counts for good. It must not void earlier rounds because someone else has taken the card.
            if scenario in self._proven:
                raise LostAgentError(str(error)) from error
            return Fault("failed", str(error))
        self._proven.add(scenario)
        for step in self._set_up(scenario, first):
            if isinstance(fault := self._exchange([step])[0], Fault):
                self.remove()
                return fault
        return None

    def _set_up(self, scenario: str, first: object) -> Iterator[Request[Any]]:
        """What an agent that had been there from the start would have been asked."""
        assert self._preparation is not None
        yield self._preparation
        for workload in self._preparation.plan.workloads:
            if isinstance(workload.source, HubModel):
                yield rpc.CheckWorkload(workload)
        if (link := self._links.get(scenario)) and not isinstance(first, rpc.OpenLink):
            yield link
            if not isinstance(first, rpc.ProbeLink):
                yield rpc.ProbeLink(scenario)

    def _exchange(self, requests: list[Any], in_order: bool = False) -> list[Any]:
        pod = self._pod
        assert pod is not None
        pod.has_measured |= hasattr(requests[0], "scenario")
        try:
            return pod.agent.ask_all(requests, in_order)
        except LostAgentError as error:
            status = self._cluster.last_status(pod.name)
            if status and status.ran_out_of_memory:
                self.remove()
                cause = f"pod {pod.name} ran out of memory; raise `resources` in harness.toml"
                return [Fault("failed", cause)] * len(requests)
            reason = status.ending if status else "it was deleted"
            raise LostAgentError(f"{error}: {reason}" if reason else str(error)) from error


@contextmanager
def open_pods(namespace: str, manifests: Manifests, node: str | None, proven: set[str]) -> Iterator[Pods]:
    cluster = Cluster(namespace, manifests.settings)
    pods = Pods(cluster, manifests, manifests.settings.node or node, proven)
    ending = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    with _handled(ending, signal.default_int_handler):
        try:
            try:
                cluster.delete_finished()
                pods.open(None if manifests.shapes_interface else NATIVE)
            except PodError as error:
                raise UsageError(f"cannot use {cluster.name}: {error}") from error
            except LostAgentError as error:
                raise UsageError(f"cannot use {cluster.name}: {error}; check that kubectl reaches it") from error
            yield pods
        finally:
            with _handled([signal.SIGINT, *ending], signal.SIG_IGN):
                pods.remove_or_warn()


@contextmanager
def _handled(numbers: list[signal.Signals], handler: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
