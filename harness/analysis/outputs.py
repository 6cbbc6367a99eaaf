"""Whether a scenario computed what native did."""

import math
from collections.abc import Iterable

from harness.results.records import CellSample, Fingerprint, Outputs

# Relative L2 error. float32's leaves room for TF32, which cuDNN may or may not choose.
TOLERANCES = {"bfloat16": 3e-2, "float16": 5e-3, "float32": 5e-4, "float64": 1e-9}
_EXACT = 1e-12
# Native's own spread may be known from a single pair of runs.
_SPREAD_FACTOR = 10
# Past this, a wrong output would pass.
_USELESS_TOLERANCE = 0.3


class Reference:
    """Native's outputs for one workload, and how far they differ by themselves."""

    def __init__(self, samples: Iterable[CellSample]) -> None:
        complete = [(sample, sample.loaded, sample.evidence) for sample in samples if sample.loaded and sample.evidence]
        self._steps = complete[0][1].outputs
        self._precision = _coarsest(complete[0][1].dtypes)
        self.is_compiled = all(loaded.compiled for _, loaded, _ in complete)
        repeats = [loaded.outputs for _, loaded, _ in complete[1:]]
        repeats += [sample.repeated_outputs for sample, _, _ in complete if sample.repeated_outputs]
        # Tensor by tensor, so that one noisy output does not excuse the others.
        self._tolerances = [
            [
                max(
                    [
                        self._rounding(tensor),
                        *(_SPREAD_FACTOR * _spread(tensor, again[step], index) for again in repeats),
                    ]
                )
                for index, tensor in enumerate(outputs)
            ]
            for step, outputs in enumerate(self._steps)
        ]
        later = [*self._steps[1:], *(evidence.outputs for _, _, evidence in complete)]
        later += [outputs for sample, _, _ in complete for outputs in sample.later_outputs]
        # Scenarios take different numbers of timed steps, so only a step without memory can be compared after them.
        self.is_stateless = not any(self._mismatch(0, outputs, strictness=3) for outputs in later)
        self.is_too_noisy = any(tolerance > _USELESS_TOLERANCE for step in self._tolerances for tolerance in step)

    def problem(self, sample: CellSample) -> str | None:
        if sample.loaded is None or sample.evidence is None:
            return None
        checks = [(f"step {step + 1}", step, outputs) for step, outputs in enumerate(sample.loaded.outputs)]
        checks.append(("after the timed steps", 0 if self.is_stateless else -1, sample.evidence.outputs))
        for when, step, outputs in checks:
            if nans := sum(tensor.nans for tensor in outputs):
                return f"{when}: the output holds {nans} NaN, which never passes"
            if step >= 0 and (mismatch := self._mismatch(step, outputs)):
                return f"{when}: {mismatch}"
        if (precision := _coarsest(sample.loaded.dtypes)) != self._precision:
            return f"the step computed in {precision}, and natively in {self._precision}"
        return None

    def _rounding(self, tensor: Fingerprint) -> float:
        if "float" not in tensor.dtype and "complex" not in tensor.dtype:
            return _EXACT
        return max(TOLERANCES.get(dtype, _EXACT) for dtype in (self._precision, tensor.dtype))

    def _mismatch(self, step: int, outputs: Outputs, strictness: float = 1) -> str | None:
        expected = self._steps[step]
        if len(outputs) != len(expected):
            return f"{len(outputs)} output tensors, and natively {len(expected)}"
        for index, (got, wanted, tolerance) in enumerate(zip(outputs, expected, self._tolerances[step], strict=True)):
            if math.isinf(tolerance):
                continue
            if _form(got) != _form(wanted):
                return f"output {index} is {_describe(got)}, and natively {_describe(wanted)}"
            if (error := distance(got, wanted)) > tolerance / strictness:
                return f"output {index} differs from native's by {error:.2g} of its norm; {tolerance:.2g} is allowed"
        return None


def distance(first: Fingerprint, second: Fingerprint) -> float:
    """Estimates the norm of the difference of two tensors, relative to the larger."""
    difference = max(math.dist(first.sketch, second.sketch), abs(first.norm - second.norm))
    return difference / max(first.norm, second.norm, difference / 1e6) if difference else 0.0


def _spread(tensor: Fingerprint, again: Outputs, index: int) -> float:
    return distance(tensor, again[index]) if index < len(again) and _form(again[index]) == _form(tensor) else math.inf


def _form(tensor: Fingerprint) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.infinities, tensor.negative_infinities


def _describe(tensor: Fingerprint) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}" + (
        f" with {tensor.infinities} infinite, {tensor.negative_infinities} of them negative"
        if tensor.infinities
        else ""
    )


def _coarsest(dtypes: list[str]) -> str:
    return next((dtype for dtype in TOLERANCES if dtype in dtypes), "integers")
