"""Tenants that are up together, or one that is up by itself.

None is timed before all are running, and none rests before all have been timed. So every timed step has met all the
others, however late one starts or however long its last step takes.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from harness.analysis.checks import CHECK_EXTENSIONS, check_s
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.settling import find_settling, in_batches
from harness.analysis.tails import MIN_STEPS_FOR_P99
from harness.analysis.tenant_groups import earlier_settling, needs_check
from harness.analysis.tenant_proofs import OVERLOADED
from harness.measure.method import Method, load, prove_waiting, repeat_native, watch_card
from harness.measure.sampler import RowSampler
from harness.measure.tenant_evidence import gather_tenants_evidence, keep_busy
from harness.results.records import Fault, Figure, Settling, Turn, WorkerId
from harness.rpc import requests as rpc

# Untimed, and enough to tell how long a step takes beside the others.
_TRIAL_S = 0.25
_LEAST_STEPS, _LEAST_TIMED_S = 3, 0.6
# A turn is stretched to give a p99 its steps in the fewest rounds, or a queue its requests.
_STEPS_FOR_P99, _REQUESTS = 1.15 * MIN_STEPS_FOR_P99 / MIN_ROUNDS, 150
_FIRST_TENANTS_LONGEST_S, _OTHERS_LONGEST_S = 4.0, 2.0
# Where a product makes equal steps uneven, rounds that are timed at different moments average that out.
_UNEVEN_S = 2.5
# A queue that is busy for a part u of the time has its usual length after this many requests over (1 - u)².
_QUEUE_SETTLING = 2


class Shared(Method):
    def measure(self, row: RowSampler) -> None:
        load(row)
        if _all_are_up(row):
            _time(row)
        if _all_are_up(row):
            prove_waiting(row, [each for each in row.samples if each not in row.pool.tested])
        if row.task.is_new:
            watch_card(row)
            repeat_native(row)
        if faulted := [sample.tenant for sample in row.samples.values() if sample.fault]:
            for sample in row.samples.values():
                sample.fault = sample.fault or Fault("failed", f"tenant {faulted[0]} did not keep running beside it")


def _time(row: RowSampler) -> None:
    run, workers = row.task.history.run, list(row.samples)
    found = {worker: earlier_settling(run, sample) for worker, sample in row.samples.items()}
    is_due = needs_check(run.header.plan, row.scenarios[workers[0]], (each.tenant for each in workers))
    with keep_busy(row):
        if is_due and row.task.may_check and not all(found.values()):
            turns = _turns_after_a_check(row)
        else:
            trials = _ask_each(row, (rpc.TakeTurn(each, 2, _TRIAL_S) for each in workers))
            step_s = {worker: own.step_s if (own := found[worker]) else trial.mean_step_s for worker, trial in trials}
            with row.noting_host_load():
                turns = _ask_each(row, _turns(row, step_s, found, _settling_s(row, found.values()) - _TRIAL_S))
        for worker, turn in turns:
            row.samples[worker].turns.append(turn)
        gather_tenants_evidence(row)


def _settling_s(row: RowSampler, found: Iterable[Settling | None]) -> float:
    """A product file's hint stands in for a check, and adds to one that has met a limiter's stalls."""
    own = list(found)
    hints_s = [each.warm_up_s for each in row.scenarios.values() if not all(it and not it.is_uneven for it in own)]
    return max([*hints_s, *(each.seconds * row.task.margin(each) for each in own if each)])


def _turns_after_a_check(row: RowSampler) -> list[tuple[WorkerId, Turn]]:
    """The check's last steps serve as the turn, except where a queue or a server needs its seeded requests."""
    with row.noting_host_load(), row.once_only():
        last = _check(row)
    if not _all_are_up(row):
        return []
    found = {worker: sample.settling for worker, sample in row.samples.items()}
    wanted = list(_turns(row, {worker: own.step_s for worker, own in found.items() if own}, found, 0.0))
    # Later rounds will need this much of the check's time.
    row.task.cost.once_s[-1] -= _settling_s(row, found.values()) + max(each.seconds for each in wanted)
    if any(sample.arrivals_per_s for sample in row.samples.values()) or any(turn.replies for _, turn in last):
        return _ask_each(row, wanted)
    return [(worker, _end_of(turn, request)) for (worker, turn), request in zip(last, wanted, strict=True)]


def _end_of(turn: Turn, request: rpc.TakeTurn) -> Turn:
    """As many of its last steps as that turn would have timed."""
    from_the_end_s = np.cumsum(turn.step_ns[::-1]) / 1e9
    timed = turn.step_ns[-max(request.steps, int(np.searchsorted(from_the_end_s, request.seconds)) + 1) :]
    untimed = turn.step_ns[: -len(timed)]
    started_s = (turn.figures[0].started_s or 0) + sum(untimed) / 1e9
    return replace(turn, figures=[Figure(timed, started_s)], untimed_steps=len(untimed))


def _turns(
    row: RowSampler, step_s: dict[WorkerId, float], found: dict[WorkerId, Settling | None], settling_s: float
) -> Iterable[rpc.TakeTurn]:
    """They cover about the same time, since what one tenant gains in a moment another loses."""
    timed_s, blocks = _LEAST_TIMED_S, dict[WorkerId, int]()
    for worker, own_s in step_s.items():
        if per_s := row.samples[worker].arrivals_per_s:
            timed_s = max(timed_s, min(_REQUESTS / per_s, _FIRST_TENANTS_LONGEST_S))
            if (busy := per_s * own_s) < OVERLOADED:
                settling_s = max(settling_s, _QUEUE_SETTLING / (1 - busy) ** 2 / per_s)
        elif _STEPS_FOR_P99 * own_s <= (_FIRST_TENANTS_LONGEST_S if worker.tenant == 1 else _OTHERS_LONGEST_S):
            timed_s = max(timed_s, _STEPS_FOR_P99 * own_s)
        if (own := found[worker]) and own.is_uneven:
            if row.task.history.workloads[row.samples[worker].workload].repeats_one_step or per_s:
                timed_s = max(timed_s, min(own.block_steps * own_s, _UNEVEN_S))
            else:
                timed_s, blocks[worker] = max(timed_s, own.block_steps * own_s), own.block_steps
    for worker, own_s in step_s.items():
        # Steps that come in a cycle are timed in whole cycles.
        block = blocks.get(worker)
        steps, seconds = (block * round(timed_s / (block * own_s)), 0.0) if block else (_LEAST_STEPS, timed_s)
        yield rpc.TakeTurn(worker, steps * _at_once(row, worker), seconds, warm_up_s=max(settling_s, 0.0))


def _check(row: RowSampler) -> list[tuple[WorkerId, Turn]]:
    """Sustained load, until every tenant's step time has settled. Gives the last of its turns."""
    series: dict[WorkerId, list[float]] = {worker: [] for worker in row.samples}
    scenario, loaded_s = row.scenarios[next(iter(series))], 0.0
    for extensions in range(CHECK_EXTENSIONS + 1):
        seconds = loaded_s / 2 or check_s(scenario)
        loaded_s += seconds
        turns = _ask_each(row, (rpc.TakeTurn(each, 6 * _at_once(row, each), seconds, is_check=True) for each in series))
        for worker, turn in turns:
            series[worker] += turn.step_ns
            step_s, sample = in_batches(series[worker], _at_once(row, worker)), row.samples[worker]
            is_baseline = not (scenario.layer or sample.beside_others)
            found = find_settling(step_s, is_baseline, None, extensions == CHECK_EXTENSIONS)
            # At part load its steps fill only a part of the time.
            sample.settling = replace(found, seconds=found.seconds * max(loaded_s / float(step_s.sum()), 1))
        if not any(each.settling and each.settling.outcome == "unsettled" for each in row.samples.values()):
            break
    return turns


def _ask_each[T](row: RowSampler, requests: Iterable[rpc.ToWorker[T]]) -> list[tuple[WorkerId, T]]:
    """At the same time. Once one tenant has gone, what the others do means nothing."""
    return row.ask_all(requests) if _all_are_up(row) else []


def _at_once(row: RowSampler, worker: WorkerId) -> int:
    return row.task.history.workloads[row.samples[worker].workload].concurrency


def _all_are_up(row: RowSampler) -> bool:
    return len(row.alive()) == len(row.samples)


METHOD = Shared()
