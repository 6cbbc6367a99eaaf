"""The order and length of short turns."""

import math
import random

from harness.protocol import TakeTurn

# A shared host changes speed within a tenth of a second, so many short turns cancel more noise than a few long ones.
_STEPS = 3
_MIN_TURN_S, _MAX_TURN_S = 0.008, 0.02
# Another worker has just had the core and the device. This brings the caches back, unless a step is so long that they
# make no difference.
_WARM_UP_S = 0.008
_LONG_STEP_S = 0.1


def balanced_order(names: list[str], generator: random.Random) -> list[str]:
    """A shuffle and then its reverse, so that a steady drift weighs on every scenario alike."""
    order = generator.sample(names, len(names))
    return [*order, *reversed(order)]


def short_turn(scenario: str, step_s: dict[str, float], generator: random.Random) -> TakeTurn:
    """It is counted in steps. Ended by the clock, a quick scenario would fit more steps into the host's quick moments
    than a slow one can, and a stall that comes every so many steps could end each warm-up and never be timed.
    """
    seconds, own_s = min(max(_STEPS * min(step_s.values()), _MIN_TURN_S), _MAX_TURN_S), step_s[scenario]
    # One more at random, or such a stall could still keep its place in every turn.
    warm_up_steps = math.ceil(_WARM_UP_S / own_s) + generator.randint(0, 1) if own_s < _LONG_STEP_S else 0
    return TakeTurn(scenario, 0, steps=math.ceil(seconds / own_s), warm_up_steps=warm_up_steps)
