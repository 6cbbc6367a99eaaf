"""A cell's status. Without these proofs a broken set-up would print a convincing 0%."""

import math
from collections.abc import Iterable
from statistics import median
from typing import Literal, NamedTuple

from harness.analysis.history import History
from harness.analysis.layer_proofs import bypass_causes
from harness.analysis.outputs import Reference
from harness.plan.model import NATIVE, Link, Scenario
from harness.results.records import CellSample, RttProbe

Status = Literal[
    "ok", "failed", "timeout", "wrong-output", "bypassed", "off-target", "unsupported", "pending", "unverified"
]

_RTT_TOLERANCE_S, _RTT_TOLERANCE = 0.0001, 0.1


class Verdict(NamedTuple):
    status: Status
    cause: str | None = None


OK = Verdict("ok")


def judge_row(history: History, workload: str) -> dict[str, Verdict]:
    """By scenario."""
    reference = reference_of(history, workload)
    verdicts = {
        scenario.name: _judge(history, scenario, list(history.samples(workload, scenario.name).values()), reference)
        for scenario in history.plan.scenarios
    }
    native = verdicts[NATIVE]
    if native != OK:
        orphan = native if native.status == "pending" else Verdict("failed", f"no baseline: native is {native.status}")
        verdicts |= {
            name: orphan for name, own in verdicts.items() if name != NATIVE and own.status in ("ok", "pending")
        }
    return verdicts


def reference_of(history: History, workload: str) -> Reference | None:
    samples = history.samples(workload, NATIVE).values()
    return Reference(samples) if any(sample.loaded and sample.evidence for sample in samples) else None


def added_rtt_s(probes: Iterable[RttProbe]) -> float:
    return median(probe.rtt_s - probe.undelayed_rtt_s for probe in probes)


def _judge(history: History, scenario: Scenario, samples: list[CellSample], reference: Reference | None) -> Verdict:
    if not samples:
        return Verdict("pending", "the run was interrupted before this cell; finish it with --resume")
    for sample in samples:
        if sample.fault:
            return Verdict(sample.fault.status if scenario.layer else _own_failure(sample), sample.fault.cause)
    for sample in samples:
        if cause := next(bypass_causes(history.plan, scenario, sample), None):
            return Verdict("bypassed", cause)
    for sample in samples:
        if reference and reference.is_compiled and sample.loaded and not sample.loaded.compiled:
            return Verdict("unsupported", "torch.compile compiled the step natively, but left it eager on this device")
        if reference and (cause := reference.problem(sample)):
            return Verdict("wrong-output", cause)
    if scenario.link and (cause := _link_problem(scenario.link, history.probes(scenario.name))):
        return Verdict("off-target", cause)
    return OK


def _own_failure(sample: CellSample) -> Status:
    """With no product in the way, nothing is the product's to support."""
    return "timeout" if sample.fault and sample.fault.status == "timeout" else "failed"


def _link_problem(link: Link, probes: list[RttProbe]) -> str | None:
    if not probes:
        return "the link's RTT was never measured"
    added = added_rtt_s(probes)
    # The median of a jittered RTT is itself uncertain, by about jitter / (2 sqrt(samples)).
    sampling_error = 2 * link.jitter_s / math.sqrt(sum(probe.samples for probe in probes))
    if abs(added - link.rtt_s) > max(_RTT_TOLERANCE_S, _RTT_TOLERANCE * link.rtt_s) + sampling_error:
        return f"the link added {added * 1e3:.2f} ms of RTT, not {link.rtt_s * 1e3:g} ms; run on an idle machine"
    return None
