"""The gate's judgement as markdown, for a terminal and for a CI job's page."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from harness.analysis.gate import WORST_FIRST, Gap, Judgement, Limit
from harness.analysis.intervals import MIN_ROUNDS
from harness.analysis.model import Summary
from harness.report import markdown
from harness.report.figures import counted, write_loss
from harness.report.grid import Grid
from harness.report.notes import budget_advice, build_title

_HEADINGS = {"pass": "passed", "fail": "failed", "inconclusive": "is inconclusive"}
_TALLIES = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}
# GitHub drops a job's summary of over 1 MiB.
_MAX_ROWS = 200


def render_verdict(summary: Summary, judgement: Judgement) -> str:
    labels = defaultdict(str, {column.scenario: column.label for column in summary.columns})
    counts = Counter(check.outcome for check in judgement.checks)
    tally = ", ".join(f"{counts[outcome]} {_TALLIES[outcome]}" for outcome in WORST_FIRST if counts[outcome])
    checks = sorted(judgement.checks, key=lambda check: WORST_FIRST.index(check.outcome))
    limits = [check for check in checks if isinstance(check, Limit)]
    losses = [limit for limit in limits if limit.losses_pct is None]
    growths = [limit for limit in limits if limit.losses_pct]
    return markdown.document(
        f"## The vGPU overhead gate {_HEADINGS[judgement.outcome]}",
        markdown.text(f"{counted(len(checks), 'check')}: {tally}. {build_title(summary)}"),
        markdown.bullets(map(markdown.text, _gap_notes([each for each in checks if isinstance(each, Gap)], labels))),
        *(markdown.table(_grid(own, labels)) for own in (losses, growths) if own),
        markdown.bullets(map(markdown.text, _notes(judgement, limits, labels, budget_advice(summary)))),
    )


def _gap_notes(gaps: list[Gap], labels: dict[str, str]) -> Iterator[str]:
    alike: dict[tuple[str, str | None, str], list[str]] = defaultdict(list)
    for gap in gaps:
        alike[gap.outcome, gap.scenario, gap.reason].append(gap.workload or "")
    for (outcome, scenario, reason), workloads in alike.items():
        where = (
            f"{labels[scenario] or scenario}, {('; ' if ',' in ''.join(workloads) else ', ').join(workloads)}: "
            if scenario
            else ""
        )
        yield f"{outcome.upper()}: {where}{reason.rstrip('.')}."


def _grid(limits: list[Limit], labels: dict[str, str]) -> Grid:
    def row(limit: Limit) -> list[str]:
        return [
            limit.outcome if limit.outcome == "pass" else limit.outcome.upper(),
            labels[limit.scenario],
            limit.workload or f"Average of {limit.models}",
            *(f"{pct:z.2f}%" for pct in limit.losses_pct or ()),
            write_loss(limit.measured) + " (no interval)" * (not limit.has_interval),
            f"{limit.limit_pct:g}%",
        ]

    figures = ["Baseline", "Loss", "Growth"] if limits[0].losses_pct else ["Loss"]
    return Grid(
        ["Result", "Scenario", "Model", *figures, "Limit"],
        [row(limit) for limit in limits[:_MAX_ROWS]],
        caption=f"The first {_MAX_ROWS} of {len(limits)}, failures first:" if len(limits) > _MAX_ROWS else None,
        word_columns=3,
    )


def _notes(judgement: Judgement, limits: list[Limit], labels: dict[str, str], advice: str) -> Iterator[str]:
    yield from (f"Warning: {caution.text}" for caution in judgement.cautions)
    if judgement.unlimited:
        yield f"No limit was set for {', '.join(labels[name] for name in judgement.unlimited)}."
    bare = [limit for limit in limits if not limit.has_interval]
    if bare and bare[0].needs_interval:
        yield f"{len(bare)} of {len(limits)} have no interval, which takes {MIN_ROUNDS} rounds of one run."
    elif bare:
        yield "Another tool's results have no interval. They are judged by the figure alone, so noise can decide."
    if advice:
        yield advice
    if len(bare) < len(limits):
        yield "A check passes when its whole 95% interval is within the limit, and fails when all of it is over."
    if any(limit.has_interval and not limit.is_doubted and limit.outcome == "inconclusive" for limit in limits):
        yield "An interval that holds the limit is inconclusive; a longer --time-budget or lower --ci-width narrows it."
    if any(limit.losses_pct for limit in limits):
        yield "Growth is that of the time ratio: a loss that goes from 100% to 120% has grown by 10%."
