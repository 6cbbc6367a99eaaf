"""A run's summary, as a pure function of the run."""

from statistics import median

import numpy as np

from harness.analysis.cautions import cautions
from harness.analysis.history import History, step_ns
from harness.analysis.intervals import Ratio, Timing, arithmetic_mean, geometric_mean
from harness.analysis.losses import ratio_to_native, timings
from harness.analysis.model import Average, Cell, Column, Summary, Times
from harness.analysis.proofs import OK, Verdict, added_rtt_s, judge_row
from harness.analysis.sweep import sweep_fits
from harness.plan.model import NATIVE, Scenario, Workload
from harness.results.records import Run
from harness.results.store import log_name


def summarise(run: Run) -> Summary:
    history, header, plan = History(run), run.header, run.header.plan
    cells: list[Cell] = []
    ratios: dict[str, dict[str, Ratio]] = {scenario.name: {} for scenario in plan.scenarios}
    for workload in plan.workloads:
        for scenario, verdict in judge_row(history, workload.name).items():
            ratio = ratio_to_native(history, workload.name, scenario) if verdict == OK and scenario != NATIVE else None
            if ratio and workload.statistic == "mean":
                ratios[scenario][workload.name] = ratio
            cells.append(_cell(history, workload, scenario, verdict, ratio))
    columns = [_column(history, scenario, ratios[scenario.name]) for scenario in plan.scenarios]
    return Summary(
        products={each.layer.product: each.layer.description for each in plan.scenarios if each.layer},
        device=plan.device,
        size=None if plan.runs_a_command else plan.size,
        grad_mode=None if plan.runs_a_command else plan.grad_mode,
        machine=header.machine,
        started=header.started,
        command=header.command,
        finished=header.finished_rounds is not None,
        rounds=len(run.rounds),
        elapsed_s=run.rounds[-1].elapsed_s if run.rounds else 0.0,
        ci_width_pct=100 * plan.ci_width,
        workloads=[workload.name for workload in plan.workloads],
        columns=columns,
        cells=cells,
        cautions=list(cautions(history, cells)),
        max_loss_pct=None if plan.max_loss is None else 100 * plan.max_loss,
        fits=sweep_fits(history, columns, cells),
    )


def _cell(history: History, workload: Workload, scenario: str, verdict: Verdict, ratio: Ratio | None) -> Cell:
    visits = list(history.visits(workload.name, scenario).values())
    loss = ratio.loss() if ratio else None
    return Cell(
        workload=workload.name,
        scenario=scenario,
        status=verdict.status,
        metric=workload.metric,
        statistic=workload.statistic,
        dtype=workload.dtype,
        cause=verdict.cause,
        log=log_name(scenario) if visits else None,
        times=_times(history, workload.name, scenario) if verdict == OK else None,
        loss=loss,
        short_of_target=loss is not None and loss.half_width > history.plan.ci_width,
        telemetry=next((visit.telemetry for visit in visits if visit.telemetry), None),
    )


def _times(history: History, workload: str, scenario: str) -> Times:
    visits = list(history.visits(workload, scenario).values())
    pooled = Timing(*map(sum, zip(*timings(history, workload, scenario).values(), strict=True)))
    is_command = history.plan.runs_a_command
    printed = [turn.figure_ns for visit in visits for turn in visit.turns if is_command and turn.figure_ns]
    step_ms = np.array(printed or [duration for visit in visits for duration in step_ns(visit)]) / 1e6
    p50, p90, p99 = np.percentile(step_ms, [50, 90, 99]).tolist()
    startups = [measured.startups[scenario] for measured in history.run.rounds if scenario in measured.startups]
    counted = [turn for visit in visits for turn in visit.turns if turn.sent_bytes is not None]
    counted_steps = sum(len(turn.step_ns) + turn.untimed_steps for turn in counted)
    return Times(
        rounds=len(visits),
        steps=len(step_ms),
        time_ms=pooled.mean_ms,
        p50_ms=p50,
        p90_ms=p90,
        p99_ms=p99,
        startup_s=median(each.worker_s + (each.server_s or 0) for each in startups) if startups else None,
        load_s=None if is_command else median(visit.loaded.load_s for visit in visits if visit.loaded),
        first_step_s=None if is_command else median(visit.loaded.first_step_s for visit in visits if visit.loaded),
        sent_bytes_per_step=sum(turn.sent_bytes or 0 for turn in counted) / counted_steps if counted else None,
        received_bytes_per_step=sum(turn.received_bytes or 0 for turn in counted) / counted_steps if counted else None,
    )


def _column(history: History, scenario: Scenario, ratios: dict[str, Ratio]) -> Column:
    column = Column(
        scenario=scenario.name,
        label=scenario.label,
        loss_label=scenario.loss_label,
        product=scenario.layer.product if scenario.layer else None,
        swept=scenario.swept,
        averages=[
            Average("arithmetic", arithmetic_mean(list(ratios.values())).loss(), list(ratios)),
            Average("geometric", geometric_mean(list(ratios.values())).loss(), list(ratios)),
        ]
        if ratios
        else [],
    )
    for measured in history.run.rounds:
        if facts := measured.links.get(scenario.name):
            column.shaper, column.bits_per_s = facts.shaper, facts.bits_per_s
    if probes := history.probes(scenario.name):
        column.rtt_ms = 1e3 * median(probe.rtt_s for probe in probes)
        column.added_rtt_ms = 1e3 * added_rtt_s(probes)
    return column
