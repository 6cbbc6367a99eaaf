"""The RTT that each shaper adds and what it carries: python -m tests.benchmarks.link [SHAPER...]

The RTT comes from a client and an echo server that are not the calibrating probe's.
"""

import statistics
import sys

from harness.plan.model import Link
from tests.support.links import open_link

REPEATS, PINGS = 5, 300


def measure(shaper, rtt_s):
    with open_link(shaper, Link(rtt_s=rtt_s)) as link:
        return statistics.median(link.rtts(PINGS)), link.facts.bits_per_s / 1e9


if __name__ == "__main__":
    for shaper in sys.argv[1:] or ("tun", "relay"):
        undelayed_s = statistics.median(measure(shaper, 0)[0] for _ in range(REPEATS))
        for target_s in (0.0006, 0.002):
            rtts, rates = zip(*(measure(shaper, target_s) for _ in range(REPEATS)), strict=True)
            added = [1e3 * (rtt - undelayed_s) for rtt in rtts]
            print(
                f"{shaper} at {1e3 * target_s:g} ms: added {statistics.median(added):.3f} ms "
                f"({min(added):.3f} to {max(added):.3f}) over {1e3 * undelayed_s:.3f} ms; "
                f"{statistics.median(rates):.1f} Gbit/s ({min(rates):.1f} to {max(rates):.1f})",
                flush=True,
            )
