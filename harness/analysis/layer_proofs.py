"""Whether a product's layer was under the worker, and whether native had none."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from harness.plan.model import Plan, Proof, Scenario
from harness.plan.units import parse_bytes
from harness.results.records import CellSample, DriverView, Evidence, Loaded, ProgramView

# The causal test holds answers back for several step times; a step that waits for them takes nearly as long.
_MIN_HELD_SHARE = 0.7


def bypass_causes(plan: Plan, scenario: Scenario, sample: CellSample) -> Iterator[str]:
    if sample.evidence and scenario.layer:
        yield from _layer_missing(scenario.proof, sample.evidence)
    elif sample.evidence:
        for other in plan.scenarios:
            yield from _layer_present(other.proof, sample.evidence)
    if sample.evidence and sample.evidence.program:
        yield from _program_went_around(plan, scenario, sample.evidence.program)
    elif sample.loaded:
        yield from _wrong_device(sample.loaded)
    yield from _server_unused(scenario, sample)


def why_unproven(scenario: Scenario, samples: list[CellSample]) -> str | None:
    """A torch device of its own is a proof, since a step must compute there. A program has to be seen doing so."""
    if scenario.layer and scenario.proof == Proof() and not scenario.has_own_device:
        fix = "add a proof to its file, or `proof.only_a_setting = true` if there is nothing to see"
        return f"nothing proves that it ran under {scenario.layer.product}; {fix}"
    views = (each.evidence.program for each in samples if each.evidence)
    if scenario.has_own_device and any(view and not view.computed for view in views):
        return f"the program was not seen to compute on {scenario.mode.device}; it must put its model on {{device}}"
    return None


def _program_went_around(plan: Plan, scenario: Scenario, view: ProgramView) -> Iterator[str]:
    for library in (each for each in scenario.proof.libraries if each in view.lacking):
        yield f"{library} is not mapped in a process that computes the server's answers, so it went around the layer"
    if scenario.mode.imports and not view.imported:
        yield f"it did not import {scenario.mode.imports[0]}; it must be a Python program that keeps its PYTHONPATH"
    # A remote product's client holds no card, and has the causal test instead.
    is_seen = view.holds_gpu is not None and not (scenario.has_own_device or scenario.proof.waits_for_server)
    if is_seen and view.holds_gpu != (plan.device != "cpu"):
        found = "holds a GPU" if view.holds_gpu else "holds no GPU"
        yield f"the server {found}, and the run is on {plan.device}; give it {{device}}, or change --device"


def _layer_missing(proof: Proof, evidence: Evidence) -> Iterator[str]:
    for library in proof.libraries:
        if library not in evidence.libraries:
            yield f"{library} is not mapped in the worker, so the layer was not loaded"
    for library in proof.absent_libraries:
        if library in evidence.libraries:
            yield f"{library} is mapped in the worker, so it can go around the layer"
    for message in evidence.printed:
        yield f"the product printed {message!r}"
    if proof.asks_the_driver:
        yield from _driver_disagrees(proof, evidence.driver)


def _driver_disagrees(proof: Proof, driver: DriverView | None) -> Iterator[str]:
    if driver is None:
        yield "the product's proof asks the CUDA driver, which did not answer in the worker"
        return
    for number, expected in proof.cuda_attributes.items():
        if (actual := driver.attributes.get(number)) != expected:
            yield f"CUDA device attribute {number} is {actual}, not {expected}"
    if proof.memory and driver.memory_bytes != parse_bytes(proof.memory, "memory"):
        yield f"the worker sees {driver.memory_bytes / 2**30:.1f} GiB, not the limit of {proof.memory}"
    if proof.device_name and not fnmatchcase(driver.device_name, proof.device_name):
        yield f"the worker's device is {driver.device_name}, which does not match {proof.device_name}"


def _layer_present(proof: Proof, evidence: Evidence) -> Iterator[str]:
    for library in proof.libraries:
        if library in evidence.libraries:
            yield f"{library} is mapped in a native worker; take it out of LD_PRELOAD and /etc/ld.so.preload"
    if proof.asks_the_driver and not any(_driver_disagrees(proof, evidence.driver)):
        yield "a native worker passes a product's own proof; switch that product off outside the harness"


def _wrong_device(loaded: Loaded) -> Iterator[str]:
    given, advice = loaded.given_device, "build the model on the device that it is given"
    for stray in sorted(set(loaded.devices) - {given, "cpu", "meta"}):
        yield f"the step computed on {stray}, not {given}; {advice}"
    if given not in loaded.devices:
        yield f"the step did not compute on {given}; {advice}"


def _server_unused(scenario: Scenario, sample: CellSample) -> Iterator[str]:
    test = sample.causal_test
    if test and test.step_s < _MIN_HELD_SHARE * test.held_s:
        held = f"{test.held_s * 1e3:.0f} ms"
        how = f"{held} more RTT" if scenario.link else f"the server frozen for {held}"
        yield f"with {how} a step still took {test.step_s * 1e3:.1f} ms, so steps do not wait for the server"
    if scenario.layer and scenario.layer.has_port and any(turn.sent_bytes == 0 for turn in sample.turns):
        yield "a timed turn sent nothing to the server"
