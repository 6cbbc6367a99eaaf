"""Whether a scenario computed what native did."""

import math
from collections.abc import Iterable

from harness.results.records import CellSample, Evidence, Fingerprint, Loaded, Outputs

# Relative L2 error. float32's leaves room for TF32, which cuDNN may or may not choose.
TOLERANCES = {"bfloat16": 3e-2, "float16": 5e-3, "float32": 5e-4, "float64": 1e-9}
_EXACT = 1e-12
# Native's own spread may be known from a single pair of runs.
_SPREAD_FACTOR = 10
# Past this, a wrong output would pass.
_USELESS_TOLERANCE = 0.3
# How fast differences of rounding grow is known too roughly for a finer limit.
_LEAST_AFTER_DRIFT = 0.05


class Reference:
    """Native's outputs for one workload, and how far they differ by themselves."""

    def __init__(self, samples: Iterable[CellSample], repeats_one_step: bool) -> None:
        complete = [(sample, sample.loaded, sample.evidence) for sample in samples if sample.loaded and sample.evidence]
        self._repeats_one_step = repeats_one_step
        self._steps = complete[0][1].outputs
        self._precision = _coarsest(complete[0][1].dtypes)
        self.is_compiled = all(loaded.compiled for _, loaded, _ in complete)
        repeats = [loaded.outputs for _, loaded, _ in complete[1:]]
        repeats += [sample.repeated_outputs for sample, _, _ in complete if sample.repeated_outputs]
        # Output by output, so that one that is noisy does not excuse the others.
        self._tolerances = [
            self._allowed(outputs, [again[step] for again in repeats]) for step, outputs in enumerate(self._steps)
        ]
        later = [*self._steps[1:], *(evidence.outputs for _, _, evidence in complete)]
        later += [outputs for sample, _, _ in complete for outputs in sample.later_outputs]
        strict = [tolerance / 3 for tolerance in self._tolerances[0]]
        self._is_stateless = not any(_mismatch(outputs, self._steps[0], strict) for outputs in later)
        self.is_too_noisy = any(tolerance > _USELESS_TOLERANCE for step in self._tolerances for tolerance in step)
        # Native ran this many steps twice, and its outputs after them were this far apart.
        self._replayed_steps, self._replay_spread = 1, 0.0
        for sample, _, evidence in complete:
            if sample.later_outputs and evidence.after_steps is None:
                self._replay_spread = math.inf
            elif sample.later_outputs and evidence.after_steps:
                self._replayed_steps = evidence.after_steps
                self._replay_spread = farthest(evidence.outputs, sample.later_outputs[-1])

    @property
    def can_check_late_steps(self) -> bool:
        return self._is_stateless or _SPREAD_FACTOR * self._replay_spread <= _USELESS_TOLERANCE

    def problem(self, sample: CellSample, native: CellSample | None) -> str | None:
        """`native` is of the same round."""
        if sample.loaded is None or sample.evidence is None:
            return None
        first = zip(sample.loaded.outputs, self._steps, self._tolerances, strict=True)
        checks = {f"step {number}": check for number, check in enumerate(first, 1)}
        checks["after the timed steps"] = self._late_check(
            sample.loaded, sample.evidence, native.evidence if native else None
        )
        for when, (outputs, expected, tolerances) in checks.items():
            if nans := sum(tensor.nans for tensor in outputs):
                return f"{when}: the output holds {nans} NaN, which never passes"
            if mismatch := _mismatch(outputs, expected, tolerances):
                return f"{when}: {mismatch}"
        if (precision := _coarsest(sample.loaded.dtypes)) != self._precision:
            return f"the step computed in {precision}, and natively in {self._precision}"
        return None

    def _late_check(
        self, loaded: Loaded, own: Evidence, native: Evidence | None
    ) -> tuple[Outputs, Outputs, list[float]]:
        if self._is_stateless and (self._repeats_one_step or own.after_steps is None):
            return own.outputs, self._steps[0], self._tolerances[0]
        if native and own.after_steps and own.after_steps == native.after_steps:
            tolerances = self._allowed(native.outputs, [])
            if len(tolerances) == len(self._tolerances[0]):
                tolerances = list(map(max, tolerances, self._tolerances[0]))
            # In a step that keeps state, differences of rounding grow from step to step.
            early = max(map(farthest, loaded.outputs, self._steps)) * own.after_steps
            grown = _SPREAD_FACTOR * max(early, self._replay_spread * max(own.after_steps / self._replayed_steps, 1))
            if self._is_stateless or not grown:
                return own.outputs, native.outputs, tolerances
            if grown <= _USELESS_TOLERANCE:
                return own.outputs, native.outputs, [max(each, grown, _LEAST_AFTER_DRIFT) for each in tolerances]
        # Only NaN can fail.
        return own.outputs, own.outputs, [math.inf] * len(own.outputs)

    def _allowed(self, outputs: Outputs, repeats: list[Outputs]) -> list[float]:
        return [
            max([self._rounding(tensor), *(_SPREAD_FACTOR * _spread(tensor, again, index) for again in repeats)])
            for index, tensor in enumerate(outputs)
        ]

    def _rounding(self, tensor: Fingerprint) -> float:
        if "float" not in tensor.dtype and "complex" not in tensor.dtype:
            return _EXACT
        return max(TOLERANCES.get(dtype, _EXACT) for dtype in (self._precision, tensor.dtype))


def _mismatch(outputs: Outputs, expected: Outputs, tolerances: list[float]) -> str | None:
    if len(outputs) != len(expected):
        return f"{len(outputs)} outputs, and natively {len(expected)}"
    for index, (got, wanted, tolerance) in enumerate(zip(outputs, expected, tolerances, strict=True)):
        if math.isinf(tolerance):
            continue
        if got.digest and wanted.digest and got.digest != wanted.digest:
            return f"output {index}, a string or another plain value, is not native's"
        if _form(got) != _form(wanted):
            return f"output {index} is {_describe(got)}, and natively {_describe(wanted)}"
        if (error := distance(got, wanted)) > tolerance:
            return f"output {index} differs from native's by {error:.2g} of its norm; {tolerance:.2g} is allowed"
    return None


def farthest(outputs: Outputs, again: Outputs) -> float:
    return max((_spread(tensor, again, index) for index, tensor in enumerate(outputs)), default=0.0)


def distance(first: Fingerprint, second: Fingerprint) -> float:
    """Estimates the norm of the difference of two tensors, relative to the larger."""
    difference = max(math.dist(first.sketch, second.sketch), abs(first.norm - second.norm))
    return difference / max(first.norm, second.norm, difference / 1e6) if difference else 0.0


def _spread(tensor: Fingerprint, again: Outputs, index: int) -> float:
    return distance(tensor, again[index]) if index < len(again) and _form(again[index]) == _form(tensor) else math.inf


def _form(tensor: Fingerprint) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.infinities, tensor.negative_infinities, tensor.digest


def _describe(tensor: Fingerprint) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}" + (
        f" with {tensor.infinities} infinite, {tensor.negative_infinities} of them negative"
        if tensor.infinities
        else ""
    )


def _coarsest(dtypes: list[str]) -> str:
    return next((dtype for dtype in TOLERANCES if dtype in dtypes), "integers")
