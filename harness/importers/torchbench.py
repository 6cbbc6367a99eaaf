"""TorchBench's two kinds of JSON: pytest-benchmark's, and a userbenchmark's metrics."""

import re
from collections import Counter
from typing import Annotated, Any, NamedTuple

import msgspec

from harness.importers.readings import UNNAMED, Reading, Readings, Unreadable, usable

_TEST_NAME = re.compile(r"test_(?P<test>eval|train)\[(?P<model>.+)-(?P<device>cpu|cuda|mps|xpu|hpu)(-(?P<mode>\w+))?\]")
_METRIC_NAME = re.compile(
    r"model=(?P<model>[^,]+), test=(?P<test>\w+), device=(?P<device>[\w:]+), "
    r"(?P<variant>bs=\w+, extra_args=.*), metric=latencies"
)


class _Stats(msgspec.Struct):
    mean: float | None


class _Benchmark(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    stats: _Stats
    extra_info: dict[str, Any] = {}


class _Cpu(msgspec.Struct):
    brand_raw: str | None = None


class _MachineInfo(msgspec.Struct):
    cpu: _Cpu = msgspec.field(default_factory=_Cpu)
    python_version: str | None = None
    pytorch_version: str | None = None
    cuda_version: str | None = None


class _PytestBenchmark(msgspec.Struct):
    benchmarks: list[_Benchmark]
    machine_info: _MachineInfo = msgspec.field(default_factory=_MachineInfo)
    datetime: str | None = None


class _Environ(msgspec.Struct):
    pytorch_version: str | None = None
    device: str | None = None


class _UserBenchmark(msgspec.Struct):
    metrics: dict[str, Any]
    environ: _Environ = msgspec.field(default_factory=_Environ)


class _Test(NamedTuple):
    reading: Reading
    device: str | None


def is_torchbench(document: dict[str, Any]) -> bool:
    return "benchmarks" in document or "metrics" in document


def read_torchbench(document: dict[str, Any]) -> Readings:
    if "benchmarks" in document:
        return _pytest_benchmark(msgspec.convert(document, _PytestBenchmark, strict=False))
    return _userbenchmark(msgspec.convert(document, _UserBenchmark))


def _pytest_benchmark(file: _PytestBenchmark) -> Readings:
    tests = []
    # The worker's tests time TorchBench's own pipe.
    for benchmark in (each for each in file.benchmarks if not each.name.startswith("test_worker_")):
        match, mean = _TEST_NAME.fullmatch(benchmark.name), benchmark.stats.mean
        precision, batch = (benchmark.extra_info.get(name) for name in ("precision", "batch_size"))
        reading = Reading(
            _row_name(match) if match else benchmark.name,
            UNNAMED,
            "the file gives no time" if mean is None else usable(1e3 * mean, mean),
            dtype=str(precision) if precision else None,
            variant=f"batch size {batch}" if batch else None,
        )
        tests.append(_Test(reading, match and match["device"]))
    machine = file.machine_info
    found = _readings("pytest-benchmark", "mean", tests)
    found.hardware, found.started = machine.cpu.brand_raw, file.datetime
    if found.hardware and found.device != "cpu":
        found.hardware = f"unnamed device beside {found.hardware}"
    found.versions = _stated(python=machine.python_version, torch=machine.pytorch_version, cuda=machine.cuda_version)
    return found


def _userbenchmark(file: _UserBenchmark) -> Readings:
    tests = []
    for key, value in file.metrics.items():
        # test_bench names its metrics in the first way, and torch-nightly in the second.
        match = _METRIC_NAME.fullmatch(key) or (key.endswith("_latency") and _TEST_NAME.fullmatch(key[:-8]))
        if match:
            reading = Reading(_row_name(match), UNNAMED, _latency(value), variant=match.groupdict().get("variant"))
            tests.append(_Test(reading, match["device"]))
    found = _readings("userbenchmark", "median", tests)
    found.hardware, found.versions = file.environ.device, _stated(torch=file.environ.pytorch_version)
    return found


def _latency(value: object) -> float | str:
    """In milliseconds. A test that did not run has its reason there, such as not_implemented or an exception."""
    try:
        return usable(float(str(value)), value)
    except ValueError:
        return "the file gives no time" if value in (None, "") else f"the file gives {value!r:.200}"


def _row_name(match: re.Match[str]) -> str:
    """As in the suite, for an eager evaluation."""
    unusual = [word for word in (match["test"], match.groupdict().get("mode")) if word not in ("eval", "eager", None)]
    return match["model"] + (f" ({', '.join(unusual)})" if unusual else "")


def _readings(tool: str, statistic: str, tests: list[_Test]) -> Readings:
    if not tests:
        raise Unreadable("it holds no model's latency; give the output of test_bench or torch-nightly")
    # By default TorchBench times the CPU too. No vGPU slows those tests, so they would thin the average.
    kept = [test for test in tests if test.device != "cpu"] or tests
    warnings = {"cpu": f"Left out {len(tests) - len(kept)} CPU test(s)."} if len(kept) < len(tests) else {}
    counts = Counter(test.reading.workload for test in kept)
    readings = [
        each._replace(workload=f"{each.workload} ({each.variant})")
        if counts[each.workload] > 1 and each.variant
        else each
        for each, _ in kept
    ]
    for name, count in Counter(reading.workload for reading in readings).most_common(1):
        if count > 1:
            raise Unreadable(f"it holds {name} {count} times; give a file with one result for each model")
    return Readings(tool, "step_time", statistic, readings, warnings=warnings, device=kept[0].device)


def _stated(**versions: str | None) -> dict[str, str]:
    return {name: version for name, version in versions.items() if version}
