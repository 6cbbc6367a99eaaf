"""Steps that do one thing each, to explain a model's loss."""

import torch

from harness.worker.workloads.parts import Setup, Step, reads_back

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


def probe_upload_small(setup: Setup) -> Step:
    return _upload(setup, _SMALL_BYTES)


def probe_upload_large(setup: Setup) -> Step:
    return _upload(setup, _large_bytes(setup))


def probe_download_small(setup: Setup) -> Step:
    return _download(setup, _SMALL_BYTES)


def probe_download_large(setup: Setup) -> Step:
    return _download(setup, _large_bytes(setup))


def _upload(setup: Setup, size: int) -> Step:
    host = _incompressible(size)
    remote = torch.empty_like(host, device=setup.device)
    return lambda: remote.copy_(host)


def _download(setup: Setup, size: int) -> Step:
    remote = _incompressible(size).to(setup.device)
    return reads_back(lambda: remote.to("cpu", copy=True))


def _incompressible(size: int) -> torch.Tensor:
    """Some products compress what they copy."""
    return torch.randint(-(2**31), 2**31, (size // 4,), dtype=torch.int32)


def _large_bytes(setup: Setup) -> int:
    return setup.pick(64 << 20, 4 << 20)
