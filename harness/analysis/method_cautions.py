"""What a reader should know of the steady-state checks and of spoiled rounds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

from harness.analysis.history import History
from harness.analysis.model import Caution, Cell
from harness.plan.model import NATIVE

# Rounds that are this much quicker than the check's settled steps ended their warm-up too soon.
_STILL_IN_ITS_BURST = 1.5
_MAX_NAMED = 6


def method_cautions(history: History, cells: list[Cell]) -> Iterator[Caution]:
    """`cells` are those with figures."""
    yield from (Caution("method", text, "note") for text in method_changes(history))
    checks, scenarios = history.steady_checks, history.scenarios
    unchecked = [cell for cell in cells if checks.is_missing(cell.workload, scenarios[cell.scenario])]
    if unchecked:
        yield _inconclusive(
            history,
            "unchecked",
            unchecked,
            "Steady state was not checked for {}, so a limiter or a late cost may be missing from the loss",
        )
    if early := [cell for cell in cells if _was_timed_too_soon(history, cell)]:
        yield _inconclusive(
            history, "burst", early, "Rounds were far quicker than the settled steps of the check for {}"
        )
    if hurried := [cell for cell in cells if _had_no_room_to_settle(history, cell.workload)]:
        yield _inconclusive(
            history,
            "early",
            hurried,
            "Timed before its steps had settled: {}, as --time-budget has no room for them all. Leave it out",
        )
    yield from _about_drift(history, cells)
    yield from _about_spoiled_rounds(history, cells)


def method_changes(history: History) -> list[str]:
    """One line for each finding."""
    found: dict[tuple[bool, str], list[tuple[str, str]]] = defaultdict(list)
    for workload, choice in history.choices.items():
        for scenario, reason in choice.reasons.items():
            is_for_all = scenario == NATIVE and reason.needs_the_machine
            found[reason] += [(workload, each) for each in (history.scenarios if is_for_all else [scenario])]
    return [
        f"Timed {'alone, under sustained load' if alone else 'in long turns'}: {_named(history, cells)}, as {text}."
        for (alone, text), cells in found.items()
    ]


def _was_timed_too_soon(history: History, cell: Cell) -> bool:
    check = history.checks.get((cell.workload, cell.scenario))
    samples = history.samples(cell.workload, cell.scenario).values()
    return bool(
        check
        and check.settling
        and check.settling.slowed
        and not _drifts(history, cell.workload)
        and _STILL_IN_ITS_BURST * fmean(fmean(sample.step_ns) for sample in samples) / 1e9 < check.settling.step_s
    )


def _had_no_room_to_settle(history: History, workload: str) -> bool:
    choice = history.choices[workload]
    return not all(map(choice.has_room_for, choice.all_settlings))


def _drifts(history: History, workload: str) -> bool:
    return any(each.outcome == "drifts" for each in history.choices[workload].settlings.get(NATIVE, ()))


def _about_drift(history: History, cells: list[Cell]) -> Iterator[Caution]:
    for cell in (cell for cell in cells if cell.scenario == NATIVE and _drifts(history, cell.workload)):
        samples = history.samples(cell.workload, NATIVE).values()
        last = max(sample.evidence.after_steps or 0 for sample in samples if sample.evidence)
        yield Caution(
            "drift",
            f"The step time of {cell.workload} keeps changing natively too. Every scenario ran the same steps, and the "
            f"losses hold for the first {last:,} of them.",
        )


def _about_spoiled_rounds(history: History, cells: list[Cell]) -> Iterator[Caution]:
    kept = [cell for cell in cells if history.counts_spoiled(cell.workload, cell.scenario)]
    if kept:
        cause = next(iter(history.spoiled[kept[0].workload, kept[0].scenario].values())).cause
        yield _inconclusive(history, "spoiled", kept, f"No round was undisturbed for {{}} ({cause})")
    causes: dict[tuple[int, str], str] = {}
    where: dict[tuple[int, str], list[tuple[str, str]]] = defaultdict(list)
    for cell in cells:
        for number, why in history.spoiled[cell.workload, cell.scenario].items():
            if number not in history.samples(cell.workload, cell.scenario):
                causes.setdefault((number, why.kind), why.cause)
                where[number, why.kind].append((cell.workload, cell.scenario))
    if causes:
        named = (f"round {key[0]} of {_named(history, where[key])} ({causes[key]})" for key in sorted(causes))
        yield Caution("remeasured", f"Spoiled, and so left out: {'; '.join(named)}.", "note")


def _inconclusive(history: History, kind: str, cells: list[Cell], wording: str) -> Caution:
    named, scenarios = _named(history, ((each.workload, each.scenario) for each in cells)), {c.scenario for c in cells}
    return Caution(
        kind,
        f"{wording.replace('{}', named, 1)}.",
        "inconclusive",
        () if NATIVE in scenarios else (*sorted(scenarios),),
    )


def _named(history: History, cells: Iterable[tuple[str, str]]) -> str:
    workloads, scenarios = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
    labels = list(dict.fromkeys(history.scenarios[name].label for name in scenarios))
    rows = "every model" if len(workloads) == len(history.workloads) > 1 else _listed(workloads)
    return f"{rows} under {_listed(labels)}"


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {more} more" * (more > 0)
