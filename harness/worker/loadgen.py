"""One single-stream test under MLCommons LoadGen."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlperf_loadgen as loadgen

from harness.errors import HarnessError
from harness.results.records import Figure, Turn
from harness.workloads.parts import LOADGEN_SAMPLES

# LoadGen's default. It needs 64 to call a p90 valid.
_MIN_QUERIES = 100
_KEPT_LOGS = ("mlperf_log_summary.txt", "mlperf_log_detail.txt")
_ENTRY = ":::MLLOG "


def single_stream(answer: Callable[..., Any], seconds: float) -> Turn:
    durations: list[float] = []
    errors: list[Exception] = []
    started_s = time.time()

    def issue(queries: list[Any]) -> None:
        for query in queries:
            began = time.perf_counter_ns()
            try:
                if not errors:
                    answer(query.index)
            except Exception as error:  # A query that is never completed would hang LoadGen.
                errors.append(error)
            durations.append(time.perf_counter_ns() - began)
            loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(query.id, 0, 0)])

    with tempfile.TemporaryDirectory() as folder:
        _run_test(issue, seconds, folder)
        logs = {name: Path(folder, name).read_text() for name in _KEPT_LOGS}
    if errors:
        raise errors[0]
    lines = logs["mlperf_log_detail.txt"].splitlines()
    entries = [json.loads(line.removeprefix(_ENTRY)) for line in lines if line.startswith(_ENTRY)]
    results = {entry["key"]: entry["value"] for entry in entries}
    if results["result_validity"] != "VALID":
        raise HarnessError(f"LoadGen calls the test invalid: {results.get('result_invalid_reason')}")
    p90_ns = results["result_90.00_percentile_latency_ns"]
    return Turn([Figure(durations, started_s, "query_latency", statistic="p90", stated=p90_ns)], files=logs)


def _run_test(issue: Callable[[list[Any]], None], seconds: float, folder: str) -> None:
    settings = loadgen.TestSettings()
    settings.scenario = loadgen.TestScenario.SingleStream
    settings.mode = loadgen.TestMode.PerformanceOnly
    settings.min_duration_ms = round(1000 * seconds)
    settings.min_query_count = _MIN_QUERIES
    # It makes its queries beforehand, and runs out if they are much quicker than this.
    settings.single_stream_expected_latency_ns = 200_000
    logging = loadgen.LogSettings()
    logging.log_output.outdir = folder
    logging.enable_trace = False
    system = loadgen.ConstructSUT(issue, lambda: None)
    samples = loadgen.ConstructQSL(LOADGEN_SAMPLES, LOADGEN_SAMPLES, lambda _: None, lambda _: None)
    try:
        # By default an audit.config in the working directory would override the settings.
        loadgen.StartTestWithLogSettings(system, samples, settings, logging, str(Path(folder, "no-audit.config")))
    finally:
        loadgen.DestroyQSL(samples)
        loadgen.DestroySUT(system)
