"""Draws a chart as SVG: with no background, and in tones that can be read on white and on near-black alike."""

import io
import math
import re
import warnings
from collections.abc import Sequence

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from harness.report.figures import printable
from harness.report.panels import Chart, LossPanel, Panel, PointsPanel, RttPanel, StepPanel

_INK = "#737b85"
_COLOURS = ("#3b82d6", "#1f9d74", "#cf7a12", "#a866d8", "#dd5a6f", "#1a9bb0", "#8d9422", "#b9795a")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "harness",
    # A name with $ in it is no formula.
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color", "grid.color"), _INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "axes.labelsize", "legend.fontsize"), 8),
    "grid.alpha": 0.25,
    "grid.linewidth": 0.6,
    "axes.axisbelow": True,
}
# In points. The layout is worked out here, since matplotlib's own takes most of a figure's time.
_LONE_WIDTH, _ROW_WIDTH = 270, 640
_LINE, _ABOVE, _BELOW, _CHARACTER = 14, 20, 20, 5.3
_RTT_HEIGHT, _POINTS_HEIGHT, _VALUE_WIDTH = 110, 140, 46
# Past this ratio of the highest point to the lowest, the axis is logarithmic.
_MAX_LINEAR_RANGE = 15
_MAX_LABEL = 32
# Beside its labels, a panel that stands alone keeps this much.
_LEAST_PANEL_WIDTH = 160


def draw(chart: Chart) -> str:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The reader's browser sets the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        svg = io.StringIO()
        metadata = {"Title": chart.description, "Identifier": f"harness:{chart.digest}", "Date": None, "Creator": None}
        _figure(chart.panels).savefig(svg, format="svg", transparent=True, metadata=metadata)
    return svg.getvalue()


def draw_inline(chart: Chart) -> str:
    svg = draw(chart)
    # A page has one set of ids and styles for all its pictures.
    unshared = r'<metadata>.*?</metadata>|<style.*?</style>|(?<=<g) id="[^"]*"'
    return re.sub(unshared, "", svg[svg.index("<svg") :], flags=re.DOTALL).replace("<svg", '<svg role="img"', 1)


def _figure(panels: Sequence[Panel]) -> Figure:
    first = panels[0]
    most_across = 2 if isinstance(first, PointsPanel) else 4
    across = math.ceil(len(panels) / math.ceil(len(panels) / most_across))
    labels: list[str]
    if isinstance(first, RttPanel):
        labels, plot_height, before, after, below = [], _RTT_HEIGHT, 40, 8, _BELOW + _LINE
    elif isinstance(first, PointsPanel):
        legend = _LINE * max(len(each.series) for each in panels if isinstance(each, PointsPanel))
        labels, plot_height, before, after, below = [], _POINTS_HEIGHT, 40, 8, _BELOW + _LINE + legend
    else:
        labels = [_short(row.label) for row in first.rows]
        plot_height, after, below = _LINE * len(labels), 14, _BELOW
        before = _VALUE_WIDTH if isinstance(first, LossPanel) else 4
    margin = max(map(_text_width, labels), default=0) + 8
    width = max(_LONE_WIDTH, margin + _LEAST_PANEL_WIDTH) if across == 1 else _ROW_WIDTH
    cell_width, cell_height = (width - margin) / across, _ABOVE + plot_height + below
    height = cell_height * math.ceil(len(panels) / across)
    figure = Figure(figsize=(width / 72, height / 72))
    for index, panel in enumerate(panels):
        row, column = divmod(index, across)
        left, bottom = margin + column * cell_width + before, height - (row + 1) * cell_height + below
        plot_width = cell_width - before - after
        axes = figure.add_axes((left / width, bottom / height, plot_width / width, plot_height / height))
        title_left, room = (2, width) if across == 1 else (left - before + 8, cell_width)
        title = _short(panel.title, int(room / _CHARACTER / 1.15))
        figure.text(title_left / width, (bottom + plot_height + 7) / height, title, weight="bold")
        if isinstance(panel, RttPanel):
            _draw_rtt(axes, panel)
            continue
        if isinstance(panel, PointsPanel):
            _draw_points(axes, panel)
            continue
        axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
        axes.grid(axis="x")
        for place, label in enumerate(labels if column == 0 else ()):
            _write(
                axes,
                -(before + 2) / plot_width,
                place,
                label,
                "right",
                bold=getattr(panel.rows[place], "is_average", False),
            )
        if isinstance(panel, LossPanel):
            _draw_losses(axes, panel, plot_width)
        else:
            _draw_steps(axes, panel)
    return figure


def _draw_losses(axes: Axes, panel: LossPanel, width: float) -> None:
    """The axis is the time ratio, labelled as a loss."""
    colour = colour_of(panel.colour)
    drawn = {place: [1 + percent / 100 for percent in row.percents] for place, row in enumerate(panel.rows)}
    values = {place: own[0] for place, own in drawn.items() if own}
    intervals = {place: own[1:] for place, own in drawn.items() if own[1:]}
    _scale_losses(axes, panel, most_ticks=max(int(width / 24), 3))
    axes.axvline(1, color=_INK, linewidth=0.8)
    bar = {"alpha": 0.35 if intervals else 0.85, "linewidth": 8, "capstyle": "butt"}
    axes.hlines(list(values), 1, list(values.values()), colour, **bar)  # type: ignore[arg-type]
    if intervals:
        lows, highs = zip(*intervals.values(), strict=True)
        axes.hlines(list(intervals), lows, highs, colour, linewidth=1)
        ends = [*intervals, *intervals]
        axes.vlines(lows + highs, [end - 0.2 for end in ends], [end + 0.2 for end in ends], colour, linewidth=0.8)
    for place, row in enumerate(panel.rows):
        if row.percents:
            _write(axes, -4 / width, place, row.text, "right", bold=row.is_average)
        else:
            axes.annotate(row.text, (1, place), (5, 0), textcoords="offset points", va="center_baseline")


def _scale_losses(axes: Axes, panel: LossPanel, most_ticks: int) -> None:
    low_pct, high_pct = max(panel.span_pct[0], -99.9), max(panel.span_pct[1], 1)
    low, high = 1 + low_pct / 100, 1 + high_pct / 100
    if not panel.is_logarithmic:
        found = MaxNLocator(most_ticks, steps=[1, 2, 3, 4, 5, 10]).tick_values(low_pct, high_pct)
        ticks = [float(each) for each in found if low_pct <= each <= high_pct]
        axes.set_xlim(low - (high - low) / 50, high + (high - low) / 50)
    else:
        ticks = [0.0]
        for percent in (step * 10**power for power in range(2, 20) for step in (1, 2, 5)):
            apart = math.log((100 + percent) / (100 + ticks[-1])) / math.log(high / low)
            if percent <= high_pct and apart >= 1 / most_ticks:
                ticks.append(percent)
        axes.set(xscale="log", xlim=(low / 1.03, high * 1.03))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks([1 + percent / 100 for percent in ticks], [f"{percent:zg}%" for percent in ticks])


def _draw_steps(axes: Axes, panel: StepPanel) -> None:
    drawn = {place: row for place, row in enumerate(panel.rows) if row.percentiles_ms}
    places, colours = list(drawn), [colour_of(row.colour) for row in drawn.values()]
    p1, p25, p50, p75, p99 = zip(*(row.percentiles_ms for row in drawn.values()), strict=True)
    axes.hlines(places, p1, p99, colours, linewidth=1)
    axes.hlines(places, p25, p75, colours, linewidth=8, alpha=0.45, capstyle="butt")
    axes.vlines(p50, [place - 0.33 for place in places], [place + 0.33 for place in places], colours, linewidth=1.6)
    axes.set_xlim(0, 1.03 * max(p99))
    axes.xaxis.set(
        major_locator=MaxNLocator(3), major_formatter=FuncFormatter(lambda ms, _: f"{ms:g}{' ms' * bool(ms)}")
    )
    for place, row in enumerate(panel.rows):
        if row.text:
            _write(axes, 0.02, place, row.text, "left")


def _draw_rtt(axes: Axes, panel: RttPanel) -> None:
    axes.axhline(panel.native_ms, color=_INK, linewidth=0.9, linestyle="--")
    marks = []
    for curve in panel.curves:
        colour = colour_of(curve.colour)
        axes.plot(*zip(*curve.line_ms, strict=True), color=colour, linewidth=1.2)
        marker = "os^Dv"[(curve.colour - 1) % 5]
        marks += axes.plot(*zip(*curve.points_ms, strict=True), marker, color=colour, markersize=3.5, clip_on=False)
    highest = max(panel.native_ms, *(time for curve in panel.curves for _, time in curve.points_ms))
    axes.set(xlabel="RTT, ms", ylabel="Step, ms", xlim=(0, None), ylim=(0, 1.3 * highest))
    axes.locator_params(nbins=4)
    axes.grid()
    labels = [_short(curve.label, 12) for curve in panel.curves]
    axes.legend(
        marks, labels, loc="upper left", ncols=2, frameon=False, borderpad=0, handletextpad=0, columnspacing=0.5
    )


def _draw_points(axes: Axes, panel: PointsPanel) -> None:
    marks, points = [], [point for series in panel.series for point in series.points]
    for level in panel.baseline:
        axes.axhline(level, color=_INK, linewidth=0.9, linestyle="--")
    for series in panel.series:
        colour, marker = colour_of(series.colour), "os^Dv"[series.colour % 5]
        xs, ys = zip(*((point.x[0], point.y[0]) for point in series.points), strict=True)
        marks += axes.plot(
            xs, ys, f"{marker}-" if panel.counts else marker, color=colour, markersize=4.5, linewidth=1.2
        )
        for (x, *across), (y, *upright) in ((point.x, point.y) for point in series.points):
            axes.plot(across, [y] * len(across), [x] * len(upright), upright, color=colour, linewidth=0.8)
    heights = [*panel.baseline, *(point.y[0] for point in points)]
    if max(heights) > _MAX_LINEAR_RANGE * min(heights):
        axes.set_yscale("log")
        axes.yaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_locator=NullLocator())
    else:
        axes.set_ylim(0, None)
        axes.locator_params("y", nbins=4)
    if panel.counts:
        axes.set_xticks(sorted({point.x[0] for point in points}))
    else:
        axes.set_xlim(0, 1.1 * max(max(point.x) for point in points))
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.grid()
    labels, under_the_axis = [_short(series.label, 40) for series in panel.series], (0, -2 * _LINE / _POINTS_HEIGHT)
    axes.legend(marks, labels, loc="upper left", bbox_to_anchor=under_the_axis, frameon=False, borderpad=0)


def _text_width(text: str) -> float:
    """In a wide font, since the reader's is unknown."""
    font = FontProperties(family=["DejaVu Sans"], size=matplotlib.rcParams["font.size"])
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0])


def _write(axes: Axes, across: float, row: int, text: str, side: str, bold: bool = False) -> None:
    weight = "bold" if bold else "normal"
    axes.text(across, row, text, ha=side, va="center_baseline", weight=weight, transform=axes.get_yaxis_transform())


def colour_of(index: int) -> str:
    """Native is grey."""
    return _COLOURS[(index - 1) % len(_COLOURS)] if index else _INK


def _short(label: str, most: int = _MAX_LABEL) -> str:
    """Names that are alike tend to differ at their ends."""
    label = printable(label)
    return label if len(label) <= most else f"{label[: most // 2]}…{label[-((most - 1) // 2) :]}"
