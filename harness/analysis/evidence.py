"""What a cell's proofs saw, in words, so that a reader can check its status."""

from collections.abc import Iterable

from harness.analysis.history import History
from harness.analysis.outputs import distance
from harness.analysis.replies import Replies
from harness.plan.model import NATIVE, LlmServer, Proof
from harness.results.records import CellSample, Loaded


def describe_evidence(history: History, workload: str, scenario: str) -> dict[str, str]:
    samples = history.everything(workload, scenario)
    loads = [sample.loaded for sample in samples if sample.loaded]
    native = next((sample.loaded for sample in history.everything(workload, NATIVE) if sample.loaded), None)
    devices, dtypes = _listed(each.devices for each in loads), _listed(each.dtypes for each in loads)
    described = {
        "Computed on": f"{devices} in {dtypes}" if devices and dtypes else devices,
        "Layer": _layer(history.scenarios[scenario].proof, samples),
        "Waits for the server": _causal_test(samples),
        "Output error": _output_error(loads, native) if native and scenario != NATIVE else "",
    }
    if isinstance(history.workloads[workload].source, LlmServer) and scenario != NATIVE and loads:
        replies = Replies(history, workload, history.scenarios[scenario])
        described["Native's text"] = f"{replies.compared - replies.differing} of {replies.compared} answers"
    return {proof: text for proof, text in described.items() if text}


def _listed(names: Iterable[Iterable[str]]) -> str:
    return ", ".join(sorted({name for each in names for name in each}))


def _layer(proof: Proof, samples: list[CellSample]) -> str:
    """Only what the scenario's own proof asks about."""
    seen = [sample.evidence for sample in samples if sample.evidence]
    drivers = [evidence.driver for evidence in seen if evidence.driver]
    facts = [
        *(["only a setting, by its product file"] if proof.only_a_setting else []),
        *(f"{name} mapped" for evidence in seen for name in evidence.libraries if name in proof.libraries),
        *(f"CUDA attribute {key} is {each.attributes.get(key)}" for each in drivers for key in proof.cuda_attributes),
        *(f"sees {driver.memory_bytes / 2**30:.1f} GiB" for driver in drivers if proof.memory),
        *(f"sees {driver.device_name}" for driver in drivers if proof.device_name),
    ]
    return "; ".join(dict.fromkeys(facts))


def _causal_test(samples: list[CellSample]) -> str:
    tests = [sample.causal_test for sample in samples if sample.causal_test]
    weakest = min(tests, key=lambda test: test.step_s / test.held_s, default=None)
    return f"held {weakest.held_s * 1e3:.0f} ms, took {weakest.step_s * 1e3:.0f} ms" if weakest else ""


def _output_error(loads: list[Loaded], native: Loaded) -> str:
    errors = [
        distance(tensor, expected)
        for loaded in loads
        for outputs, natively in zip(loaded.outputs, native.outputs, strict=False)
        for tensor, expected in zip(outputs, natively, strict=False)
        if len(tensor.sketch) == len(expected.sketch)
    ]
    return f"{max(errors):.2g}" if errors else ""
