"""Turns the JSON of run format 1 into today's, as it is read. The files stay as they are."""

from typing import Any

from harness.plan.catalogue import CATALOGUE
from harness.plan.model import Plan, Workload
from harness.results.records import FORMAT_VERSION

Json = dict[str, Any]

_METHODS = {"query_latency": "loadgen", "wall_time": "command", "reported_time": "command"}


def upgrade_header(header: Json) -> Json:
    plan = header["plan"]
    in_pods, interface = plan.pop("in_pods", False), (plan["network"] or {}).get("interface")
    plan["rounds_weigh_equally"] = False
    for scenario in plan["scenarios"]:
        is_exclusive = bool((layer := scenario.get("layer")) and layer["mode"].get("exclusive"))
        burst_s = layer and layer.pop("burst_s")
        scenario["runs_alone"] = is_exclusive or in_pods or bool(interface and "link" in scenario)
        scenario["warm_up_s"] = burst_s if is_exclusive else 0
        if layer:
            layer["is_steady"] = layer["product"] == "builtin"
    for workload in plan["workloads"]:
        workload["method"], source = _METHODS.get(workload.get("metric")), workload.get("source", {})
        if workload["method"] == "loadgen":
            workload["caption"] = CATALOGUE[workload["name"]].loadgen_caption
        if "file_digest" in source:
            workload["identity"] = {"file": source["file_digest"][:12]}
        elif "line" in source:
            workload["identity"] = {"command": source["line"], "--pattern": source.get("pattern", "none")}
            source["patterns"] = [source.pop("pattern")] if "pattern" in source else []
    header["options"] |= {name: [text] for name in ("command", "pattern") if (text := header["options"].get(name))}
    return header | {"format_version": FORMAT_VERSION}


def upgrade_round(measured: Json, plan: Plan) -> Json:
    workloads, scenarios = ({each.name: each for each in own} for own in (plan.workloads, plan.scenarios))
    samples: list[Any] = measured.pop("visits", [])
    for sample in samples:
        workload: Any = workloads[sample["workload"]]
        scenario: Any = scenarios[sample["scenario"]]
        sample["method"] = workload.method or ("sustained" if scenario.mode.exclusive else "interleaved")
        sample["alone"] = scenario.runs_alone or sample.get("crowded", False)
        if workload.method == "command":
            sample["loaded"] = None
        elif (revision := sample.get("loaded", {}).get("details", {}).get("revision", "unknown")) != "unknown":
            sample["loaded"]["identity"] = {"revision": revision}
        for turn in sample.get("turns", []):
            turn["figures"] = _figures(turn, workload)
    startups = {name: {"1": startup} for name, startup in measured.get("startups", {}).items()}
    return measured | {"samples": samples, "startups": startups}


def _figures(turn: Json, workload: Workload) -> list[Json]:
    steps = {"values": turn["step_ns"], "name": workload.metric, "statistic": workload.statistic}
    if workload.metric == "reported_time":
        return [steps | {"name": "wall_time"}, steps | {"values": [turn["figure_ns"]]}]
    return [steps | {"stated": turn.get("figure_ns")}]
