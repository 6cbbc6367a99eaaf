"""Splits a call's arguments into a key, which says what kind of call it is, and the values that change."""

from collections.abc import Iterable
from types import EllipsisType, NoneType
from typing import Any

import torch

from harness.builtin.tensor import RemoteTensor

# Two of these that are equal and of one type mean the same.
CONSTANTS = {int, NoneType, str, torch.Size, torch.dtype, torch.device, torch.memory_format, torch.layout, EllipsisType}

# Python holds True == 1 == 1.0, and an operator does not.
_CLOSE, _FLOAT, _TRUE, _FALSE, _OTHER = (object() for _ in range(5))


def scan(arguments: Iterable[Any], key: list[Any], sources: list[Any], floats_change: bool = False) -> None:
    """`sources` gets the remote tensors, floats that change, and whatever a key cannot hold, such as host tensors."""
    for value in arguments:
        kind = type(value)
        if kind is RemoteTensor:
            key.append(value._handle.blueprint)
            sources.append(value)
        elif kind in CONSTANTS:
            key.append(value)
        elif kind is list or kind is tuple or kind is slice:
            key.append(kind)
            scan((value.start, value.stop, value.step) if kind is slice else value, key, sources, floats_change)
            key.append(_CLOSE)
        elif kind is bool:
            key.append(_TRUE if value else _FALSE)
        elif kind is float and floats_change:
            key.append(_FLOAT)
            sources.append(value)
        elif kind is float or kind is complex:
            key += (kind, repr(value))  # 0.0 == -0.0
        else:
            key.append(_OTHER)
            sources.append(value)
