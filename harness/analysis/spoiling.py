"""Why a sample is measured again. Every reason rests on evidence of its own, and none on the sample's times."""

import math
from typing import Literal, NamedTuple

from harness.analysis.index import RunIndex
from harness.plan.model import NATIVE, Link
from harness.results.records import CellSample, Round, RttProbe

_RTT_TOLERANCE_S, _RTT_TOLERANCE = 0.0001, 0.1
_PAUSED_SHARE = 0.01
# A worker, its server and the link take one core each. On fewer, any steady load beside them is too much.
_CORES_NEEDED, _LEAST_LOAD_SHARE = 3, 0.25


class Spoiled(NamedTuple):
    kind: Literal["link", "pause", "busy", "steps"]
    cause: str


def why_spoiled(index: RunIndex, number: int, sample: CellSample) -> Spoiled | None:
    if cause := link_problem(index.scenarios[sample.scenario].link, index.run.rounds[number - 1], sample.scenario):
        return Spoiled("link", cause)
    paused_s = sum(turn.paused_s for turn in sample.turns)
    if paused_s and paused_s > _PAUSED_SHARE * sum(sample.step_ns) / 1e9:
        return Spoiled("pause", f"paused for {paused_s:.1f} s")
    load, has_foreign_server = sample.host_load, index.plan.network and index.plan.network.server
    spare_cores = load and max(load.cores - _CORES_NEEDED, _LEAST_LOAD_SHARE * load.cores)
    # A server that the user has started cannot be told from other programs.
    if load and spare_cores and not has_foreign_server and load.others_cores > spare_cores:
        return Spoiled("busy", f"other programs used {load.others_cores:.1f} of {load.cores} cores")
    pair = (sample, index.rows[sample.workload][number].get(NATIVE))
    counts = {each.evidence.after_steps for each in pair if each and each.evidence}
    if len(counts) > 1 and not index.workloads[sample.workload].repeats_one_step:
        return Spoiled("steps", "too slow to run all of native's steps")
    return None


def link_problem(link: Link | None, measured: Round, scenario: str) -> str | None:
    if link is None:
        return None
    if scenario not in measured.probes:
        return "the link's RTT was never measured"
    # No calibration comes just before the closing probe.
    for probe, slack in ((measured.probes[scenario], 1), (measured.closing_probes.get(scenario), 2)):
        if probe and abs(added_rtt_s(probe) - link.rtt_s) > slack * _allowed_error_s(link, probe):
            return f"the link added {added_rtt_s(probe) * 1e3:.2f} ms of RTT, not {link.rtt_s * 1e3:g} ms"
    return None


def added_rtt_s(probe: RttProbe) -> float:
    return probe.rtt_s - probe.undelayed_rtt_s


def _allowed_error_s(link: Link, probe: RttProbe) -> float:
    # The median of a jittered RTT is itself uncertain, by about jitter / (2 sqrt(samples)).
    return max(_RTT_TOLERANCE_S, _RTT_TOLERANCE * link.rtt_s) + 2 * link.jitter_s / math.sqrt(probe.samples)
