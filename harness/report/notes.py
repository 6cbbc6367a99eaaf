"""The words around a report's tables, free of any format's syntax."""

from collections import defaultdict
from pathlib import Path
from statistics import median

from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.model import Column, Summary
from harness.plan.catalogue import CATALOGUE
from harness.report.grids import WIDE_MARK, ZERO_MARK

_WHAT_IS_TIMED = {
    "wall_time": "Times are the mean wall time of the command",
    "reported_time": "Times are the mean of what the command printed",
    "step_time": "Times are the mean of a step",
    "query_latency": "LoadGen's times are the mean of its tests' p90s",
}


def build_notes(summary: Summary, folder: Path) -> list[str]:
    """What went wrong comes first."""
    return [
        *_failures(summary, folder),
        *(f"Warning: {caution.text}" for caution in summary.cautions),
        *_legend(summary),
        *_coverage(summary),
        *_unfitted(summary),
        *_predictions(summary),
        *_links(summary.columns),
        _provenance(summary),
    ]


def build_title(summary: Summary) -> str:
    products = [
        text if text.lower().startswith(name) else f"{name} ({text})" for name, text in summary.products.items()
    ]
    card = summary.machine.card
    device = f"{card.name} ({summary.device})" if card else f"CPU, no GPU ({summary.machine.cpu})"
    scope = "" if CATALOGUE.keys() >= set(summary.workloads) else ", which shrinks only shipped workloads"
    size = f" Size: {summary.size}{scope * (summary.size == 'small')}." if summary.size else ""
    unfinished = "" if summary.finished else " This run is unfinished."
    return f"Product: {'; '.join(products) or 'none'}. Device: {device}.{size}{unfinished}"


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
    sentences = [
        f"{_WHAT_IS_TIMED[metric]}, in milliseconds." for metric in sorted({cell.metric for cell in summary.cells})
    ]
    if losses:
        sentences.append("Loss is the time over native's, less 1.")
    if any(loss.low_pct is not None for loss in every_loss):
        sentences.append("Brackets hold its 95% interval.")
    if any(loss.may_be_zero for loss in every_loss):
        sentences.append(f"{ZERO_MARK}: cannot be told from zero.")
    shortfalls = []
    if wide := sum(cell.short_of_target and loss.low_pct is not None for cell, loss in losses):
        shortfalls.append(
            f"{WIDE_MARK} marks the {wide} of {len(losses)} wider than ±{summary.ci_width_pct:g}% of the time ratio"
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
        and (left_out := [row for row in summary.averaged_workloads if row not in column.averages[0].workloads])
    ]


def _unfitted(summary: Summary) -> list[str]:
    fitted = {(fit.product, fit.workload) for fit in summary.fits}
    return [
        f"No fit for {product} with {_name_rows(rows, summary)}: it takes native and two RTTs that are ok."
        for product in {column.product: None for column in summary.columns if column.swept}
        if (rows := [row for row in summary.workloads if (product, row) not in fitted])
    ]


def _predictions(summary: Summary) -> list[str]:
    errors: dict[str, list[float]] = defaultdict(list)
    for prediction in (each for fit in summary.fits for each in fit.predictions):
        errors[prediction.scenario].append(abs(prediction.predicted_ms / prediction.measured_ms - 1))
    described = [
        f"{column.label} {median(own):.1%} at the median and {max(own):.1%} at worst"
        for column in summary.columns
        if (own := errors.get(column.scenario))
    ]
    return [f"The fit's error on columns that it left out: {'; '.join(described)}."] if described else []


def _links(columns: list[Column]) -> list[str]:
    described = [
        f"{column.label} {column.rtt_ms:.2f} ms ("
        + (f"{column.added_rtt_ms:z.2f} ms added" if column.shaper else "loopback")
        + f"{_throughput(column.bits_per_s)})"
        for column in columns
        if column.rtt_ms is not None
    ]
    shaper = next((column.shaper for column in columns if column.shaper), "none")
    return [f"Shaper: {shaper}. Measured RTT: {'; '.join(described)}."] if described else []


def _throughput(bits_per_s: float | None) -> str:
    if bits_per_s is None:
        return ""
    return f", {bits_per_s / 1e9:.1f} Gbit/s" if bits_per_s >= 1e9 else f", {bits_per_s / 1e6:.1f} Mbit/s"


def _provenance(summary: Summary) -> str:
    grad_mode = f"{summary.grad_mode}; " if summary.grad_mode else ""
    versions = grad_mode + ", ".join(f"{name} {version}" for name, version in summary.machine.versions.items())
    rounds = f"{summary.rounds} round{'s' * (summary.rounds != 1)}"
    date = summary.started[:10]
    return f"Measured on {date}, as a single tenant: {rounds} in {summary.elapsed_s:.0f} s; {versions}."
