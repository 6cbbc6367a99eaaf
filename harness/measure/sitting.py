"""One workload under scenarios that are up together: load, take turns, prove, unload."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean, median
from typing import TypeVar

from harness import protocol
from harness.analysis.history import step_ns
from harness.measure.budget import RowCost
from harness.measure.crew import Crew
from harness.measure.turns import balanced_order, short_turn
from harness.plan.model import NATIVE, Command, Scenario, Workload
from harness.protocol import Request
from harness.results.records import Fault, Visit

T = TypeVar("T")

_REHEARSALS_S = (0, 0.01, 0.02, 0.03, 0.05, 0.08)
_MAX_REHEARSAL_S = 1.5
_MIN_BLOCK_S = 0.5
_HELD_STEPS, _MIN_HELD_S = 4, 0.03
# Holding a server for four times as long would run into programs' own time-outs.
_LONG_COMMAND_S = 5


@dataclass(frozen=True)
class Agenda:
    # The time for each cell's turns.
    share_s: float
    # Scenarios whose cell is new, and gets the checks that are made once a run.
    first_visits: set[str]
    # Scenarios whose worker has yet to show that its steps wait for the server.
    untested_workers: set[str]


class Sitting:
    def __init__(
        self, crew: Crew, workload: Workload, scenarios: list[Scenario], agenda: Agenda, cost: RowCost
    ) -> None:
        self.visits = {scenario.name: Visit(workload.name, scenario.name) for scenario in scenarios}
        self._crew = crew
        self._workload = workload
        self._scenarios = {scenario.name: scenario for scenario in scenarios}
        self._agenda = agenda
        self._cost = cost
        self._is_command = isinstance(workload.source, Command)

    def run(self, generator: random.Random) -> None:
        """Adds what it takes to the row's cost."""
        for name, fault in self._crew.start(list(self.visits)).items():
            self.visits[name].fault = fault
        began = self._crew.stopwatch.elapsed_s()
        self._load()
        for name in self._alive(self._agenda.first_visits):
            if not (self._is_command or self._scenarios[name].swept):
                with self._once_only():
                    self.visits[name].telemetry = self._ask(name, protocol.WatchCard(name))
        self._take_turns(generator)
        self._test_causes()
        for name, evidence in self._ask_together(protocol.GiveEvidence).items():
            self.visits[name].evidence = evidence
        self._ask_together(protocol.Unload)
        self._cost.other_s += self._crew.stopwatch.elapsed_s() - began

    def _load(self) -> None:
        for name, loaded in self._ask_together(lambda name: protocol.Load(name, self._workload)).items():
            self.visits[name].loaded = loaded
        if NATIVE in self._alive(self._agenda.first_visits):
            with self._once_only():
                self._rehearse_native()

    def _rehearse_native(self) -> None:
        if self._is_command:
            # Or whichever scenario came first would pay for reading the program from disk.
            self._ask(NATIVE, protocol.TakeTurn(NATIVE, 0, is_check=True))
            return
        deadline = self._crew.stopwatch.now() + _MAX_REHEARSAL_S
        for seconds in itertools.takewhile(lambda _: self._crew.stopwatch.now() < deadline, _REHEARSALS_S):
            self._ask(NATIVE, protocol.TakeTurn(NATIVE, seconds, is_check=True))
            if evidence := self._ask(NATIVE, protocol.GiveEvidence(NATIVE)):
                self.visits[NATIVE].later_outputs.append(evidence.outputs)
        self._ask(NATIVE, protocol.Unload(NATIVE))
        if again := self._ask(NATIVE, protocol.Load(NATIVE, self._workload)):
            self.visits[NATIVE].repeated_outputs = again.outputs

    def _take_turns(self, generator: random.Random) -> None:
        names, share_s = self._alive(), self._agenda.share_s
        layer = self._scenarios[names[0]].layer if names else None
        if self._is_command:
            self._take([protocol.TakeTurn(name, 0) for name in generator.sample(names, len(names))])
        elif layer and layer.mode.exclusive:
            # A limiter refills between short turns. Spend its burst, then time one long block.
            self._take([protocol.TakeTurn(names[0], max(layer.burst_s, _MIN_BLOCK_S), layer.burst_s)])
        elif names:
            self._take_short_turns(share_s * len(names), generator)

    def _take_short_turns(self, seconds: float, generator: random.Random) -> None:
        stopwatch, cells = self._crew.stopwatch, len(self._alive())
        began = stopwatch.elapsed_s()
        while names := self._alive():
            step_s = {name: _step_s(self.visits[name]) for name in names}
            self._take([short_turn(name, step_s, generator) for name in balanced_order(names, generator)])
            if stopwatch.elapsed_s() - began >= seconds:
                break
        spent_s = stopwatch.elapsed_s() - began
        self._cost.cells += cells
        self._cost.turns += sum(len(visit.turns) for visit in self.visits.values())
        self._cost.turns_s += spent_s
        self._cost.other_s -= spent_s

    def _take(self, turns: list[protocol.TakeTurn]) -> None:
        while turns := [turn for turn in turns if self.visits[turn.scenario].fault is None]:
            answers = self._crew.ask_in_order(turns)
            for turn, answer in zip(turns, answers, strict=False):
                if isinstance(answer, Fault):
                    self._drop(turn.scenario, answer)
                else:
                    self.visits[turn.scenario].turns.append(answer)
            turns = turns[len(answers) :]

    def _test_causes(self) -> None:
        # A command is a new process every time, and slow: once is all that it gets.
        for name in self._alive(
            self._agenda.first_visits | (set() if self._is_command else self._agenda.untested_workers)
        ):
            step_s = median(step_ns(self.visits[name])) / 1e9
            if self._scenarios[name].proof.waits_for_server and not (self._is_command and step_s > _LONG_COMMAND_S):
                with self._once_only():
                    held_s = max(_HELD_STEPS * step_s, _MIN_HELD_S)
                    self.visits[name].causal_test = self._ask(name, protocol.TestCause(name, held_s))

    def _alive(self, among: Iterable[str] | None = None) -> list[str]:
        wanted = set(self.visits if among is None else among)
        return [name for name, visit in self.visits.items() if visit.fault is None and name in wanted]

    def _ask(self, name: str, request: Request[T]) -> T | None:
        return self._ask_together(lambda _: request, [name]).get(name)

    def _ask_together(self, request: Callable[[str], Request[T]], among: list[str] | None = None) -> dict[str, T]:
        names, answers = self._alive(among), {}
        replies: list[T | Fault] = self._crew.ask_all([request(name) for name in names])
        for name, answer in zip(names, replies, strict=True):
            if isinstance(answer, Fault):
                self._drop(name, answer)
            else:
                answers[name] = answer
        return answers

    def _drop(self, name: str, fault: Fault) -> None:
        """A scenario that faults is out of this sitting, and starts afresh for the next."""
        self.visits[name].fault = fault
        self._crew.stop([name])

    @contextmanager
    def _once_only(self) -> Iterator[None]:
        began = self._crew.stopwatch.elapsed_s()
        yield
        self._cost.other_s -= self._crew.stopwatch.elapsed_s() - began


def _step_s(visit: Visit) -> float:
    """The load's own figure comes from cold steps, taken while the other scenarios were loading too."""
    assert visit.loaded
    return fmean(step_ns(visit)) / 1e9 if visit.turns else visit.loaded.step_s
