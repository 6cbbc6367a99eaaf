"""The loss table and the words around it, free of any format's syntax."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness.analysis.intervals import MIN_ROUNDS, Loss
from harness.analysis.model import Average, Cell, Column, Summary

_ZERO_MARK, _WIDE_MARK = "≈0", "†"
_AVERAGE_LABELS = {"arithmetic": "Average Loss", "geometric": "Geometric Mean Loss"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    average_rows: list[list[str]]
    problems: list[str]
    notes: list[str]
    command: str


def build_table(summary: Summary, folder: Path) -> Table:
    native, *others = summary.columns
    cells = {(cell.workload, cell.scenario): cell for cell in summary.cells}

    def row(workload: str) -> list[str]:
        pairs = (_time_and_loss(cells[workload, column.scenario]) for column in others)
        return [
            workload,
            _time_and_loss(cells[workload, native.scenario])[0],
            *(text for pair in pairs for text in pair),
        ]

    def average_row(kind: str) -> list[str]:
        averages = (next((each for each in column.averages if each.kind == kind), None) for column in others)
        return [_AVERAGE_LABELS[kind], "", *(text for each in averages for text in ("", _average(each, summary)))]

    return Table(
        title=_title(summary),
        header=["Model", native.label, *(text for each in others for text in (each.label, f"Loss({each.loss_label})"))],
        rows=[row(workload) for workload in summary.workloads],
        average_rows=[average_row(kind) for kind in _AVERAGE_LABELS] if others else [],
        problems=[*_failures(summary, folder), *(f"Warning: {caution.text}" for caution in summary.cautions)],
        notes=[*_legend(summary), *_coverage(summary), *_links(summary.columns), _provenance(summary)],
        command=summary.command,
    )


def _title(summary: Summary) -> str:
    products = [name if name == text else f"{name} ({text})" for name, text in summary.products.items()]
    card = summary.machine.card
    device = f"{card.name} ({summary.device})" if card else f"CPU, no GPU ({summary.machine.cpu})"
    unfinished = "" if summary.finished else " This run is unfinished."
    return f"Product: {'; '.join(products) or 'none'}. Device: {device}. Size: {summary.size}.{unfinished}"


def _time_and_loss(cell: Cell) -> tuple[str, str]:
    if cell.times is None:
        return cell.status, "-"
    decimals = max(3 - math.floor(math.log10(cell.times.time_ms)), 0)
    wide = cell.short_of_target and cell.loss is not None and cell.loss.low_pct is not None
    loss = _loss(cell.loss) + f" {_WIDE_MARK}" * wide if cell.loss else "-"
    return f"{cell.times.time_ms:.{decimals}f} ms", loss


def _loss(loss: Loss) -> str:
    if loss.low_pct is None or loss.high_pct is None:
        return f"{loss.pct:z.2f}%"
    return f"{loss.pct:z.2f}% [{loss.low_pct:.1f}, {loss.high_pct:.1f}]" + f" {_ZERO_MARK}" * loss.may_be_zero


def _average(average: Average | None, summary: Summary) -> str:
    if average is None:
        return "-"
    covered, total = len(average.workloads), len(summary.workloads)
    return _loss(average.loss) + (f" ({covered} of {total})" if covered < total else "")


def _failures(summary: Summary, folder: Path) -> list[str]:
    labels = {column.scenario: column.label for column in summary.columns}
    alike: dict[tuple[str, str, str | None, str | None], list[str]] = defaultdict(list)
    for cell in summary.cells:
        if cell.status != "ok":
            alike[cell.status, labels[cell.scenario], cell.cause, cell.log].append(cell.workload)
    return [
        f"{status}: {label}, {_name_rows(workloads, summary)}: {(cause or '').rstrip('.')}."
        + (f" Log: {folder / log}" if log else "")
        for (status, label, cause, log), workloads in alike.items()
    ]


def _name_rows(workloads: list[str], summary: Summary) -> str:
    return "every model" if len(workloads) == len(summary.workloads) > 1 else ", ".join(workloads)


def _legend(summary: Summary) -> list[str]:
    losses = [(cell, cell.loss) for cell in summary.cells if cell.loss]
    every_loss = [loss for _, loss in losses] + [each.loss for column in summary.columns for each in column.averages]
    sentences = ["Times are the mean of a step, in milliseconds."]
    if losses:
        sentences.append("Loss is the time over native's, less 1.")
    if any(loss.low_pct is not None for loss in every_loss):
        sentences.append("Brackets hold its 95% interval.")
    if any(loss.may_be_zero for loss in every_loss):
        sentences.append(f"{_ZERO_MARK}: cannot be told from zero.")
    shortfalls = []
    if wide := sum(cell.short_of_target and loss.low_pct is not None for cell, loss in losses):
        shortfalls.append(
            f"{_WIDE_MARK} marks the {wide} of {len(losses)} wider than ±{summary.ci_width_pct:g}% of the time ratio"
        )
    if bare := sum(loss.low_pct is None for _, loss in losses):
        shortfalls.append(f"{bare} of {len(losses)} have no interval, which takes {MIN_ROUNDS} rounds")
    advice = "a longer --time-budget helps" if summary.finished else "finish the run with --resume"
    return [
        " ".join(sentences),
        *([f"Losses that fell short: {'; '.join(shortfalls)}; {advice}."] if shortfalls else []),
    ]


def _coverage(summary: Summary) -> list[str]:
    return [
        f"The averages of {column.label} leave out {', '.join(left_out)}."
        for column in summary.columns
        if column.averages
        and (left_out := [row for row in summary.workloads if row not in column.averages[0].workloads])
    ]


def _links(columns: list[Column]) -> list[str]:
    described = [
        f"{column.label} {column.rtt_ms:.2f} ms ("
        + (f"{column.added_rtt_ms:z.2f} ms added" if column.shaper else "loopback")
        + f", {_bit_rate(column.bits_per_s)})"
        for column in columns
        if column.rtt_ms is not None and column.bits_per_s is not None
    ]
    shaper = next((column.shaper for column in columns if column.shaper), "none")
    return [f"Shaper: {shaper}. Measured RTT: {'; '.join(described)}."] if described else []


def _bit_rate(bits_per_s: float) -> str:
    return f"{bits_per_s / 1e9:.1f} Gbit/s" if bits_per_s >= 1e9 else f"{bits_per_s / 1e6:.1f} Mbit/s"


def _provenance(summary: Summary) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in summary.machine.versions.items())
    rounds = f"{summary.rounds} round{'s' * (summary.rounds != 1)}"
    date = summary.started[:10]
    return f"Measured on {date}: {rounds} in {summary.elapsed_s:.0f} s, under {summary.grad_mode}; {versions}."
