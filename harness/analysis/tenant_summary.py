"""The summary of a run of `share`: a row for each tenant, and a column for each scenario, native among them."""

from collections.abc import Iterator

from msgspec.structs import replace

from harness.analysis.cautions import cautions
from harness.analysis.cells import cell_of, column_of, tail_of
from harness.analysis.evidence import describe_evidence
from harness.analysis.model import Caution, Cell, Column, SharedColumn, Sharing, Source, Summary
from harness.analysis.proofs import Verdict
from harness.analysis.tenant_figures import fairness, tenant_figures, total_throughput
from harness.analysis.tenant_groups import earlier_settling, needs_check
from harness.analysis.tenant_proofs import HAS_RUN, TenantRow, Tenants
from harness.analysis.tenant_views import alone, together
from harness.plan.measures import serving_label
from harness.plan.model import NATIVE, Plan, Scenario
from harness.results.records import Run
from harness.results.store import log_name

# Checks are made in another way here, a smaller card is what a share is, and native beside others is no control.
_NOT_FOR_TENANTS = ("unchecked", "early", "quota", "noise", "start-up", "p99")


def summarise_tenants(run: Run, source: Source) -> Summary:
    tenants, plan = Tenants(run), run.header.plan
    verdicts = {column.name: tenants.verdicts(column) for column in plan.columns}
    cells = [
        _cell(plan, row, column, verdicts[column.name][index])
        for index, row in enumerate(tenants.rows)
        for column in plan.columns
    ]
    rows, load = list(dict.fromkeys(cell.workload for cell in cells)), plan.tenants[0].load
    shared = [_shared_column(tenants, column, verdicts[column.name]) for column in plan.columns]
    found = [*_about_cores(run), *_about_checks(run), *_about_quotas(shared)]
    found += [each for row in tenants.rows for each in _cautions_of(plan, row, verdicts)]
    return Summary(
        sources=[source],
        workloads=rows,
        columns=[_column(tenants.rows[0], column) for column in plan.columns],
        cells=cells,
        products={each.layer.product: each.layer.description for each in plan.scenarios if each.layer},
        cautions=list(dict.fromkeys(found)),
        interleaved=True,
        sharings=[Sharing(rows, shared, load and 100 * load)],
    )


def _column(row: TenantRow, column: Scenario) -> Column:
    return replace(column_of(row.history, row.history.scenarios[together(column)]), scenario=column.name)


def _cell(plan: Plan, row: TenantRow, column: Scenario, verdict: Verdict) -> Cell:
    cell = cell_of(row.history, row.workload, column_of(row.history, row.history.scenarios[together(column)]), verdict)
    figures = tenant_figures(plan, row, column, cell.times is not None)
    if cell.times:
        # Tenants on one link cannot tell their traffic apart.
        traffic = {} if column.tenant else {"sent_bytes_per_step": None, "received_bytes_per_step": None}
        cell.times = replace(cell.times, p99_ms=figures.p99_ms and figures.p99_ms.value, **traffic)
        figures.others = dict(_other_figures(row, column))
    failed_natively = row.verdicts[NATIVE].status not in HAS_RUN
    first = plan.tenants[0]
    return replace(
        cell,
        workload=f"{row.number}: {row.name}",
        scenario=column.name,
        log=log_name(NATIVE if failed_natively else plan.scenario_of(column, row.number).name),
        percentiles_ms=cell.percentiles_ms | {99: figures.p99_ms.value} if figures.p99_ms else {},
        # A process that goes on from its turn alone gets its causal test there.
        evidence=describe_evidence(row.history, row.name, alone(column)) | cell.evidence,
        identity=cell.identity
        | {"tenants": ", ".join(each.workload for each in plan.tenants), "--load": f"{first.load or 1:.4g}"},
        tenant=figures,
        concurrency=row.workload.concurrency if row.workload.measures else None,
    )


def _other_figures(row: TenantRow, column: Scenario) -> Iterator[tuple[str, tuple[Cell, Cell]]]:
    """A tenant's p99 takes as many requests as it would steps."""
    history = row.history
    for measure in (each for each in row.workload.measures if each.metric != row.workload.metric):
        own, native = (
            cell_of(history, row.workload, column_of(history, history.scenarios[name]), row.verdicts[name], measure)
            for name in (together(column), NATIVE)
        )
        tails = (tail_of(history, row.name, name, measure.metric) for name in (together(column), NATIVE))
        if native.times and (measure.statistic == "mean" or all(each.has_enough_steps for each in tails)):
            yield serving_label(measure, bool(own.rate_unit)), (own, native)


def _shared_column(tenants: Tenants, column: Scenario, verdicts: list[Verdict]) -> SharedColumn:
    tests = (each.quota_tests[column.name] for each in tenants.run.rounds if column.name in each.quota_tests)
    shared = SharedColumn(column.name, column.label, quota=next(tests, None))
    if all(each.status in HAS_RUN for each in verdicts):
        shared.total_throughput = total_throughput(tenants.plan, tenants.rows, column)
        shared.fairness = fairness(tenants.plan, tenants.rows, column)
    return shared


def _cautions_of(plan: Plan, row: TenantRow, verdicts: dict[str, list[Verdict]]) -> Iterator[Caution]:
    """Those of its view, under the scenarios' own names."""
    history = row.history
    columns = {name: column.name for column in plan.columns for name in (alone(column), together(column))}
    cells = [
        cell_of(history, row.workload, column_of(history, history.scenarios[name]), row.verdicts[name])
        for name, column in columns.items()
        if verdicts[column][row.number - 1].status in HAS_RUN
    ]
    for caution in (each for each in cautions(history, cells) if each.kind not in _NOT_FOR_TENANTS):
        yield replace(caution, scenarios=tuple(sorted({columns[name] for name in caution.scenarios})))


def _about_cores(run: Run) -> Iterator[Caution]:
    plan = run.header.plan
    for column in plan.columns:
        startups = (each for measured in run.rounds for each in measured.startups.get(column.name, {}).values())
        cores = min((each.cores for each in startups if each.cores is not None), default=None)
        servers_are_here = column.proof.waits_for_server and not (column.link and run.header.options.server_host)
        links = bool(column.link) * (len(plan.tenants) if column.tenant else 1)
        needed = len(plan.tenants) * (1 + servers_are_here) + links
        if cores is not None and cores < needed:
            users = "tenants" + " and their server" * servers_are_here
            yield Caution(
                "cores",
                f"Too few cores: under {column.label} the {users} need {needed} and have {cores}, so those figures "
                "are the CPU's more than the device's.",
                scenarios=(column.name,),
            )


def _about_checks(run: Run) -> Iterator[Caution]:
    plan = run.header.plan
    scenarios = {each.name: each for each in plan.scenarios}
    timed = (each for measured in run.rounds for each in measured.samples if each.turns)
    due = (each for each in timed if needs_check(plan, scenarios[each.scenario], [each.tenant]))
    names = {each.scenario for each in due if not earlier_settling(run, each)}
    if unchecked := [column for column in plan.columns if column.name in names]:
        yield Caution(
            "unchecked",
            f"Steady state was not checked under {', '.join(each.label for each in unchecked)}, so a limiter or a "
            "late cost may be missing from the losses.",
            "inconclusive",
            () if NATIVE in names else tuple(each.name for each in unchecked),
        )


def _about_quotas(columns: list[SharedColumn]) -> Iterator[Caution]:
    for column, test in ((each, each.quota) for each in columns if each.quota):
        past = f"Under {column.label}, a tenant that went past its memory limit"
        if test.ending == "no error":
            yield Caution("memory", f"{past} was not stopped.")
        elif test.ending == "unclean error":
            yield Caution("memory", f"{past} got no ordinary out-of-memory error: {test.cause}.")
        elif test.ending == "not run":
            yield Caution("memory", f"The memory limit of {column.label} could not be tried: {test.cause}.")
        if test.harm:
            yield Caution("memory", f"{past} harmed its neighbour: {test.harm}.")
