"""The words around a report's tables, free of any format's syntax."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.model import HARNESS, Cell, Column, Source, Summary
from harness.plan.catalogue import CATALOGUE
from harness.plan.measures import TPOT, TTFT, at_concurrency
from harness.plan.patterns import REPORTED_TIME, WALL_TIME
from harness.report.figures import WIDE_MARK, ZERO_MARK, counted, is_wide, write_absence, write_rate
from harness.report.tenant_grids import tenant_legend
from harness.results.records import Hosts

NO_GPU = "CPU, no GPU"

_WHAT_IS_TIMED = {
    WALL_TIME: "Times are the mean wall time of the command",
    REPORTED_TIME: "Times are the mean of what the command printed",
    "step_time": "Times are the mean of a step",
    "query_latency": "LoadGen's times are the mean of its tests' p90s",
}
_LOSSES = ("time / native's time - 1", "native's rate / rate - 1")


def build_title(summary: Summary) -> str:
    return " ".join(f"{name}: {text}." for name, text in title_facts(summary).items()) + (
        "" if summary.finished else " This run is unfinished."
    )


def title_facts(summary: Summary) -> dict[str, str]:
    sources = summary.sources
    facts = {"Device": _distinct(map(_device, sources))}
    if sources[0].tool != HARNESS:
        return {"Source": f"{_distinct((source.name for source in sources), ', ')} ({sources[0].tool})", **facts}
    products = [
        text if text.lower().startswith(name) else f"{name} ({text})" for name, text in summary.products.items()
    ]
    if size := _distinct(source.size for source in sources):
        names = {cell.figure_of or (cell.tenant.workload if cell.tenant else cell.workload) for cell in summary.cells}
        scope = "" if CATALOGUE.keys() >= names else ", which shrinks only shipped workloads"
        facts["Size"] = size + scope * (size == "small")
    return {"Product": "; ".join(products) or ("not recorded" if summary.interleaved is False else "none"), **facts}


def problem_notes(summary: Summary, with_logs: bool = True) -> list[str]:
    """What a reader must see before believing the tables."""
    return [
        *_failures(summary, with_logs),
        *(f"Warning: {caution.text}" for caution in summary.cautions if caution.effect != "note"),
        *_coverage(summary),
        *_unfitted(summary),
    ]


def legend_notes(summary: Summary) -> list[str]:
    losses = [cell.loss for cell in summary.cells if cell.loss]
    every_loss = losses + [each.loss for column in summary.columns for each in column.averages]
    sentences = tenant_legend(summary) if summary.sharings else _what_is_timed(summary)
    if losses and not summary.sharings:
        formulas = {bool(cell.rate_unit): _LOSSES[bool(cell.rate_unit)] for cell in summary.cells if cell.loss}
        interval = ", with a 95% interval" * summary.has_intervals
        sentences.append(f"Loss = {', or '.join(formulas[key] for key in sorted(formulas))}{interval}.")
    if any(loss.may_be_zero for loss in every_loss):
        sentences.append(f"{ZERO_MARK}: cannot be told from zero.")
    if any(cell.status == "unverified" and not cell.is_unproven for cell in summary.cells):
        sentences.append(
            "These losses are unverified: they have no interval, and no proof that the layer was in the path or that "
            "the outputs were native's."
        )
    remarks = [caution.text for caution in summary.cautions if caution.effect == "note"]
    return [" ".join(sentences), *remarks, *_shortfalls(summary), *filter(None, [budget_advice(summary)])]


def budget_advice(summary: Summary) -> str:
    is_unchecked = any(caution.kind == "unchecked" for caution in summary.cautions)
    is_bare = any(cell.loss and cell.loss.low_pct is None for cell in summary.cells)
    seconds = max(source.enough_budget_s or 0 for source in summary.sources)
    if not (seconds and summary.finished and summary.interleaved and (is_unchecked or is_bare)):
        return ""
    lacking = " and ".join(["its steady-state check"] * is_unchecked + ["an interval"] * is_bare)
    return f"To give every cell {lacking}, leave out --time-budget or raise it to about {seconds}s."


def method_notes(summary: Summary) -> list[str]:
    return [*prediction_notes(summary), *_links(summary.columns), *provenance_notes(summary)]


def provenance_notes(summary: Summary) -> list[str]:
    described = {
        _provenance(source, len(summary.sources) > 1, bool(summary.sharings)): None for source in summary.sources
    }
    return [text for text in described if text]


def commands(summary: Summary) -> list[str]:
    return list({source.command: None for source in summary.sources if source.command})


def _distinct(texts: Iterable[str | None], separator: str = "; ") -> str:
    return separator.join({text: None for text in texts if text})


def _device(source: Source) -> str:
    if source.device == "cpu":
        return NO_GPU + f" ({source.hardware})" * bool(source.hardware)
    if source.hardware and source.device:
        return f"{source.hardware} ({source.device})"
    return source.hardware or source.device or "not stated"


def _failures(summary: Summary, with_logs: bool) -> list[str]:
    labels = {column.scenario: column.label for column in summary.columns}
    alike: dict[tuple[str, str, str, str | None], list[str]] = defaultdict(list)
    for cell in summary.cells:
        if cell.cause:
            log = summary.log_path(cell) if with_logs else None
            alike[
                "unverified" if cell.is_unproven else write_absence(cell), labels[cell.scenario], cell.cause, log
            ].append(_name_of_work(cell) if summary.sources[0].tool == HARNESS else cell.workload)
    return [
        f"{status}: {label}, {_name_rows(workloads, summary)}: {cause.rstrip('.')}." + (f" Log: {log}" if log else "")
        for (status, label, cause, log), workloads in alike.items()
    ]


def _name_of_work(cell: Cell) -> str:
    """All the figures of a program share its status."""
    return at_concurrency(cell.figure_of, cell.concurrency) if cell.figure_of else cell.workload


def _name_rows(workloads: list[str], summary: Summary) -> str:
    workloads = list(dict.fromkeys(workloads))
    every = "every tenant" if summary.sharings else "every model"
    return every if len(workloads) == len(summary.workloads) > 1 else ", ".join(workloads)


def _what_is_timed(summary: Summary) -> list[str]:
    if summary.sources[0].tool == HARNESS:
        metrics = sorted({cell.metric for cell in summary.cells})
        is_printed = any(cell.method == "command" and cell.metric not in _WHAT_IS_TIMED for cell in summary.cells)
        known = [f"{_WHAT_IS_TIMED[name]}, in milliseconds." for name in metrics if name in _WHAT_IS_TIMED]
        return known + ["Figures are the mean of what the command printed."] * is_printed + _serving_terms(summary)
    first = summary.cells[0]
    return [f"Times are the {first.statistic} of a step."] * (first.metric == "step_time") + _serving_terms(summary)


def _serving_terms(summary: Summary) -> list[str]:
    terms = "TTFT is the time to a request's first token, and TPOT the time for each later one."
    return [terms] * any(cell.metric in (TTFT, TPOT) for cell in summary.cells)


def _shortfalls(summary: Summary) -> list[str]:
    cells = [cell for cell in summary.cells if cell.loss and (cell.status == "ok" or cell.is_unproven)]
    shortfalls = []
    if wide := sum(map(is_wide, cells)):
        asked = _distinct((f"±{source.ci_width_pct:g}%" for source in summary.sources), " or ")
        shortfalls.append(f"{WIDE_MARK}: {wide} of {len(cells)} intervals are wider than {asked} of the time ratio")
    if bare := sum(cell.loss.low_pct is None for cell in cells if cell.loss):
        shortfalls.append(f"{bare} of {len(cells)} losses have no interval, which takes {MIN_ROUNDS} rounds")
    advice = "a longer --time-budget helps" if summary.finished else "finish the run with --resume"
    return [f"{'; '.join(shortfalls)}; {advice}."] if shortfalls else []


def _coverage(summary: Summary) -> list[str]:
    covered = {column.label: set(column.averages[0].workloads) for column in summary.columns if column.averages}
    return [
        f"The averages of {label} leave out {', '.join(left_out)}."
        for label, own in covered.items()
        if (left_out := [row for row in summary.averaged_workloads if row not in own])
    ]


def _unfitted(summary: Summary) -> list[str]:
    fitted = {(fit.product, fit.workload) for fit in summary.fits}
    tails = {cell.workload for cell in summary.cells if cell.statistic == "p99"}
    return [
        f"No fit for {product} with {_name_rows(rows, summary)}: it takes native and two RTTs that are ok."
        for product in {column.product: None for column in summary.columns if column.swept}
        if (rows := [row for row in summary.workloads if (product, row) not in fitted and row not in tails])
    ]


def prediction_notes(summary: Summary) -> list[str]:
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
        f"{column.label} {column.rtt_ms:.2f} ms ({_link_facts(column)})"
        for column in columns
        if column.rtt_ms is not None
    ]
    shaper = _distinct((column.shaper for column in columns), " and ") or "none"
    return [f"Shaper: {shaper}. Measured RTT: {'; '.join(described)}."] if described else []


def _link_facts(column: Column) -> str:
    own = None if column.own_rtt_ms is None else f"{column.own_rtt_ms:.2f} ms the link's own"
    added = f"{column.added_rtt_ms:z.2f} ms added" if column.shaper else None if own else "loopback"
    return _distinct([own, added, write_rate(column.bits_per_s) if column.bits_per_s else None], ", ")


def _provenance(source: Source, named: bool, is_shared: bool) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in source.versions.items())
    when = f" on {source.started[:10]}" if source.started else ""
    measured = f"{source.name} was measured" if named else "Measured"
    if source.tool != HARNESS:
        return f"{measured}{when}{f' with {versions}' * bool(versions)}." if when or versions else ""
    facts = [f"{counted(source.rounds, 'round')} in {source.elapsed_s:.0f} s", source.grad_mode, versions]
    return f"{measured}{when}{', as a single tenant' * (not is_shared)}: {_distinct(facts)}.{_placement(source.hosts)}"


def _placement(hosts: Hosts | None) -> str:
    if hosts is None:
        return ""
    if hosts.server:
        client = hosts.client or "the machine that ran the command"
        return f" Native and the servers ran on {hosts.server}, and the workers of scenarios with a link on {client}."
    if hosts.node:
        return f" It ran in pods of {hosts.client} on node {hosts.node}, one scenario at a time."
    return f" It ran on {hosts.client}."
