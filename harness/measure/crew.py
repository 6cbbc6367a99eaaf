"""The workers of one round."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from harness import protocol
from harness.plan.model import Scenario
from harness.protocol import Agent, Request, ask
from harness.results.records import Fault, Round

T = TypeVar("T")


class Stopwatch:
    def __init__(self, clock: Callable[[], float], already_s: float) -> None:
        self.now = clock
        self._origin = clock() - already_s

    def elapsed_s(self) -> float:
        return self.now() - self._origin

    def forgive(self, seconds: float) -> None:
        """Waiting for a worker that hangs must not cost the other cells their rounds."""
        self._origin += seconds


class Crew:
    def __init__(self, agent: Agent, measured: Round, open_links: set[str], stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch
        self.startup_s = 0.0
        self._agent = agent
        self._round = measured
        self._open_links = open_links
        self._running: list[str] = []
        self._cannot_start: dict[str, Fault] = {}

    def ask_all(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        return self._forgiving(lambda: self._agent.ask_all(requests)) if requests else []

    def ask_in_order(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        return self._forgiving(lambda: self._agent.ask_in_order(requests)) if requests else []

    def _forgiving(self, exchange: Callable[[], list[T | Fault]]) -> list[T | Fault]:
        began = self.stopwatch.now()
        answers = exchange()
        if any(isinstance(answer, Fault) and answer.status == "timeout" for answer in answers):
            self.stopwatch.forgive(self.stopwatch.now() - began)
        return answers

    def prepare_links(self, scenarios: Iterable[Scenario]) -> None:
        """One at a time and before any worker is up, so that nothing disturbs the probes."""
        for name in (scenario.name for scenario in scenarios if scenario.uses_network):
            if name not in self._open_links:
                facts = ask(self._agent, protocol.OpenLink(name))
                if isinstance(facts, Fault):
                    self._cannot_start[name] = facts
                    continue
                self._round.links[name] = facts
                self._open_links.add(name)
            with self._counted_as_startup():
                probe = ask(self._agent, protocol.ProbeLink(name))
            if isinstance(probe, Fault):
                self._cannot_start[name] = probe
            else:
                self._round.probes[name] = probe

    def start(self, names: list[str]) -> dict[str, Fault]:
        """Starts those that are not up, and gives the faults of those that cannot be."""
        missing = [name for name in names if name not in self._running and name not in self._cannot_start]
        with self._counted_as_startup():
            startups = self.ask_all([protocol.Start(name) for name in missing])
        self._running += missing
        for name, startup in zip(missing, startups, strict=True):
            if isinstance(startup, Fault):
                self._cannot_start[name] = startup
                self.stop([name])
            else:
                self._round.startups[name] = startup
        return {name: self._cannot_start[name] for name in names if name in self._cannot_start}

    def stop(self, names: Iterable[str]) -> None:
        running = [name for name in names if name in self._running]
        with self._counted_as_startup():
            self.ask_all([protocol.Stop(name) for name in running])
        self._running = [name for name in self._running if name not in running]

    @contextmanager
    def _counted_as_startup(self) -> Iterator[None]:
        began = self.stopwatch.elapsed_s()
        yield
        self.startup_s += self.stopwatch.elapsed_s() - began
