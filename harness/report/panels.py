"""A plot as plain values. Nothing here draws, so a README is checked without matplotlib."""

import hashlib

import msgspec
from msgspec import Struct

# Past this, a linear axis would flatten the small losses.
_MAX_LINEAR_PCT = 1000


class LossRow(Struct):
    label: str
    # The loss and, where it has one, its interval.
    percents: tuple[float, ...]
    text: str
    is_average: bool = False


class LossPanel(Struct):
    """One scenario."""

    title: str
    colour: int
    rows: list[LossRow]
    # The same for all of a chart's panels.
    span_pct: tuple[float, float]

    @property
    def is_logarithmic(self) -> bool:
        return self.span_pct[1] > _MAX_LINEAR_PCT


class StepRow(Struct):
    label: str
    colour: int
    # p1, p25, p50, p75 and p99, or nothing.
    percentiles_ms: tuple[float, ...]
    text: str


class StepPanel(Struct):
    """One model."""

    title: str
    rows: list[StepRow]


class Curve(Struct):
    label: str
    colour: int
    # RTT and step time.
    points_ms: list[tuple[float, ...]]
    # The fitted line's two ends.
    line_ms: list[tuple[float, ...]]


class RttPanel(Struct):
    """One model."""

    title: str
    native_ms: float
    curves: list[Curve]


class Point(Struct):
    # Each is a value and, where it has one, its interval.
    x: tuple[float, ...]
    y: tuple[float, ...]


class Series(Struct):
    label: str
    colour: int
    points: list[Point]


class PointsPanel(Struct):
    title: str
    x_label: str
    y_label: str
    # The height of a dashed line, or nothing.
    baseline: tuple[float, ...]
    series: list[Series]
    # Its x are whole numbers.
    counts: bool = False


Panel = LossPanel | StepPanel | RttPanel | PointsPanel


class Chart(Struct):
    description: str
    panels: list[Panel]

    @property
    def digest(self) -> str:
        """Written into the SVG, whose other bytes change with matplotlib's version."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]


def rounded(*values: float | None) -> tuple[float, ...]:
    """The last digits differ between versions of numpy and scipy."""
    return tuple(float(f"{value:.4g}") for value in values if value is not None)
