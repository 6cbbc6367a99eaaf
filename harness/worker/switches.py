"""torch's process-wide switches that choose kernels. Two runs with different ones would time different kernels."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

Settings = tuple[bool | str, ...]

_C: Any = torch._C
_DTYPES = {str(dtype): dtype for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16)}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}

_SWITCHES: list[tuple[Callable[[], Any], Callable[[Any], None]]] = [
    (lambda: _DTYPE_NAMES[torch.get_default_dtype()], lambda name: torch.set_default_dtype(_DTYPES[name])),
    *(
        (partial(_C._get_fp32_precision_getter, *scope), partial(_C._set_fp32_precision_setter, *scope))
        for scope in (("cuda", "matmul"), ("cuda", "conv"), ("cuda", "rnn"), ("mkldnn", "matmul"))
    ),
    (_C._get_cudnn_enabled, _C._set_cudnn_enabled),
    (_C._get_cudnn_benchmark, _C._set_cudnn_benchmark),
    (_C._get_cudnn_deterministic, _C._set_cudnn_deterministic),
    (_C._get_deterministic_algorithms, partial(_C._set_deterministic_algorithms, warn_only=True)),
    (_C._get_flash_sdp_enabled, _C._set_sdp_use_flash),
    (_C._get_mem_efficient_sdp_enabled, _C._set_sdp_use_mem_efficient),
    (_C._get_cudnn_sdp_enabled, _C._set_sdp_use_cudnn),
    (_C._get_math_sdp_enabled, _C._set_sdp_use_math),
]
_GETTERS = [getter for getter, _ in _SWITCHES]


def read_settings() -> Settings:
    return tuple(map(operator.call, _GETTERS))


def read_matmul_settings() -> tuple[str, str]:
    """Those that a matrix product depends on, in a quarter of the time."""
    return _C._get_fp32_precision_getter("cuda", "matmul"), _C._get_fp32_precision_getter("mkldnn", "matmul")


def apply_settings(settings: Settings) -> None:
    if settings == read_settings():
        return
    for (getter, setter), value in zip(_SWITCHES, settings, strict=True):
        if getter() != value:
            setter(value)
