"""A run's summary, as a pure function of the run."""

import math
from pathlib import Path

from harness.analysis.averages import with_averages
from harness.analysis.cautions import cautions
from harness.analysis.cells import cell_of, column_of
from harness.analysis.checks import CHECK_COST_S, CHECKS_SHARE
from harness.analysis.history import History
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.model import HARNESS, Cell, Source, Summary
from harness.analysis.program_rows import caption_of, figure_cells, rows_of
from harness.analysis.proofs import judge_row
from harness.analysis.sweep import sweep_fits
from harness.analysis.tenant_groups import checks_of
from harness.analysis.tenant_summary import summarise_tenants
from harness.plan.model import NATIVE
from harness.results.records import Run


def summarise(run: Run, folder: Path = Path()) -> Summary:
    history, plan = History(run), run.header.plan
    if plan.tenants:
        return summarise_tenants(run, _source(history, folder))
    columns = [column_of(history, scenario) for scenario in plan.scenarios]
    cells: list[Cell] = []
    # One for each workload and scenario. Its other figures share that one's proofs.
    main_cells: list[Cell] = []
    for workload in plan.workloads:
        verdicts = judge_row(history, workload.name)
        main = [cell_of(history, workload, column, verdicts[column.scenario]) for column in columns]
        cells += figure_cells(history, workload, columns, verdicts) if workload.measures else main
        main_cells += main
    captions = ((rows_of(each), caption_of(history, each)) for each in plan.workloads)
    return with_averages(
        Summary(
            sources=[_source(history, folder)],
            workloads=[name for workload in plan.workloads for name in rows_of(workload)],
            columns=columns,
            cells=cells,
            products={each.layer.product: each.layer.description for each in plan.scenarios if each.layer},
            set_apart={name: caption for rows, caption in captions if caption for name in rows},
            cautions=list(cautions(history, main_cells)),
            interleaved=True,
            max_loss_pct=None if plan.max_loss is None else 100 * plan.max_loss,
            fits=sweep_fits(history, columns, cells),
        )
    )


def _source(history: History, folder: Path) -> Source:
    run = history.run
    header, plan, machine = run.header, run.header.plan, run.header.machine
    has_models = any(not getattr(each.source, "line", None) for each in plan.workloads)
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
    made, due = len(history.checks), len(history.steady_checks.pending()) + len(history.checks)
    if history.plan.tenants:
        due = checks_of(history.plan)
        made = due * any(sample.settling for sample in rounds[0].samples)
    checks_s = CHECK_COST_S * due
    counts = (len(history.samples(workload, NATIVE)) for workload in history.workloads)
    fewest = min(filter(None, counts), default=1)
    spent_s = max(rounds[-1].elapsed_s - CHECK_COST_S * made, rounds[-1].elapsed_s / 4)
    rounds_s = spent_s * max(MIN_ROUNDS / fewest, 1)
    return 30 * math.ceil(1.2 * max(checks_s + rounds_s, checks_s / CHECKS_SHARE) / 30)
