"""How times, losses and rates are written, in every table and plot."""

import math
import re

from harness.analysis.intervals import Estimate, Loss
from harness.analysis.model import Cell, Fit

ZERO_MARK, WIDE_MARK = "≈0", "†"

# With those that reverse the direction of what follows, which would turn a row's figures around.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]+")


def write_time(time_ms: float, in_seconds: bool = False) -> str:
    if in_seconds:
        return f"{time_ms / 1e3:.3f}".removesuffix("0") + " s"
    return f"{_four_digits(time_ms)} ms"


def write_figure(cell: Cell, in_seconds: bool = False) -> str:
    """Its time or its rate, or why it has none."""
    if cell.times is None:
        return write_absence(cell)
    if cell.times.per_s:
        return f"{_four_digits(cell.times.per_s)} {(cell.rate_unit or '').removeprefix('1')}".replace(" /", "/")
    return write_time(cell.times.time_ms, in_seconds)


def _four_digits(value: float) -> str:
    return f"{value:.{max(3 - math.floor(math.log10(value)), 0)}f}"


def write_interval(loss: Loss) -> str:
    return "" if loss.low_pct is None else f"[{loss.low_pct:.1f}, {loss.high_pct:.1f}]"


def write_loss(loss: Loss, with_interval: bool = True) -> str:
    parts = f"{loss.pct:z.2f}%", write_interval(loss) if with_interval else "", ZERO_MARK * loss.may_be_zero
    return " ".join(filter(None, parts))


def write_estimate(figure: Estimate | None, decimals: int, in_percent: bool = False) -> str:
    if figure is None:
        return "-"
    known = (each for each in (figure.value, figure.low, figure.high) if each is not None)
    value, *bounds = (f"{each * (100 if in_percent else 1):.{decimals}f}" for each in known)
    return value + "%" * in_percent + f" [{', '.join(bounds)}]" * bool(bounds)


def write_cell_loss(cell: Cell | None, with_interval: bool = True) -> str:
    if cell is None or cell.loss is None:
        return "-"
    return write_loss(cell.loss, with_interval) + f" {WIDE_MARK}" * is_wide(cell) + " (unverified)" * cell.is_unproven


def is_wide(cell: Cell) -> bool:
    return cell.short_of_target and cell.loss is not None and cell.loss.low_pct is not None


def write_absence(cell: Cell | None) -> str:
    """What stands where a figure is missing."""
    if cell is None:
        return "-"
    if cell.status in ("ok", "unverified"):
        return ("no native " if cell.times else "no ") + ("rate" if cell.rate_unit else "time")
    return cell.status


def write_rate(bits_per_s: float) -> str:
    return f"{bits_per_s / 1e9:.1f} Gbit/s" if bits_per_s >= 1e9 else f"{bits_per_s / 1e6:.1f} Mbit/s"


def write_reach(fit: Fit) -> str:
    wording = {"at": "{}", "below": "none: over it at {}", "beyond": "over {}, the most measured"}
    return wording[fit.reach.kind].format(f"{fit.reach.rtt_ms:.2f} ms")


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
