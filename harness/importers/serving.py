"""The JSON of LLM load generators: that of `vllm bench serve --save-result`, and AIPerf's export."""

import math
from collections import Counter
from typing import Annotated, Any, NamedTuple

import msgspec

from harness.importers.readings import UNNAMED, Measure, Reading, Readings, Unreadable, usable
from harness.plan import measures
from harness.plan.measures import LATENCY, OUTPUT_TOKENS, TOKENS_A_SECOND, TPOT, TTFT
from harness.plan.units import unit_named

_Count = Annotated[int, msgspec.Meta(ge=0)]
# vLLM's ITL is the time between chunks, which may hold several tokens. AIPerf's is a time a token.
_VLLM_NAMES = {TTFT: "ttft", TPOT: "tpot", LATENCY: "e2el"}
_AIPERF_NAMES = {
    TTFT: "time_to_first_token",
    TPOT: "inter_token_latency",
    LATENCY: "request_latency",
    OUTPUT_TOKENS: "output_token_throughput",
}
_AIPERF_STATISTICS = {"mean": "avg", "p99": "p99"}


class _Test(NamedTuple):
    model: str
    concurrency: int | None
    # Requests a second, where they were paced.
    request_rate: float | None
    # In milliseconds, or tokens a second.
    figures: dict[measures.Measure, float | None]
    failure: str | None
    # What else two tests must share.
    load: dict[str, object]
    # Means, in tokens.
    prompt_length: float | None
    answer_length: float | None


class _Vllm(msgspec.Struct):
    model_id: str
    num_prompts: int
    completed: _Count
    total_input_tokens: _Count
    # Older versions, and tests of embeddings, do not count them.
    failed: _Count = 0
    total_output_tokens: _Count | None = None
    max_concurrency: int | None = None
    request_rate: float = math.inf
    burstiness: float | None = None
    backend: str | None = None
    ramp_up_strategy: str | None = None
    ramp_up_start_rps: float | None = None
    ramp_up_end_rps: float | None = None


class _Statistics(msgspec.Struct):
    unit: str
    avg: float | None = None
    p99: float | None = None


class _Model(msgspec.Struct):
    name: str


class _Models(msgspec.Struct):
    items: list[_Model] = []


class _Endpoint(msgspec.Struct):
    model_names: list[str] = []
    type: str | None = None
    streaming: bool = False


class _Config(msgspec.Struct):
    """Early versions have `loadgen`, and the models in `endpoint`."""

    endpoint: _Endpoint
    models: _Models = msgspec.field(default_factory=_Models)
    phases: list[dict[str, Any]] = []
    loadgen: dict[str, Any] = {}


class _Errors(msgspec.Struct):
    count: _Count


class _Aiperf(msgspec.Struct):
    input_config: _Config
    was_cancelled: bool | None
    is_complete: bool | None = None
    incomplete_reason: str | None = None
    error_summary: list[_Errors] | None = None
    aiperf_version: str | None = None
    start_time: str | None = None


def is_vllm(document: dict[str, Any]) -> bool:
    return document.keys() >= {"completed", "request_throughput"}


def is_aiperf(document: dict[str, Any]) -> bool:
    return "input_config" in document


def read_vllm(documents: list[dict[str, Any]]) -> Readings:
    """--append-result puts several tests in one file."""
    return _readings("vllm bench serve", [_vllm_test(each) for each in documents])


def _vllm_test(document: dict[str, Any]) -> _Test:
    file = msgspec.convert(document, _Vllm, strict=False)
    keys = {
        each: f"{each.statistic}_{_VLLM_NAMES[each.metric]}_ms" if each.metric in _VLLM_NAMES else "output_throughput"
        for each in measures.OF_SERVING
    }
    sent = max(file.num_prompts, file.completed + file.failed)
    ramp = file.ramp_up_strategy and (file.ramp_up_strategy, file.ramp_up_start_rps, file.ramp_up_end_rps)
    return _Test(
        file.model_id,
        file.max_concurrency,
        file.request_rate if math.isfinite(file.request_rate) else None,
        {each: msgspec.convert(document[key], float | None) for each, key in keys.items() if key in document},
        _failure(sent - file.completed, sent),
        {"requests": sent, "backend": file.backend, "burstiness": file.burstiness, "ramp": ramp or "none"},
        file.total_input_tokens / max(file.completed, 1),
        file.total_output_tokens and file.total_output_tokens / max(file.completed, 1),
    )


def read_aiperf(document: dict[str, Any]) -> Readings:
    file = msgspec.convert(document, _Aiperf)
    config = file.input_config
    phases = [each for each in config.phases if "warmup" not in (each.get("kind"), each.get("name"))]
    if len(phases) > 1:
        raise Unreadable(f"its figures mix {len(phases)} phases of load; give the export of a test with one")
    phase = phases[0] if phases else config.loadgen

    def mean(key: str) -> float | None:
        return msgspec.convert(document[key], _Statistics).avg if document.get(key) else None

    failed = max(mean("error_request_count") or 0, sum(each.count for each in file.error_summary or []))
    sent = failed + (mean("request_count") or 0)
    if file.was_cancelled or file.is_complete is False:
        cause = "was cancelled" if file.was_cancelled else f"is incomplete ({file.incomplete_reason or 'no reason'})"
        failure: str | None = f"the benchmark {cause:.200}"
    else:
        failure = _failure(failed, sent)
    test = _Test(
        ", ".join([each.name for each in config.models.items] or config.endpoint.model_names) or "AIPerf",
        msgspec.convert(phase.get("concurrency"), int | None),
        msgspec.convert(phase.get("rate", phase.get("request_rate")), float | None),
        {
            each: _aiperf_figure(document, each)
            for each in measures.OF_SERVING
            if document.get(_AIPERF_NAMES[each.metric])
        },
        failure,
        {
            "endpoint": f"{config.endpoint.type or 'chat'}, {'' if config.endpoint.streaming else 'not '}streamed",
            "load": _described({key: phase[key] for key in phase.keys() - {"name", "kind"}}),
        },
        mean("input_sequence_length"),
        mean("output_sequence_length"),
    )
    found = _readings("AIPerf", [test])
    found.started, found.versions = file.start_time, {"AIPerf": file.aiperf_version} if file.aiperf_version else {}
    return found


def _aiperf_figure(document: dict[str, Any], measure: measures.Measure) -> float | None:
    key = _AIPERF_NAMES[measure.metric]
    statistics = msgspec.convert(document[key], _Statistics)
    unit = unit_named(statistics.unit)
    if unit is None or unit.rate != ("tokens/s" if measure.metric == OUTPUT_TOKENS else None):
        raise Unreadable(f"its {key} is in {statistics.unit!r:.60}, as AIPerf's never is; give the file unedited")
    value: float | None = getattr(statistics, _AIPERF_STATISTICS[measure.statistic])
    return value and value * unit.scale


def _described(settings: dict[str, object]) -> str:
    return ", ".join(f"{key} {value}" for key, value in sorted(settings.items())) or "the default"


def _failure(failed: float, sent: float) -> str | None:
    """Both tools leave failed requests out of their figures, and the others are quicker for the lighter load."""
    if not sent:
        return "no request was completed"
    return f"{failed:.0f} of {sent:.0f} requests failed or were not completed" if failed else None


def _readings(tool: str, tests: list[_Test]) -> Readings:
    found = Readings(tool, TTFT, None, [])
    for test in tests:
        if not (test.figures or test.failure):
            raise Unreadable(f"it holds no latency and no rate of output tokens; give the file as {tool} wrote it")
        served = test.model + (f", {test.request_rate:g} requests/s" if test.request_rate else "")
        caption = measures.at_concurrency(served, test.concurrency)
        # The lengths of a test that failed are those of a part of its requests.
        lengths = {"mean prompt length": test.prompt_length, "mean answer length": test.answer_length}
        identity = {key: str(value) for key, value in test.load.items() if value is not None}
        identity |= {
            key: f"{value:.0f} tokens" for key, value in lengths.items() if value is not None and not test.failure
        }
        for measure, value in (test.figures or dict.fromkeys(measures.OF_SERVING)).items():
            rate_unit = TOKENS_A_SECOND if measure.metric == OUTPUT_TOKENS else None
            name = measures.figure_row(caption, measures.serving_label(measure, is_rate=bool(rate_unit)))
            found.set_apart[name] = f"{caption}, by {tool}"
            found.readings.append(
                Reading(
                    name,
                    UNNAMED,
                    test.failure or ("the file gives no figure" if value is None else usable(value, value, rate_unit)),
                    measure=Measure(*measure),
                    rate_unit=rate_unit,
                    figure_of=served,
                    concurrency=test.concurrency,
                    identity=identity,
                )
            )
    for name, count in Counter(each.workload for each in found.readings).most_common(1):
        if count > 1:
            raise Unreadable(f"it holds {count} tests of {found.set_apart[name]}; keep one line for each load")
    return found
