"""Finds the function that builds a workload."""

import functools
import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.errors import HarnessError
from harness.plan.catalogue import CATALOGUE
from harness.plan.model import HubModel, Size, UserFunction, Workload
from harness.workloads.parts import Setup, Step

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def module_of(workload: Workload) -> ModuleType:
    if isinstance(workload.source, UserFunction):
        return _import_file(Path(workload.source.file), workload.source.file_digest)
    module = "hub" if workload.source else CATALOGUE[workload.name].module
    return importlib.import_module(f"harness.workloads.{module}")


def builder_of(workload: Workload, device: torch.device, size: Size) -> Callable[[], Step]:
    module, dtype = module_of(workload), _DTYPES[workload.dtype or "fp32"]
    if isinstance(workload.source, HubModel):
        return functools.partial(module.pretrained, Setup(device, dtype, size), workload.source)
    if not isinstance(workload.source, UserFunction):
        return functools.partial(getattr(module, workload.name.lower().replace("-", "_")), Setup(device, dtype, size))
    function: Any = getattr(module, workload.source.function)
    parameter = inspect.signature(function).parameters.get("dtype")
    if workload.dtype or (parameter and parameter.default is parameter.empty):
        return functools.partial(function, device, dtype=dtype)
    return functools.partial(function, device)


@functools.cache
def _import_file(path: Path, digest: str) -> ModuleType:
    source = path.read_bytes()
    if hashlib.sha256(source).hexdigest() != digest:
        raise HarnessError(f"{path} changed during the run; start a new run")
    # As when it is run as a script, it can import the files beside it.
    sys.path.insert(0, str(path.parent))
    module = ModuleType(f"workload_{digest}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module
