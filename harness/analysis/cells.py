"""A summary's cells and columns, from the samples that count."""

import re
from statistics import median

import numpy as np

from harness.analysis.evidence import describe_evidence
from harness.analysis.history import History
from harness.analysis.intervals import Ratio, mean_ms
from harness.analysis.model import Cell, Column, Times
from harness.analysis.proofs import WITH_FIGURES, Verdict
from harness.analysis.spoiling import added_rtt_s
from harness.analysis.tails import Tail
from harness.plan.measures import Measure
from harness.plan.model import NATIVE, Scenario, Workload
from harness.plan.patterns import REPORTED_TIME
from harness.results.records import CellSample, Loaded
from harness.results.store import log_name

_PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
_QUANTITY = re.compile(r"[0-9]+(\.[0-9]+)? ?[A-Za-z%]{0,4}")


def cell_of(
    history: History, workload: Workload, column: Column, verdict: Verdict, measure: Measure | None = None
) -> Cell:
    scenario, (metric, statistic) = column.scenario, measure or workload.measure
    samples = list(history.samples(workload.name, scenario).values())
    recorded = history.everything(workload.name, scenario)
    natives = history.everything(workload.name, NATIVE)
    cell = Cell(
        workload=workload.name,
        scenario=scenario,
        status=verdict.status,
        metric=metric,
        statistic=statistic,
        dtype=workload.dtype,
        cause=verdict.cause,
        log=log_name(scenario) if recorded else None,
        telemetry=next((sample.telemetry for sample in recorded if sample.telemetry), None),
        rtt_ms=column.rtt_ms,
        added_rtt_ms=column.added_rtt_ms,
        own_rtt_ms=column.own_rtt_ms,
        evidence=describe_evidence(history, workload.name, scenario),
        identity=workload.identity | next((each.loaded.identity for each in natives if each.loaded), {}),
        method=samples[-1].method if samples else None,
        rate_unit=next((each.rate_unit for sample in natives for each in sample.figures(metric)), None),
    )
    if cell.rate_unit and metric == REPORTED_TIME:
        cell.metric = "reported_rate"
    if verdict.status not in WITH_FIGURES:
        return cell
    values = np.concatenate([each.values for sample in samples for each in sample.figures(metric)])
    if statistic == "p99":
        time_ms, ratio = _p99(history, workload.name, scenario, metric)
    else:
        time_ms = mean_ms(history.timings(workload.name, scenario, metric).values())
        ratio = history.ratio_to_native(workload.name, scenario, metric)
    if not cell.rate_unit and statistic != "p99":
        cell.percentiles_ms = dict(zip(_PERCENTILES, np.percentile(values / 1e6, _PERCENTILES).tolist(), strict=True))
    cell.times = _times(history, cell, time_ms, len(values))
    if scenario != NATIVE and ratio:
        cell.ratio, cell.loss = ratio, ratio.loss()
        cell.short_of_target = cell.loss.half_width > history.plan.ci_width
    return cell


def tail_of(history: History, workload: str, scenario: str, metric: str) -> Tail:
    """In milliseconds."""
    samples = history.samples(workload, scenario).items()
    return Tail({number: [each / 1e6 for each in own.figures(metric)[0].values] for number, own in samples})


def _p99(history: History, workload: str, scenario: str, metric: str) -> tuple[float, Ratio | None]:
    own, native = (tail_of(history, workload, each, metric) for each in (scenario, NATIVE))
    p99, ratio = own.p99(), own.p99(native)
    assert p99
    return p99.value, ratio and ratio.no_narrower_than(history.plan.least_half_width)


def _times(history: History, cell: Cell, time_ms: float, steps: int) -> Times:
    scenario = cell.scenario
    samples = list(history.samples(cell.workload, scenario).values())
    startups = history.startups(scenario)
    loads = _true_loads(samples) or _true_loads(history.everything(cell.workload, scenario))
    counted = [turn for sample in samples for turn in sample.turns if turn.sent_bytes is not None]
    counted_steps = sum(len(turn.step_ns) + turn.untimed_steps for turn in counted)
    return Times(
        rounds=len(samples),
        steps=steps,
        time_ms=time_ms,
        per_s=1e3 / time_ms if cell.rate_unit else None,
        p50_ms=cell.percentiles_ms.get(50),
        p90_ms=cell.percentiles_ms.get(90),
        p99_ms=cell.percentiles_ms.get(99),
        startup_s=median(each.worker_s + (each.server_s or 0) for each in startups) if startups else None,
        load_s=median(each.load_s for each in loads) if loads else None,
        first_step_s=median(each.first_step_s for each in loads) if loads else None,
        sent_bytes_per_step=sum(turn.sent_bytes or 0 for turn in counted) / counted_steps if counted else None,
        received_bytes_per_step=sum(turn.received_bytes or 0 for turn in counted) / counted_steps if counted else None,
    )


def _true_loads(samples: list[CellSample]) -> list[Loaded]:
    return [sample.loaded for sample in samples if sample.loaded and not sample.loaded.undelayed]


def column_of(history: History, scenario: Scenario) -> Column:
    column = Column(
        scenario=scenario.name,
        label=scenario.label,
        loss_label=scenario.loss_label,
        product=scenario.layer.product if scenario.layer else None,
        swept=scenario.swept,
        link=scenario.link,
    )
    if layer := scenario.layer:
        column.limits = layer.limits
        column.quantities = {name: text for name, text in layer.vars.items() if _QUANTITY.fullmatch(text)}
    for measured in history.run.rounds:
        if facts := measured.links.get(scenario.name):
            column.shaper, column.bits_per_s = facts.shaper, facts.bits_per_s
    if probes := history.probes(scenario.name):
        column.rtt_ms = 1e3 * median(probe.rtt_s for probe in probes)
        column.added_rtt_ms = 1e3 * median(map(added_rtt_s, probes))
    if own := [probe.own_rtt_s for probe in probes if probe.own_rtt_s is not None]:
        column.own_rtt_ms = 1e3 * median(own)
    return column
