"""A run's summary, as a pure function of the run."""

from pathlib import Path
from statistics import median

import numpy as np

from harness.analysis.averages import with_averages
from harness.analysis.cautions import cautions
from harness.analysis.evidence import describe_evidence
from harness.analysis.history import History, step_ns
from harness.analysis.intervals import Timing
from harness.analysis.losses import ratio_to_native, timings
from harness.analysis.model import HARNESS, Cell, Column, Source, Summary, Times
from harness.analysis.proofs import OK, Verdict, added_rtt_s, judge_row
from harness.analysis.sweep import sweep_fits
from harness.plan.catalogue import CATALOGUE
from harness.plan.model import NATIVE, Command, Scenario, UserFunction, Workload
from harness.results.records import Run, Visit
from harness.results.store import log_name

_PERCENTILES = (1, 10, 25, 50, 75, 90, 99)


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
            sources=[_source(run, folder)],
            workloads=[workload.name for workload in plan.workloads],
            columns=list(columns.values()),
            cells=cells,
            products={each.layer.product: each.layer.description for each in plan.scenarios if each.layer},
            set_apart={each.name: _caption(each) for each in plan.workloads if each.statistic != "mean"},
            cautions=list(cautions(history, cells)),
            interleaved=True,
            max_loss_pct=None if plan.max_loss is None else 100 * plan.max_loss,
            fits=sweep_fits(history, list(columns.values()), cells),
        )
    )


def _source(run: Run, folder: Path) -> Source:
    header, plan, machine = run.header, run.header.plan, run.header.machine
    return Source(
        path=str(folder),
        name=folder.resolve().name,
        tool=HARNESS,
        device=plan.device,
        hardware=machine.card.name if machine.card else machine.cpu,
        versions=machine.versions,
        started=header.started,
        finished=header.finished_rounds is not None,
        size=None if plan.runs_a_command else plan.size,
        grad_mode=None if plan.runs_a_command else plan.grad_mode,
        dtype=None if header.options.dtype == "auto" else header.options.dtype,
        machine=machine,
        hosts=header.hosts,
        command=header.command,
        rounds=len(run.rounds),
        elapsed_s=run.rounds[-1].elapsed_s if run.rounds else 0.0,
        ci_width_pct=100 * plan.ci_width,
    )


def _caption(workload: Workload) -> str:
    return f"{CATALOGUE[workload.name].description}: p90 latency, with random weights. This is not an MLPerf result."


def _cell(history: History, workload: Workload, column: Column, verdict: Verdict) -> Cell:
    scenario = column.scenario
    visits = list(history.visits(workload.name, scenario).values())
    cell = Cell(
        workload=workload.name,
        scenario=scenario,
        status=verdict.status,
        metric=workload.metric,
        statistic=workload.statistic,
        dtype=workload.dtype,
        cause=verdict.cause,
        log=log_name(scenario) if visits else None,
        telemetry=next((visit.telemetry for visit in visits if visit.telemetry), None),
        rtt_ms=column.rtt_ms,
        added_rtt_ms=column.added_rtt_ms,
        own_rtt_ms=column.own_rtt_ms,
        evidence=describe_evidence(history, workload.name, scenario),
        variant=_variant(workload),
    )
    if verdict != OK:
        return cell
    step_ms = _step_ms(history, visits)
    cell.percentiles_ms = dict(zip(_PERCENTILES, np.percentile(step_ms, _PERCENTILES).tolist(), strict=True))
    cell.times = _times(history, cell, len(step_ms))
    if scenario != NATIVE and (ratio := ratio_to_native(history, workload.name, scenario)):
        cell.ratio, cell.loss = ratio, ratio.loss()
        cell.short_of_target = cell.loss.half_width > history.plan.ci_width
    return cell


def _variant(workload: Workload) -> str | None:
    if isinstance(workload.source, UserFunction):
        return f"the file with SHA-256 {workload.source.file_digest[:12]}"
    return workload.source.line if isinstance(workload.source, Command) else None


def _step_ms(history: History, visits: list[Visit]) -> np.ndarray:
    is_command = history.plan.runs_a_command
    printed = [turn.figure_ns for visit in visits for turn in visit.turns if is_command and turn.figure_ns]
    return np.asarray(np.divide(printed or [duration for visit in visits for duration in step_ns(visit)], 1e6))


def _times(history: History, cell: Cell, steps: int) -> Times:
    scenario, is_command = cell.scenario, history.plan.runs_a_command
    visits = list(history.visits(cell.workload, scenario).values())
    pooled = Timing(*map(sum, zip(*timings(history, cell.workload, scenario).values(), strict=True)))
    startups = [measured.startups[scenario] for measured in history.run.rounds if scenario in measured.startups]
    counted = [turn for visit in visits for turn in visit.turns if turn.sent_bytes is not None]
    counted_steps = sum(len(turn.step_ns) + turn.untimed_steps for turn in counted)
    return Times(
        rounds=len(visits),
        steps=steps,
        time_ms=pooled.mean_ms,
        p50_ms=cell.percentiles_ms[50],
        p90_ms=cell.percentiles_ms[90],
        p99_ms=cell.percentiles_ms[99],
        startup_s=median(each.worker_s + (each.server_s or 0) for each in startups) if startups else None,
        load_s=None if is_command else median(visit.loaded.load_s for visit in visits if visit.loaded),
        first_step_s=None if is_command else median(visit.loaded.first_step_s for visit in visits if visit.loaded),
        sent_bytes_per_step=sum(turn.sent_bytes or 0 for turn in counted) / counted_steps if counted else None,
        received_bytes_per_step=sum(turn.received_bytes or 0 for turn in counted) / counted_steps if counted else None,
    )


def _column(history: History, scenario: Scenario) -> Column:
    column = Column(
        scenario=scenario.name,
        label=scenario.label,
        loss_label=scenario.loss_label,
        product=scenario.layer.product if scenario.layer else None,
        swept=scenario.swept,
        link=scenario.link,
    )
    for measured in history.run.rounds:
        if facts := measured.links.get(scenario.name):
            column.shaper, column.bits_per_s = facts.shaper, facts.bits_per_s
    if probes := history.probes(scenario.name):
        column.rtt_ms = 1e3 * median(probe.rtt_s for probe in probes)
        column.added_rtt_ms = 1e3 * added_rtt_s(probes)
    if own := [probe.own_rtt_s for probe in probes if probe.own_rtt_s is not None]:
        column.own_rtt_ms = 1e3 * median(own)
    return column
