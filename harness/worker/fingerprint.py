"""Reduces a step's outputs to a few numbers, so that checking them copies almost nothing."""

import dataclasses
import functools
import hashlib
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import numpy as np
import torch

from harness.errors import HarnessError
from harness.results.records import Fingerprint, Outputs

# A count sketch: each element goes to one bucket with a random sign, so that the distance between two sketches
# estimates the distance between their tensors. Primes keep buckets and signs out of step with a tensor's rows.
_BUCKETS = 17
_SIGNS = 4099
_MAX_CHUNK = _BUCKETS * _SIGNS * 256
# One copy of so few numbers is quicker than the dozens of calls that would reduce them on a remote device.
_MAX_COPIED = 1 << 17
_MASK_VALUE = -1e9
_PLAIN = str | bytes | bytearray | Enum | Decimal | Fraction | PurePath | date | timedelta | UUID


def output_tensors(output: Any) -> list[torch.Tensor]:
    return [part for part in _parts_of(output) if isinstance(part, torch.Tensor)]


def fingerprint(output: Any) -> Outputs:
    parts = list(_parts_of(output))
    if output is None or not parts:
        raise HarnessError("the step returned no tensor or plain value to check; return the model's output")
    return [_fingerprint(part) if isinstance(part, torch.Tensor) else _of_plain(part) for part in parts]


def _parts_of(value: Any) -> Iterator[torch.Tensor | str]:
    """Numbers as tensors, and other plain values as text."""
    if isinstance(value, torch.Tensor):
        yield value.detach()
    elif value is None or isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.array(value, order="C")
        if array.dtype.kind in "biufc":
            yield torch.from_numpy(array)
        else:  # Strings, objects, dates, or an integer of over 64 bits.
            yield from _parts_of([str(each) if isinstance(each, int) else each for each in array.ravel().tolist()])
    elif isinstance(value, Mapping):
        yield from _parts_of(list(value.values()))
        # The keys may be the answer, as in {"cat": 0.9}.
        if value:
            yield repr([key for key in value if isinstance(key, _PLAIN | int)])
    elif isinstance(value, Set):
        yield repr(sorted(repr(item) for item in value if isinstance(item, _PLAIN | int | float | tuple)))
    elif isinstance(value, list | tuple | deque):
        for item in value:
            yield from _parts_of(item)
    elif dataclasses.is_dataclass(value):
        yield from _parts_of([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, SimpleNamespace):
        yield from _parts_of(vars(value))
    elif hasattr(value, "to_dict"):
        yield from _parts_of(value.to_dict())


def _of_plain(text: str) -> Fingerprint:
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
    return Fingerprint((), "plain", 0, 0, 0.0, (0.0,) * _BUCKETS, digest=digest)


def _fingerprint(tensor: torch.Tensor) -> Fingerprint:
    real = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    flat = real.to_dense().reshape(-1) if real.is_sparse else real.reshape(-1)
    flat = flat.cpu() if len(flat) <= _MAX_COPIED else flat
    signs = _signs().to(flat.device)
    chunks = [_reduce(chunk, signs).cpu() for chunk in flat.split(_MAX_CHUNK)]
    # Chunks are weighed apart, or swapping two of them would go unseen.
    sketch = torch.stack([chunk[4:] * _signs()[index % _SIGNS] for index, chunk in enumerate(chunks)]).sum(0)
    nans, infinities, negative_infinities, squares = torch.stack(chunks).sum(0)[:4].tolist()
    digits = 7 if real.is_floating_point() and real.dtype != torch.float64 else 15
    return Fingerprint(
        shape=tuple(tensor.shape),
        dtype=str(tensor.dtype).removeprefix("torch."),
        nans=_count(nans),
        infinities=_count(infinities),
        negative_infinities=_count(negative_infinities),
        norm=_rounded(squares**0.5, digits),
        sketch=tuple(_rounded(value, digits) for value in sketch.tolist()),
    )


def _reduce(chunk: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    """NaNs, infinities, the negative ones among them, the sum of squares, then the buckets."""
    numbers = chunk.double()
    # A mask's constant would swamp the norm, and hide any error in the values beside it.
    infinite = numbers.abs() >= (0.99 * torch.finfo(chunk.dtype).max if chunk.is_floating_point() else math.inf)
    infinite = infinite | (numbers == _MASK_VALUE)
    finite = numbers.masked_fill(infinite, 0.0).nan_to_num(0.0)
    counts = [mask.sum().double() for mask in (numbers.isnan(), infinite, infinite & (numbers < 0))]
    totals = torch.stack([*counts, finite.square().sum()])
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
