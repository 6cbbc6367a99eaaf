"""A run's summary, as a pure function of the run."""

import math
import re
from pathlib import Path
from statistics import median

import numpy as np

from harness.analysis.averages import with_averages
from harness.analysis.cautions import cautions
from harness.analysis.checks import CHECK_COST_S, CHECKS_SHARE
from harness.analysis.evidence import describe_evidence
from harness.analysis.history import History
from harness.analysis.intervals import MIN_ROUNDS, mean_ms
from harness.analysis.model import HARNESS, Cell, Column, Source, Summary, Times
from harness.analysis.proofs import WITH_FIGURES, Verdict, judge_row
from harness.analysis.spoiling import added_rtt_s
from harness.analysis.sweep import sweep_fits
from harness.plan.model import NATIVE, Scenario, Workload
from harness.results.records import CellSample, Loaded, Run
from harness.results.store import log_name

_PERCENTILES = (1, 10, 25, 50, 75, 90, 99)
_QUANTITY = re.compile(r"[0-9]+(\.[0-9]+)? ?[A-Za-z%]{0,4}")


def summarise(run: Run, folder: Path = Path()) -> Summary:
    history, plan = History(run), run.header.plan
    columns = {scenario.name: _column(history, scenario) for scenario in plan.scenarios}
    cells = [
        _cell(history, workload, columns[scenario], verdict)
        for workload in plan.workloads
        for scenario, verdict in judge_row(history, workload.name).items()
    ]
    return with_averages(
        Summary(
            sources=[_source(history, folder)],
            workloads=[workload.name for workload in plan.workloads],
            columns=list(columns.values()),
            cells=cells,
            products={each.layer.product: each.layer.description for each in plan.scenarios if each.layer},
            set_apart={each.name: each.caption for each in plan.workloads if each.caption},
            cautions=list(cautions(history, cells)),
            interleaved=True,
            max_loss_pct=None if plan.max_loss is None else 100 * plan.max_loss,
            fits=sweep_fits(history, list(columns.values()), cells),
        )
    )


def _source(history: History, folder: Path) -> Source:
    run = history.run
    header, plan, machine = run.header, run.header.plan, run.header.machine
    has_models = header.options.command is None
    return Source(
        path=str(folder),
        name=folder.resolve().name,
        tool=HARNESS,
        device=plan.device,
        hardware=machine.card.name if machine.card else machine.cpu,
        versions=machine.versions,
        started=header.started,
        finished=header.finished_rounds is not None,
        size=plan.size if has_models else None,
        grad_mode=plan.grad_mode if has_models else None,
        dtype=None if header.options.dtype == "auto" else header.options.dtype,
        machine=machine,
        hosts=header.hosts,
        command=header.command,
        rounds=sum(bool(measured.samples) for measured in run.rounds),
        elapsed_s=run.rounds[-1].elapsed_s if run.rounds else 0.0,
        ci_width_pct=100 * plan.ci_width,
        enough_budget_s=_enough_budget_s(history),
    )


def _enough_budget_s(history: History) -> int | None:
    """Rough, and on the long side: a check may also find that rounds have to be slower."""
    rounds = history.run.rounds
    if not rounds or history.run.header.options.time_budget is None:
        return None
    checks_s = CHECK_COST_S * (len(history.steady_checks.pending()) + len(history.checks))
    counts = (len(history.samples(workload, NATIVE)) for workload in history.workloads)
    fewest = min(filter(None, counts), default=1)
    spent_s = max(rounds[-1].elapsed_s - CHECK_COST_S * len(history.checks), rounds[-1].elapsed_s / 4)
    rounds_s = spent_s * max(MIN_ROUNDS / fewest, 1)
    return 30 * math.ceil(1.2 * max(checks_s + rounds_s, checks_s / CHECKS_SHARE) / 30)


def _cell(history: History, workload: Workload, column: Column, verdict: Verdict) -> Cell:
    scenario = column.scenario
    samples = list(history.samples(workload.name, scenario).values())
    recorded = history.everything(workload.name, scenario)
    natives = history.everything(workload.name, NATIVE)
    cell = Cell(
        workload=workload.name,
        scenario=scenario,
        status=verdict.status,
        metric=workload.metric,
        statistic=workload.statistic,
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
    )
    if verdict.status not in WITH_FIGURES:
        return cell
    step_ms = np.concatenate([each.values for sample in samples for each in sample.figures(workload.metric)]) / 1e6
    cell.percentiles_ms = dict(zip(_PERCENTILES, np.percentile(step_ms, _PERCENTILES).tolist(), strict=True))
    cell.times = _times(history, cell, len(step_ms))
    if scenario != NATIVE and (ratio := history.ratio_to_native(workload.name, scenario)):
        cell.ratio, cell.loss = ratio, ratio.loss()
        cell.short_of_target = cell.loss.half_width > history.plan.ci_width
    return cell


def _times(history: History, cell: Cell, steps: int) -> Times:
    scenario = cell.scenario
    samples = list(history.samples(cell.workload, scenario).values())
    startups = history.startups(scenario)
    loads = _true_loads(samples) or _true_loads(history.everything(cell.workload, scenario))
    counted = [turn for sample in samples for turn in sample.turns if turn.sent_bytes is not None]
    counted_steps = sum(len(turn.step_ns) + turn.untimed_steps for turn in counted)
    return Times(
        rounds=len(samples),
        steps=steps,
        time_ms=mean_ms(history.timings(cell.workload, scenario).values()),
        p50_ms=cell.percentiles_ms[50],
        p90_ms=cell.percentiles_ms[90],
        p99_ms=cell.percentiles_ms[99],
        startup_s=median(each.worker_s + (each.server_s or 0) for each in startups) if startups else None,
        load_s=median(each.load_s for each in loads) if loads else None,
        first_step_s=median(each.first_step_s for each in loads) if loads else None,
        sent_bytes_per_step=sum(turn.sent_bytes or 0 for turn in counted) / counted_steps if counted else None,
        received_bytes_per_step=sum(turn.received_bytes or 0 for turn in counted) / counted_steps if counted else None,
    )


def _true_loads(samples: list[CellSample]) -> list[Loaded]:
    return [sample.loaded for sample in samples if sample.loaded and not sample.loaded.undelayed]


def _column(history: History, scenario: Scenario) -> Column:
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
