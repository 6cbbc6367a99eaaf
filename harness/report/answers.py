"""What a report opens with: each scenario's mean loss and worst model."""

from typing import NamedTuple

from harness.analysis.intervals import Loss
from harness.analysis.model import Cell, Column, Summary


class Answer(NamedTuple):
    column: Column
    # The average, or the loss of the only model.
    loss: Loss | None
    # Such as "9 of 11", where the average leaves out models.
    coverage: str | None
    worst: Cell | None
    # Its cells that have no loss.
    gaps: list[Cell]


def build_answers(summary: Summary) -> list[Answer]:
    counted = set(summary.averaged_workloads or summary.workloads)
    cells: dict[str, list[Cell]] = {column.scenario: [] for column in summary.columns}
    for cell in summary.cells:
        cells[cell.scenario].append(cell)
    answers = []
    for column in summary.columns[1:] if not summary.sharings else ():
        own = cells[column.scenario]
        losses = [(cell.loss, cell) for cell in own if cell.loss and cell.workload in counted]
        worst = max(losses, key=lambda pair: pair[0].pct)[1] if losses else None
        loss = column.averages[0].loss if column.averages else losses[0][0] if len(losses) == 1 else None
        coverage = f"{len(losses)} of {len(counted)}" if loss and len(losses) < len(counted) else None
        answers.append(Answer(column, loss, coverage, worst, [cell for cell in own if not cell.loss]))
    return answers
