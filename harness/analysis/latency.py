"""Step time against RTT. The slope of that line counts a step's blocking round trips."""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

# A point that is further from the line than this, and than its own interval, is not on it.
_MISFIT = 0.05


class Point(NamedTuple):
    rtt_ms: float
    time_ms: float
    # Relative; zero where it is unknown.
    half_width: float = 0.0


class Line(Struct, frozen=True):
    time_at_zero_ms: float
    round_trips: float

    def time_ms(self, rtt_ms: float) -> float:
        return self.time_at_zero_ms + self.round_trips * rtt_ms


Shape = Literal["linear", "bends", "poor", "two points"]


class Reach(Struct, frozen=True):
    """The largest RTT within a loss. Outside the RTTs that were measured it is only a bound."""

    kind: Literal["at", "below", "beyond"]
    rtt_ms: float


def fit_line(points: list[Point]) -> Line:
    rtts, times, _ = np.array(points).T
    # Noise grows with the time, so errors are weighed relative to it.
    slope, intercept = np.polyfit(rtts, times, 1, w=1 / times)
    return Line(float(intercept), float(slope))


def segment_slopes(points: list[Point]) -> list[float]:
    return [(after.time_ms - before.time_ms) / (after.rtt_ms - before.rtt_ms) for before, after in pairwise(points)]


def worst_misfit(points: list[Point], line: Line) -> float:
    return max(abs(line.time_ms(point.rtt_ms) / point.time_ms - 1) for point in points)


def shape_of(points: list[Point], line: Line) -> Shape:
    if len(points) == 2:
        return "two points"
    if all(worst_misfit([point], line) <= max(_MISFIT, point.half_width) for point in points):
        return "linear"
    # One bend leaves every inner point on the same side of the chord, within its noise.
    chord = fit_line([points[0], points[-1]])
    sides = {
        point.time_ms > chord.time_ms(point.rtt_ms)
        for point in points[1:-1]
        if worst_misfit([point], chord) > max(_MISFIT / 2, point.half_width)
    }
    return "bends" if len(sides) == 1 and min(segment_slopes(points)) > -0.5 else "poor"


def reach_within(points: list[Point], line: Line, shape: Shape, limit_ms: float) -> Reach:
    """From the line where it fits, and otherwise from point to point."""
    curve = [Point(point.rtt_ms, line.time_ms(point.rtt_ms)) for point in points] if shape == "linear" else points
    if curve[0].time_ms > limit_ms:
        return Reach("below", curve[0].rtt_ms)
    for (before, after), slope in zip(pairwise(curve), segment_slopes(curve), strict=True):
        if after.time_ms > limit_ms:
            return Reach("at", before.rtt_ms + (limit_ms - before.time_ms) / slope)
    return Reach("beyond", curve[-1].rtt_ms)
