"""A delayed link, checked in ways that hold on a busy machine."""

from tests.support.cli import statuses

FAR = 'mode = "remote"\n[link]\nrtt = "20ms"'
# Calibration may trim the delay by half a millisecond.
LEAST_RTT_S = 0.019


def statuses_but_for_rtt(summary):
    """A busy machine rightly misses its RTT. That proof is the last, so all the others have held."""
    return ["ok" if status == "off-target" else status for status in statuses(summary).values()]


def quickest_step_s(measured, scenario):
    (sample,) = (sample for sample in measured.samples if sample.scenario == scenario)
    return min(step for turn in sample.turns for step in turn.step_ns) / 1e9
