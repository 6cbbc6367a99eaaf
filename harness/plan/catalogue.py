"""The workloads that can be named, and users' own as `file.py:fn`."""

import ast
import hashlib
import symtable
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.plan.files import read_bytes, unknown
from harness.plan.model import DType, Workload


class Entry(NamedTuple):
    # In harness.worker.workloads; its function has the workload's name in lower case.
    module: str
    gpu_dtype: DType
    description: str


# In the order of NexusGPU/benchmark's table.
CATALOGUE = {
    "basic_gnn_edgecnn": Entry("graphs", "fp32", "EdgeCNN on 10,000 nodes and 200,000 edges"),
    "BERT_pytorch": Entry("text", "fp32", "BERT-Base with pre-training heads, 16 × 128 tokens"),
    "basic_gnn_gcn": Entry("graphs", "fp32", "GCN on 10,000 nodes and 200,000 edges"),
    "basic_gnn_gin": Entry("graphs", "fp32", "GIN on 10,000 nodes and 200,000 edges"),
    "hf_Albert": Entry("text", "fp16", "ALBERT-Base, 1 × 512 tokens"),
    "hf_Bart": Entry("text", "fp16", "BART-Base, 1 × 512 tokens"),
    "hf_Bert": Entry("text", "fp16", "BERT-Base, 1 × 512 tokens"),
    "llama": Entry("text", "fp32", "8-layer Llama, 32 × 32 tokens"),
    "hf_distil_whisper": Entry("media", "fp16", "Whisper-Medium's encoder, 1 × 30 s of audio"),
    "hf_clip": Entry("media", "fp32", "CLIP ViT-B/32, 32 images and captions"),
    "hf_Whisper": Entry("media", "fp16", "Whisper-Tiny's encoder, 8 × 30 s of audio"),
}


def resolve_workloads(items: list[str], dtype: DType | None, on_gpu: bool) -> tuple[Workload, ...]:
    workloads: dict[str, Workload] = {}
    for item in items:
        if item in CATALOGUE:
            workload = Workload(name=item, dtype=dtype or (CATALOGUE[item].gpu_dtype if on_gpu else "fp32"))
        else:
            workload = _from_file(item, dtype)
        if workloads.setdefault(workload.name, workload) != workload:
            raise UsageError(f"two workloads are named {workload.name!r}; rename one of the files")
    return tuple(workloads.values())


def _from_file(item: str, dtype: DType | None) -> Workload:
    file, _, function = item.rpartition(":")
    if item.endswith(".py"):
        raise UsageError(f"{item} names no function; write {item}:FUNCTION")
    if not file.endswith(".py"):
        raise unknown("model", item, CATALOGUE, "file.py:fn")
    path = Path(file).expanduser()
    source = read_bytes(path)
    _check_function(path, source, function, dtype)
    return Workload(
        name=f"{path.name}:{function}",
        dtype=dtype,
        file=str(path.resolve()),
        function=function,
        file_digest=hashlib.sha256(source).hexdigest(),
    )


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
