"""How often the intervals hold the truth, in simulation: python -m tests.benchmarks.coverage [RUNS]"""

import math
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from scipy import stats

from harness.analysis.history import History
from tests.support.simulation import TRUE_RATIOS, Noise, SimulatedAgent, complete, empty_run

SPREADS = (0.014, 0.033, 0.05)
STALLS_PER_S = 0.8
TRUE_AVERAGES = {
    "arithmetic": statistics.fmean(TRUE_RATIOS.values()),
    "geometric": statistics.geometric_mean(TRUE_RATIOS.values()),
}


class Trial(NamedTuple):
    kind: str
    covered: bool
    half_width: float
    fixed_half_width: float
    stalls: float = math.nan


def fixed_sample_half_width(ratios, rounds):
    """A plain 95% t interval, as if this number of rounds had been chosen beforehand."""
    return stats.t.ppf(0.975, rounds - 1) * statistics.stdev(map(math.log, ratios)) / math.sqrt(rounds)


def trials(spread, seed):
    run = empty_run(seed)
    summary = complete(run, SimulatedAgent(Noise(spread, drift=0.05, turn_spread=0.1, stalls_per_s=STALLS_PER_S), seed))
    history, by_round, found = History(run), {}, []

    def trial(kind, loss, truth, ratios, rounds, stalls=math.nan):
        covered = loss.low_pct <= 100 * (truth - 1) <= loss.high_pct
        found.append(Trial(kind, covered, loss.half_width, fixed_sample_half_width(ratios, rounds), stalls))

    for cell in (cell for cell in summary.cells if cell.loss):
        own, native = history.timings(cell.workload, "product"), history.timings(cell.workload, "native")
        by_round[cell.workload] = [own[number].mean_ms / native[number].mean_ms for number in own]
        stalls = STALLS_PER_S * cell.times.steps * cell.times.time_ms / 1e3
        trial("cells", cell.loss, TRUE_RATIOS[cell.workload], by_round[cell.workload], len(own), stalls)
    # A fixed sample spends the same number of samples, spread evenly over the models.
    rounds = statistics.fmean(map(len, by_round.values()))
    whole_rounds = list(zip(*by_round.values(), strict=False))
    for average, mean in zip(summary.columns[1].averages, (statistics.fmean, statistics.geometric_mean), strict=True):
        trial(
            average.kind, average.loss, TRUE_AVERAGES[average.kind], [mean(ratios) for ratios in whole_rounds], rounds
        )
    return found


def scores(found):
    """For cells and each average: the coverage, and the mean width over a fixed sample's."""
    by_kind = {kind: [trial for trial in found if trial.kind == kind] for kind in ("cells", *TRUE_AVERAGES)}
    return {
        kind: (
            statistics.fmean(trial.covered for trial in own),
            sum(trial.half_width for trial in own) / sum(trial.fixed_half_width for trial in own),
        )
        for kind, own in by_kind.items()
    }


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 2000
    with ProcessPoolExecutor() as pool:
        for spread in SPREADS:
            found = [trial for own in pool.map(trials, [spread] * runs, range(runs), chunksize=20) for trial in own]
            stalls = statistics.fmean(trial.stalls for trial in found if trial.kind == "cells")
            results = "; ".join(f"{kind} {hit:.1%}, {width:.2f}x" for kind, (hit, width) in scores(found).items())
            print(f"spread {spread:.1%}, {runs} runs, {stalls:.1f} stalls a cell: {results}", flush=True)
