"""A cell's status. Without these proofs a broken set-up would print a convincing 0%."""

from typing import Literal, NamedTuple

from harness.analysis.history import History
from harness.analysis.layer_proofs import bypass_causes, why_unproven
from harness.analysis.outputs import Reference
from harness.analysis.replies import Replies
from harness.plan.model import NATIVE, Command, LlmServer, Scenario
from harness.results.records import CellSample

Status = Literal[
    "ok",
    "failed",
    "timeout",
    "wrong-output",
    "bypassed",
    "off-target",
    "unsupported",
    "unsettled",
    "overloaded",
    "pending",
    "unverified",
]
WITH_FIGURES = ("ok", "unverified")


class Verdict(NamedTuple):
    status: Status
    cause: str | None = None


OK = Verdict("ok")


def judge_row(history: History, workload: str) -> dict[str, Verdict]:
    """By scenario."""
    reference = reference_of(history, workload)
    verdicts = {scenario.name: _judge(history, workload, scenario, reference) for scenario in history.plan.scenarios}
    native = verdicts[NATIVE]
    if native != OK:
        orphan = native if native.status == "pending" else Verdict("failed", f"no baseline: native is {native.status}")
        verdicts |= {
            name: orphan
            for name, own in verdicts.items()
            if name != NATIVE and own.status in (*WITH_FIGURES, "pending")
        }
    return verdicts


def reference_of(history: History, workload: str) -> Reference | None:
    samples = [sample for sample in history.everything(workload, NATIVE) if sample.loaded and sample.evidence]
    return Reference(samples, history.workloads[workload].repeats_one_step) if samples else None


def _judge(history: History, workload: str, scenario: Scenario, reference: Reference | None) -> Verdict:
    samples, choice = history.everything(workload, scenario.name), history.choices[workload]
    for sample in samples:
        if sample.fault:
            return Verdict(sample.fault.status if scenario.layer else _own_failure(sample), sample.fault.cause)
    identities = [sample.loaded.identity for sample in samples if sample.loaded]
    if scenario.name == NATIVE and any(each != identities[0] for each in identities):
        return Verdict("failed", "code that it imports changed during the run; start a new run")
    source = history.workloads[workload].source
    if isinstance(source, Command) and (cause := _other_unit(samples, history.everything(workload, NATIVE)[:1])):
        return Verdict("failed", cause)
    # A layer that failed beside other processes has since been given the machine to itself.
    for sample in (sample for sample in samples if not choice.outdates({scenario.name: sample}) or sample.alone):
        if cause := next(bypass_causes(history.plan, scenario, sample), None):
            return Verdict("bypassed", cause)
    natives = {id(own): native for _, own, native in history.pairs(workload, scenario.name)}
    for sample in samples:
        if reference and reference.is_compiled and sample.loaded and not sample.loaded.compiled:
            return Verdict("unsupported", "torch.compile compiled the step natively, but left it eager on this device")
        if reference and (cause := reference.problem(sample, natives.get(id(sample)))):
            return Verdict("wrong-output", cause)
    if isinstance(source, LlmServer) and (cause := Replies(history, workload, scenario).problem):
        return Verdict("wrong-output", cause)
    if scenario.name in choice.unsettled:
        return Verdict("unsettled", _still_changing(history, workload, scenario))
    if not (counted := history.samples(workload, scenario.name)):
        return Verdict("pending", "the run was interrupted before this cell; finish it with --resume")
    if (spoiled := history.spoiled[workload, scenario.name].get(max(counted))) and spoiled.kind == "link":
        return Verdict("off-target", f"{spoiled.cause}; run on an idle machine")
    if cause := why_unproven(scenario, samples):
        return Verdict("unverified", cause)
    return OK


def _other_unit(samples: list[CellSample], natives: list[CellSample]) -> str | None:
    """A program may print MB/s where it is slow and GB/s where it is quick."""
    units: dict[str, str] = {}
    for figure in (each for sample in (*natives, *samples) for turn in sample.turns for each in turn.figures):
        own = figure.rate_unit or "a unit of time"
        if units.setdefault(figure.name, own) != own:
            return f"it printed a figure in {own}, and at first natively in {units[figure.name]}; match only one unit"
    return None


def _own_failure(sample: CellSample) -> Status:
    """With no product in the way, nothing is the product's to support."""
    return "timeout" if sample.fault and sample.fault.status == "timeout" else "failed"


def _still_changing(history: History, workload: str, scenario: Scenario) -> str:
    check = history.steady_checks.own(workload, scenario)
    assert check
    steps, tenth = check.step_ns, len(check.step_ns) // 10 + 1
    first, last = (sum(part) / tenth / 1e6 for part in (steps[:tenth], steps[-tenth:]))
    return (
        f"its step time was still changing after {sum(steps) / 1e9:.0f} s of load, from {first:.3g} ms to "
        f"{last:.3g} ms, so it has no one figure; if it settles later, give that time as `burst` in its product file"
    )
