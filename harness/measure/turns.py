"""The order and length of short turns."""

import random

from harness.protocol import TakeTurn

# A shared host changes speed within a tenth of a second, so many short turns cancel more noise than a few long ones.
_STEPS = 3
_MIN_TURN_S, _MAX_TURN_S = 0.008, 0.02
# Another worker has just had the core and the device. This brings the caches back, unless a step is so long that they
# make no difference.
_WARM_UP_S = 0.01
_LONG_STEP_S = 0.1


def balanced_order(names: list[str], generator: random.Random) -> list[str]:
    """A shuffle and then its reverse, so that a steady drift weighs on every scenario alike."""
    order = generator.sample(names, len(names))
    return [*order, *reversed(order)]


def short_turns(step_s: dict[str, float]) -> dict[str, TakeTurn]:
    """By scenario."""
    seconds = min(max(_STEPS * min(step_s.values()), _MIN_TURN_S), _MAX_TURN_S)
    return {name: TakeTurn(name, seconds, _WARM_UP_S if own < _LONG_STEP_S else 0.0) for name, own in step_s.items()}
