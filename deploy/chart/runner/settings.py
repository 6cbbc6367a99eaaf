"""Turns the chart's values into the harness's flags and its harness.toml."""

import json
from collections import defaultdict
from typing import Any

import tomli_w
import typer

from harness.cli.flags import options_from
from harness.cli.main import app
from harness.errors import UsageError
from harness.plan.catalogue import GROUPS
from harness.plan.options import Options

Values = dict[str, Any]

_TENSOR_FUSION = "tensor-fusion.ai/"
# These annotations become the product's settings, so that the report can name its limits.
_LIMITS = ("tflops-request", "tflops-limit", "vram-request", "vram-limit")
# Each scenario decides these, or one mode would be measured in another's column.
_SWITCHES = ("enabled", "inject-container", "is-local-gpu", "sidecar-worker", "isolation")


def read_values(text: str) -> Values:
    """A key that is given no value reads as empty, whether or not Helm has dropped it."""
    values: Values = json.loads(
        text, object_hook=lambda table: defaultdict(dict, {key: own for key, own in table.items() if own is not None})
    )
    return values


def models_of(values: Values, shard: int) -> list[str]:
    """Whole models are dealt out in turn, so all of a model's scenarios meet the same card."""
    items = (item.strip() for entry in values["models"] for item in entry.split(","))
    models = dict.fromkeys(model for item in items if item for model in GROUPS.get(item, [item]))
    return list(models)[shard :: len(values["nodes"])]


def compare_flags(values: Values, shard: int) -> list[str]:
    extra = {flag.partition("=")[0] for flag in values["extraArgs"]}
    if "--models" in extra:
        raise UsageError("extraArgs cannot hold --models, which are dealt out to the shards; list them in `models`")
    usual = {
        "--vgpu": values["vgpu"],
        "--scenarios": ",".join(values["scenarios"]),
        "--time-budget": values["timeBudget"],
    }
    return [
        *(f"{flag}={value}" for flag, value in usual.items() if flag not in extra),
        *values["extraArgs"],
        f"--models={','.join(models_of(values, shard))}",
        f"--client-host=k8s://{values['namespace']}",
    ]


def options_in(flags: list[str]) -> Options:
    """What is no option is left for `harness compare` to refuse."""
    verb = typer.main.get_group(app).commands["compare"]
    parsed = verb.make_context("compare", list(flags), ignore_unknown_options=True, resilient_parsing=True)
    return options_from(parsed.params)


def config_text(values: Values, shard: int, job: str, job_uid: str) -> str:
    resources = {kind: _texts(amounts) for kind, amounts in values["resources"].items()}
    # A card is for native's pod. A product's pod asks for it in the product's own way.
    card = {name: amounts.pop(name) for amounts in resources.values() for name in list(amounts) if "/" in name}
    pods = {
        "image": values["imageName"],
        "pull_policy": values["image"]["pullPolicy"],
        "pull_secrets": [secret["name"] for secret in values["imagePullSecrets"]],
        "node": values["nodes"][shard],
        "node_selector": _texts(values["nodeSelector"]),
        "tolerations": values["tolerations"],
        "resources": resources,
        "gpu": card,
        "owner_references": [{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job_uid}],
    }
    config = {"kubernetes": {key: value for key, value in pods.items() if value}}
    for kind, table in (("labels", values["podLabels"]), ("annotations", values["podAnnotations"])):
        for key, text in _texts(table).items():
            config = _merged(config, _placed(kind, key, text))
    config = _merged(config, {"kubernetes": values["kubernetes"], "products": values["products"]})
    # Helm's own toToml writes 50 as 50.0.
    return tomli_w.dumps(config)


def _placed(kind: str, key: str, text: str) -> Values:
    """Where a label or annotation belongs in harness.toml. TensorFusion's never reach native."""
    name = key.removeprefix(_TENSOR_FUSION)
    if name == key:
        return {"kubernetes": {kind: {key: text}}}
    if name in _LIMITS:
        return {"products": {"tensorfusion": {name.replace("-", "_"): text}}}
    return {} if name in _SWITCHES else {"kubernetes": {"products": {"tensorfusion": {kind: {key: text}}}}}


def _merged(first: Values, second: Values) -> Values:
    both = [key for key in first if isinstance(first[key], dict) and isinstance(second.get(key), dict)]
    return first | second | {key: _merged(first[key], second[key]) for key in both}


def _texts(table: Values) -> dict[str, str]:
    """YAML reads an unquoted `true` or `2` as no string, but labels and quantities are."""
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in table.items()}
