"""Finds the function that builds a workload."""

import functools
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeGuard

import torch

from harness.errors import HarnessError
from harness.plan.catalogue import module_name
from harness.plan.model import HubModel, Size, UserFunction, Workload
from harness.plan.user_files import digest_of
from harness.workloads.parts import Setup, Step

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_DIGEST = "__imports_digest__"
_LIBRARY_FOLDERS = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
# Files are stamped by a coarser clock.
_CLOCK_TICK_S = 0.02


def module_of(workload: Workload) -> ModuleType:
    if isinstance(workload.source, UserFunction):
        return _import_file(Path(workload.source.file), workload.source.file_digest)
    return importlib.import_module(module_name(workload))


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


def identity_of(workload: Workload) -> dict[str, str]:
    """A user's file may import their code from anywhere, which only running it shows."""
    if not isinstance(workload.source, UserFunction):
        return {}
    return {"imported code": vars(module_of(workload))[_DIGEST]}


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
    before, began = set(sys.modules), time.time()
    exec(compile(source, path, "exec"), vars(module))
    files = {
        name: vars(each).get("__file__")
        for name, each in list(sys.modules.items())
        if name not in before and type(each) is ModuleType
    }
    vars(module)[_DIGEST] = digest_of({name: Path(file) for name, file in files.items() if _is_users_code(file, began)})
    return module


def _is_users_code(file: str | None, began: float) -> TypeGuard[str]:
    """Not an installed library, whose version is recorded, nor a module that one has just generated."""
    if not file or not file.endswith(".py") or file.startswith(_LIBRARY_FOLDERS):
        return False
    return Path(file).is_file() and Path(file).stat().st_mtime < began - _CLOCK_TICK_S
