"""Steps that do one thing each, to explain a model's loss."""

from functools import partial

import torch

from harness.workloads.parts import Setup, Step, reads_back

_LAUNCHES = 500
_SMALL_BYTES = 4 << 10


def probe_launch(setup: Setup) -> Step:
    start = setup.normal(16)

    def step() -> torch.Tensor:
        value = start
        for _ in range(_LAUNCHES):
            value = value.neg()
        return value

    return step


def probe_sync(setup: Setup) -> Step:
    return setup.normal(16).neg


def probe_alloc(setup: Setup) -> Step:
    token, size = setup.normal(16), _large_bytes(setup)
    # Without this, torch's cache would answer and the driver would never be asked.
    release = getattr(getattr(torch, setup.device.type), "empty_cache", lambda: None)

    def step() -> torch.Tensor:
        torch.empty(size, dtype=torch.uint8, device=setup.device)
        release()
        return token

    return step


def _upload(setup: Setup, is_large: bool) -> Step:
    host = _incompressible(setup, is_large)
    remote = torch.empty_like(host, device=setup.device)
    return lambda: remote.copy_(host)


def _download(setup: Setup, is_large: bool) -> Step:
    remote = _incompressible(setup, is_large).to(setup.device)
    return reads_back(lambda: remote.to("cpu", copy=True))


def _incompressible(setup: Setup, is_large: bool) -> torch.Tensor:
    """Some products compress what they copy."""
    size = _large_bytes(setup) if is_large else _SMALL_BYTES
    return torch.randint(-(2**31), 2**31, (size // 4,), dtype=torch.int32)


def _large_bytes(setup: Setup) -> int:
    return setup.pick(64 << 20, 4 << 20)


probe_upload_small, probe_upload_large = partial(_upload, is_large=False), partial(_upload, is_large=True)
probe_download_small, probe_download_large = partial(_download, is_large=False), partial(_download, is_large=True)
