from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.flags import text
from harness.cli.report import Sources, Unit
from harness.errors import UsageError

if TYPE_CHECKING:
    from harness.analysis.model import Column

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
_DEFAULT_GROWTH = "5%"


def check(
    sources: Sources,
    max_loss: Annotated[
        list[str] | None, text("[SCENARIO=]PCT", "The most that the average and each model may lose; may be repeated.")
    ] = None,
    baseline: Annotated[
        list[str] | None, text("RUN", "Fail a loss that has grown since this; repeat it for shards.")
    ] = None,
    max_growth: Annotated[
        str | None, text("PCT", f"How far a time ratio may grow since --baseline. Default: {_DEFAULT_GROWTH}.")
    ] = None,
    unit: Unit = None,
) -> None:
    """Gate CI on the losses: exit 0 for pass, 1 for fail and 3 for inconclusive."""
    from harness.analysis.gate import judge
    from harness.jobs.inputs import load_summary
    from harness.plan.units import parse_fraction
    from harness.report.verdict import render_verdict

    if not (max_loss or baseline):
        raise UsageError("there is no limit to check; add --max-loss [SCENARIO=]PCT or --baseline RUN")
    if max_growth is not None and not baseline:
        raise UsageError("--max-growth is measured from a baseline; add --baseline RUN")
    growth_pct = 100 * parse_fraction(_DEFAULT_GROWTH if max_growth is None else max_growth, "--max-growth")
    summary = load_summary(sources, unit)
    limits_pct = limits_by_scenario(max_loss or [], summary.columns_with_losses)
    judgement = judge(summary, limits_pct, load_summary(baseline, unit) if baseline else None, growth_pct)
    print(render_verdict(summary, judgement), end="", flush=True)
    raise typer.Exit(_EXIT_CODES[judgement.outcome])


def limits_by_scenario(given: list[str], columns: list["Column"]) -> dict[str, float]:
    """By scenario. One that names no scenario holds for all the others, except that of tenants' native one,
    which no product can be blamed for.
    """
    from harness.importers.readings import scenario_named
    from harness.plan.files import unknown
    from harness.plan.model import NATIVE
    from harness.plan.units import parse_fraction

    exact = {column.scenario: column.scenario for column in columns}
    loose = {scenario_named(name).name: each.scenario for each in columns for name in (each.label, each.scenario)}
    limits: dict[str | None, float] = {}
    for item in given:
        name, equals, percent = item.rpartition("=")
        scenario = exact.get(name) or loose.get(scenario_named(name).name)
        if equals and scenario is None:
            raise unknown("scenario in --max-loss", name, exact)
        if scenario in limits:
            raise UsageError(f"--max-loss gives {name or 'every scenario'} two limits; keep one")
        limits[scenario] = 100 * parse_fraction(percent, "--max-loss")
    usual = {name: limits.get(None) for name in exact if name != NATIVE or len(exact) == 1}
    return {name: limit for name in exact if (limit := limits.get(name, usual.get(name))) is not None}
