"""The figures that one workload can give, and the names of their rows."""

from typing import NamedTuple

# Of an LLM server: the time to a request's first token, the time for each later one, and the time to its last.
TTFT, TPOT, LATENCY = "ttft", "tpot", "request_latency"
# A rate, over all the requests together.
OUTPUT_TOKENS = "output_tokens"
TOKENS_A_SECOND = "tok/s"

_LABELS = {TTFT: "TTFT", TPOT: "TPOT", LATENCY: "Request latency", OUTPUT_TOKENS: "Output tokens"}


class Measure(NamedTuple):
    metric: str
    statistic: str = "mean"


OF_SERVING = (
    *(Measure(metric, statistic) for metric in (TTFT, TPOT, LATENCY) for statistic in ("mean", "p99")),
    Measure(OUTPUT_TOKENS),
)


def at_concurrency(server: str, concurrency: int | None) -> str:
    return server if concurrency is None else f"{server} at concurrency {concurrency}"


def figure_row(workload: str, label: str) -> str:
    """The name of one of a workload's several rows."""
    return f"{workload}: {label}"


def serving_label(measure: Measure, is_rate: bool) -> str:
    label = _LABELS.get(measure.metric, measure.metric.replace("_", " ").capitalize())
    return label if is_rate else f"{label}, {measure.statistic}"
