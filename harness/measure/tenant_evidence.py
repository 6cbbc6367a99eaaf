"""Keeps tenants running, and takes their outputs meanwhile: that is when one could spoil another's."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from harness.analysis.outputs import farthest
from harness.measure.sampler import RowSampler
from harness.rpc import requests as rpc

# How long a tenant may be kept from the device: these seconds, and this many of every tenant's steps.
_PATIENCE_S, _PATIENCE_STEPS = 30, 20
_OUTPUT_TRIES = 5


@contextmanager
def keep_busy(row: RowSampler) -> Iterator[None]:
    gaps_s = (1 / each.arrivals_per_s for each in row.samples.values() if each.arrivals_per_s)
    patience_s = _PATIENCE_S + _PATIENCE_STEPS * (sum(map(row.step_s, row.alive())) + sum(gaps_s))
    patience_s = min(patience_s, row.task.history.plan.timeout_s)
    row.ask_all(
        rpc.KeepBusy(worker, patience_s, sample.arrivals_per_s, row.task.round_number)
        for worker, sample in row.samples.items()
    )
    yield
    row.ask_all(map(rpc.Rest, row.samples))
    for sample in row.samples.values():
        if sample.fault and sample.fault.status == "timeout":
            beside = " beside the other tenants" * sample.beside_others
            sample.fault = replace(sample.fault, cause=f"it finished no step for {patience_s:.0f} s{beside}")


def gather_tenants_evidence(row: RowSampler) -> None:
    """Tenants stop at any step. Where a few steps differ from the rest, one that is like the first is looked for."""
    for worker, sample in row.samples.items():
        for _ in range(_OUTPUT_TRIES):
            if not (evidence := row.ask(rpc.GiveEvidence(worker))):
                break
            assert sample.loaded
            first, seen = sample.loaded.outputs[0], filter(None, [sample.evidence, replace(evidence, after_steps=None)])
            sample.evidence = min(seen, key=lambda each: farthest(each.outputs, first))
            if row.task.history.workloads[sample.workload].repeats_one_step or sample.evidence.outputs == first:
                break
