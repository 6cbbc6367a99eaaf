"""How well a sweep predicts the columns that its fit left out: python -m tests.benchmarks.prediction reports/sweep"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from harness.analysis.summary import summarise
from harness.results.store import load_run

if __name__ == "__main__":
    summary = summarise(load_run(Path(sys.argv[1])))
    cells = {(cell.workload, cell.scenario): cell for cell in summary.cells}
    step_errors, added_errors = defaultdict(list), defaultdict(list)
    for fit in summary.fits:
        native_ms = cells[fit.workload, "native"].times.time_ms
        for prediction in fit.predictions:
            error_ms = abs(prediction.predicted_ms - prediction.measured_ms)
            step_errors[prediction.scenario].append(error_ms / prediction.measured_ms)
            if not cells[fit.workload, prediction.scenario].loss.may_be_zero:
                added_errors[prediction.scenario].append(error_ms / (prediction.measured_ms - native_ms))
    for scenario, steps in step_errors.items():
        added = added_errors[scenario]
        print(
            f"{scenario}: step time {median(steps):.1%} at the median, {max(steps):.1%} at worst; added time "
            f"{median(added):.1%} and {max(added):.1%}, over the {len(added)} cells whose loss is not zero"
        )
