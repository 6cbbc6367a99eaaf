"""Resolves `--models`."""

import ast
import hashlib
import re
import symtable
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.plan.catalogue import CATALOGUE, GROUPS
from harness.plan.files import read_bytes, unknown, user_path
from harness.plan.model import DType, HubModel, Size, UserFunction, Workload
from harness.plan.options import Options
from harness.plan.programs import SHIPPED_SERVER, USERS_SERVER, server_workloads
from harness.plan.user_files import digest_of, local_imports

_HUB_MODEL = re.compile(r"hf:(.+?)(?:@([1-9][0-9]{0,4})(?:x([1-9][0-9]{0,6}))?)?")


class Settings(NamedTuple):
    """What a workload depends on beside its name."""

    options: Options
    dtype: DType | None
    size: Size
    on_gpu: bool


def resolve_workloads(items: list[str], settings: Settings) -> list[Workload]:
    """With any repeats."""
    options, dtype, size, on_gpu = settings
    workloads: list[Workload] = []
    for name in (member for item in items for member in GROUPS.get(item, [item])):
        if name in (SHIPPED_SERVER, USERS_SERVER):
            workloads += server_workloads(name, options, _precision(SHIPPED_SERVER, dtype, on_gpu), size)
        else:
            workloads.append(_resolve(name, dtype, on_gpu))
    return workloads


def distinct(workloads: list[Workload]) -> tuple[Workload, ...]:
    by_name: dict[str, Workload] = {}
    for workload in workloads:
        if by_name.setdefault(workload.name, workload) != workload:
            raise UsageError(f"two workloads are named {workload.name!r}; rename one of the files")
    return tuple(by_name.values())


def _precision(shipped: str, dtype: DType | None, on_gpu: bool) -> DType:
    return dtype or (CATALOGUE[shipped].gpu_dtype if on_gpu else "fp32")


def _resolve(item: str, dtype: DType | None, on_gpu: bool) -> Workload:
    if entry := CATALOGUE.get(item):
        precision = _precision(item, dtype, on_gpu)
        if entry.uses_loadgen:
            return Workload(
                item, precision, None, "query_latency", "p90", method="loadgen", caption=entry.loadgen_caption
            )
        return Workload(item, precision, trains=entry.trains)
    if item.startswith("hf:"):
        return Workload(item, dtype or ("fp16" if on_gpu else "fp32"), _hub_model(item))
    file, _, function = item.rpartition(":")
    if item.lower().endswith(".py"):
        raise UsageError(f"{item} names no function; write {item}:FUNCTION")
    if not file.lower().endswith(".py"):
        raise unknown("model", item, [*CATALOGUE, *GROUPS], "hf:NAME or file.py:fn")
    path = user_path(file)
    source = read_bytes(path)
    _check_function(path, source, function, dtype)
    digest = hashlib.sha256(source).hexdigest()
    imports = digest_of(local_imports(path.resolve()))
    own = UserFunction(str(path.resolve()), function, digest)
    return Workload(f"{path.name}:{function}", dtype, own, identity={"file": digest[:12], "imports": imports})


def _hub_model(item: str) -> HubModel:
    match = _HUB_MODEL.fullmatch(item)
    folder = user_path(match[1]) if match else None
    if match is None or folder is None or ("@" in match[1] and not folder.is_dir()):
        raise UsageError(f"{item} is not hf:NAME[@BATCH[xLENGTH]]; write it like hf:openai-community/gpt2@4x128")
    location = str(folder.resolve()) if folder.is_dir() else match[1]
    return HubModel(location, int(match[2] or 1), int(match[3]) if match[3] else None)


def _check_function(path: Path, source: bytes, function: str, dtype: DType | None) -> None:
    """Reads the file without running it, which would import torch."""
    try:
        text = decode_source(source)
        module = ast.parse(text)
        names = symtable.symtable(text, str(path), "exec").get_identifiers()
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is not valid Python in UTF-8: {error}; correct it") from error
    defined = {node.name: node.args for node in module.body if isinstance(node, ast.FunctionDef)}
    if function not in names:
        raise unknown(f"function in {path}", function, defined or ["(it defines none)"])
    if (parameters := defined.get(function)) is None:
        return
    positional = [*parameters.posonlyargs, *parameters.args]
    if not (positional or parameters.vararg):
        raise UsageError(f"{path}: {function} takes no device; define it as {function}(device)")
    if dtype and "dtype" not in [parameter.arg for parameter in (*positional, *parameters.kwonlyargs)]:
        raise UsageError(f"{path}: {function} takes no dtype; add that parameter, or leave out --dtype")
