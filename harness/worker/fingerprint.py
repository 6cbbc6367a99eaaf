"""Reduces a step's outputs to a few numbers, on the device, so that checking them copies almost nothing."""

import functools
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from harness.errors import HarnessError
from harness.results.records import Fingerprint, Outputs

# A count sketch: each element goes to one bucket with a random sign, so that the distance between two sketches
# estimates the distance between their tensors. Primes keep buckets and signs out of step with a tensor's rows.
_BUCKETS = 17
_SIGNS = 4099
_MAX_CHUNK = _BUCKETS * _SIGNS * 256


def output_tensors(output: Any) -> list[torch.Tensor]:
    numeric = (torch.Tensor, np.ndarray, np.number, int, float)
    tensors = [torch.as_tensor(leaf).detach() for leaf in tree_leaves(output) if isinstance(leaf, numeric)]
    if not tensors:
        raise HarnessError("the step returned no tensor, so its output cannot be checked; return the model's output")
    return tensors


def fingerprint(output: Any) -> Outputs:
    return [_fingerprint(tensor) for tensor in output_tensors(output)]


def _fingerprint(tensor: torch.Tensor) -> Fingerprint:
    real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    flat = real.to_dense().reshape(-1) if real.is_sparse else real.reshape(-1)
    signs = _signs().to(flat.device)
    chunks = [_reduce(chunk, signs).cpu() for chunk in flat.split(_MAX_CHUNK)]
    # Chunks are weighed apart, or swapping two of them would go unseen.
    sketch = sum(chunk[3:] * _signs()[index % _SIGNS] for index, chunk in enumerate(chunks))
    nans, infinities, squares = sum(chunks, torch.zeros(3 + _BUCKETS, dtype=torch.float64))[:3].tolist()
    digits = 7 if real.is_floating_point() and real.dtype != torch.float64 else 15
    return Fingerprint(
        shape=tuple(tensor.shape),
        dtype=str(tensor.dtype).removeprefix("torch."),
        nans=_count(nans),
        infinities=_count(infinities),
        norm=_rounded(squares**0.5, digits),
        sketch=tuple(_rounded(value, digits) for value in torch.as_tensor(sketch).tolist()),
    )


def _reduce(chunk: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    """NaNs, infinities, the sum of squares, then the buckets."""
    finite = chunk.double().nan_to_num(0.0, 0.0, 0.0)
    totals = torch.stack([chunk.isnan().sum().double(), chunk.isinf().sum().double(), finite.square().sum()])
    width = min(_SIGNS, len(finite) // _BUCKETS + 1)
    padded = torch.nn.functional.pad(finite, (0, -len(finite) % (_BUCKETS * width))).view(-1, width, _BUCKETS)
    blocks = (padded * signs[:width, None]).sum(1)
    return torch.cat([totals, (blocks * signs[: len(blocks), None]).sum(0)])


@functools.cache
def _signs() -> torch.Tensor:
    """Not quite ±1, so that no two positions weigh the same and swapped elements show."""
    generator = np.random.default_rng(0)
    signs = generator.choice([-1.0, 1.0], _SIGNS) * generator.uniform(0.7, 1.3, _SIGNS)
    signs[0] = 1.0  # It scales the whole sketch of a small tensor.
    return torch.from_numpy(signs)


def _rounded(value: float, digits: int) -> float:
    # JSON has no NaN or infinity, which a broken layer can return for any of these sums.
    return float(f"{np.nan_to_num(value, nan=1e300, posinf=1e300, neginf=-1e300):.{digits}g}")


def _count(value: float) -> int:
    return int(np.clip(_rounded(value, 15), 0, 2**53))
