"""The plan and options as they are saved: without the secrets that a product was given."""

import os
import re

from msgspec.structs import replace

from harness.plan.model import Command, Layer, Plan, Workload
from harness.plan.options import Options
from harness.redaction import redact, secrets_in


def secrets_of(plan: Plan, options: Options) -> set[str]:
    layers = [scenario.layer for scenario in plan.scenarios if scenario.layer]
    tables = [table for layer in layers for table in (layer.vars, layer.mode.env, layer.mode.server_env)]
    assigned = dict(assignment.split("=", 1) for assignment in options.set or ())
    # Assignments in a command, such as HF_TOKEN=... or --api-key=...
    assigned |= dict(re.findall(r"([\w-]+)=['\"]?([^\s'\"]+)", options.command or ""))
    # A lone placeholder only says where a secret will go.
    return {secret for secret in secrets_in(os.environ, assigned, *tables) if not secret.startswith("{")}


def redact_options(options: Options, secrets: set[str]) -> Options:
    return replace(
        options,
        set=options.set and tuple(redact(assignment, secrets) for assignment in options.set),
        command=options.command and redact(options.command, secrets),
    )


def redact_plan(plan: Plan, secrets: set[str]) -> Plan:
    scenarios = (replace(each, layer=each.layer and _redact_layer(each.layer, secrets)) for each in plan.scenarios)
    workloads = (_redact_workload(workload, secrets) for workload in plan.workloads)
    return replace(plan, scenarios=tuple(scenarios), workloads=tuple(workloads))


def _redact_workload(workload: Workload, secrets: set[str]) -> Workload:
    if not isinstance(workload.source, Command):
        return workload
    return replace(workload, source=replace(workload.source, line=redact(workload.source.line, secrets)))


def _redact_layer(layer: Layer, secrets: set[str]) -> Layer:
    def table(values: dict[str, str]) -> dict[str, str]:
        return {name: redact(value, secrets) for name, value in values.items()}

    def words(command: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(redact(word, secrets) for word in command)

    mode = layer.mode
    return replace(
        layer,
        vars=table(layer.vars),
        mode=replace(
            mode,
            env=table(mode.env),
            server_env=table(mode.server_env),
            server=words(mode.server),
            ready=words(mode.ready),
            stop=words(mode.stop),
            prefix=words(mode.prefix),
        ),
    )
