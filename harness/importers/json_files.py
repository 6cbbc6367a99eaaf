"""Tells which tool wrote a file of JSON."""

import json
import re
from typing import Any

import msgspec

from harness.importers import serving, torchbench
from harness.importers.readings import Readings, Unreadable

_NEXT = re.compile(r"\S")


def read_json(text: str) -> Readings:
    documents = _documents(text)
    first, tool = documents[0], "vllm bench serve"
    try:
        if all(map(serving.is_vllm, documents)):
            return serving.read_vllm(documents)
        if documents[1:]:
            raise Unreadable("it holds several JSON documents; give a file with one")
        if serving.is_aiperf(first):
            tool = "AIPerf"
            return serving.read_aiperf(first)
        if torchbench.is_torchbench(first):
            tool = "TorchBench"
            return torchbench.read_torchbench(first)
    except (msgspec.ValidationError, OverflowError) as error:
        raise Unreadable(f"it is not as {tool} writes it ({error}); give the file unedited") from error
    if first.keys() & {"cells", "planned", "format_version"}:
        raise Unreadable("it is a report or a part of a run; give the run's folder")
    raise Unreadable(
        f"it has {', '.join(first) or 'no keys':.100}, and neither the `completed` of vllm bench serve, AIPerf's "
        "`input_config`, pytest-benchmark's `benchmarks` nor a userbenchmark's `metrics`; give one of those files"
    )


def _documents(text: str) -> list[dict[str, Any]]:
    """Python writes NaN and Infinity into these files, and only its own parser reads them."""
    documents, position = [], 0
    try:
        while start := _NEXT.search(text, position):
            document, position = json.JSONDecoder().raw_decode(text, start.start())
            documents.append(document if isinstance(document, dict) else {})
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is cut off, or is not JSON ({error}); copy it again from the original") from error
    return documents
