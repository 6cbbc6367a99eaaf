"""One HTML page that needs no network and runs no script."""

from typing import get_args

import jinja2

from harness.analysis.model import HARNESS, Summary
from harness.analysis.proofs import Status
from harness.report import details, figures, notes
from harness.report.answers import build_answers
from harness.report.charts import build_charts
from harness.report.drawing import colour_of, draw_inline
from harness.report.grids import build_tables
from harness.report.panels import Chart


def _panels_of(chart: Chart) -> list[Chart]:
    """A picture for each panel, which the page can arrange by its width."""
    return [Chart(f"{figures.printable(panel.title)}. {chart.description}", [panel]) for panel in chart.panels]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("harness.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals |= {
    "figures": figures,
    "colour": colour_of,
    "draw": draw_inline,
    "panels_of": _panels_of,
    "faults": {*get_args(Status), "no time", "no rate"} - {"ok", "unverified"},
}


def render_page(summary: Summary) -> str:
    tables = build_tables(summary, stacks_intervals=True)
    is_run = summary.sources[0].tool == HARNESS
    return _TEMPLATES.get_template("page.html").render(
        summary=summary,
        facts=notes.title_facts(summary),
        answers=build_answers(summary),
        is_unverified=any(cell.status == "unverified" for cell in summary.cells),
        problems=notes.problem_notes(summary),
        legend=notes.legend_notes(summary),
        charts=build_charts(summary),
        losses=tables.losses,
        fits=tables.fits,
        predictions=notes.prediction_notes(summary),
        steps=details.step_grid(summary),
        startups=details.startup_grids(summary),
        telemetry=details.telemetry_grid(summary),
        loads=details.load_grids(summary),
        links=details.link_grid(summary),
        evidence=details.evidence_grid(summary) if is_run else None,
        provenance=notes.provenance_notes(summary),
        commands=notes.commands(summary),
    )
