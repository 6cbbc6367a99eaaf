"""One LoadGen test, from mlperf_log_summary.txt or mlperf_log_detail.txt."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from harness.importers.readings import UNNAMED, Reading, Readings, Unreadable, usable

_LOGS = ("mlperf_log_summary.txt", "mlperf_log_detail.txt")
_BANNER, _ENTRY = "MLPerf Results Summary", ":::MLLOG"
_SUMMARY_END = re.compile(r"^[ \t]*(No|\d+) errors? encountered", re.IGNORECASE | re.MULTILINE)
_NO_RESULT = "it holds no result: it is cut off, or from an accuracy test; give the whole log of a performance test"


class _Figure(NamedTuple):
    statistic: str
    meaning: str
    summary_label: str
    detail_key: str
    # A setting that changes the work, and so must be the same in every scenario.
    setting: str | None = None


# LoadGen's own headline for each scenario, but for Server, whose throughput only echoes the load that was asked for.
_FIGURES = {
    "SingleStream": _Figure(
        "p90", "p90 latency", "90.00 percentile latency (ns)", "result_90.00_percentile_latency_ns"
    ),
    "MultiStream": _Figure(
        "p99",
        "p99 latency of a query",
        "99.00 percentile latency (ns)",
        "result_99.00_percentile_per_query_latency_ns",
        "samples_per_query",
    ),
    "Server": _Figure(
        "p99", "p99 latency", "99.00 percentile latency (ns)", "result_99.00_percentile_latency_ns", "target_qps"
    ),
    "Offline": _Figure("mean", "time a sample", "Samples per second", "result_samples_per_second"),
}


def log_in(folder: Path) -> Path | None:
    return next((folder / name for name in _LOGS if (folder / name).is_file()), None)


def is_log(text: str) -> bool:
    return bool(re.search(rf"^[ \t]*({_ENTRY}|{_BANNER}\s*$)", text, re.MULTILINE) or _SUMMARY_END.search(text[-200:]))


def read_log(text: str) -> Readings:
    is_detail = _ENTRY in text
    entries = _detail_entries(text) if is_detail else _summary_entries(text)
    facts = dict(entries)
    scenario_key, validity_key = ("effective_scenario", "result_validity") if is_detail else ("Scenario", "Result is")
    if sum(key == validity_key for key, _ in entries) > 1:
        raise Unreadable("it holds several tests; give the log of one")
    # Older versions write "Single Stream".
    scenario = facts.get(scenario_key, "").replace(" ", "")
    figure = _FIGURES.get(scenario)
    try:
        if figure is None:
            raise Unreadable(_NO_RESULT)
        written = facts[figure.detail_key if is_detail else figure.summary_label]
        validity, value = facts[validity_key], float(written)
    except (KeyError, ValueError):
        raise Unreadable(_NO_RESULT) from None
    time = usable(1e3 / value if scenario == "Offline" and value else value / 1e6, written)
    setting = figure.setting and facts.get("effective_" * is_detail + figure.setting)
    name = f"LoadGen {scenario}"
    errors = facts.get("num_errors", "0")
    return Readings(
        tool="LoadGen",
        metric="sample_time" if scenario == "Offline" else "query_latency",
        statistic=figure.statistic,
        readings=[
            Reading(
                name,
                UNNAMED,
                time if validity == "VALID" else f"LoadGen calls the test {validity}",
                variant=setting and f"{figure.setting} {setting}",
            )
        ],
        set_apart={name: f"{name}: {figure.meaning}. This is not an MLPerf result."},
        warnings={} if errors in ("0", "No") else {"errors": f"LoadGen logged {errors} error(s); see its detail log."},
        versions={"LoadGen": facts["loadgen_version"]} if "loadgen_version" in facts else {},
        started=facts.get("test_datetime"),
    )


def _summary_entries(text: str) -> list[tuple[str, str]]:
    end = _SUMMARY_END.search(text[-200:])
    if end is None:
        raise Unreadable(_NO_RESULT)
    pairs = (line.partition(":") for line in text.splitlines())
    return [*((" ".join(label.split()), value.strip()) for label, _, value in pairs), ("num_errors", end[1])]


def _detail_entries(text: str) -> list[tuple[str, str]]:
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        _, mark, written = line.partition(_ENTRY)
        try:
            if mark:
                entry = json.loads(written)
                entries.append((str(entry["key"]), str(entry["value"])))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Unreadable(f"line {number} is cut off or damaged; copy the log again from the original") from None
    return entries
