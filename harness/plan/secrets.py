"""The plan and options as they are saved: without the secrets that a product was given."""

import os
import re
import shlex

from msgspec.structs import replace

from harness.plan.model import Command, Layer, Plan, Workload
from harness.plan.options import Options
from harness.redaction import redact, secrets_in, secrets_in_command


def secrets_of(plan: Plan, assignments: tuple[str, ...] = ()) -> set[str]:
    modes = [scenario.mode for scenario in plan.scenarios]
    tables = [scenario.layer.vars for scenario in plan.scenarios if scenario.layer]
    tables += [table for mode in modes for table in (mode.env, mode.server_env)]
    tables += [table for mode in modes if mode.pod for table in (mode.pod.env, mode.pod.annotations)]
    tables.append(dict(assignment.split("=", 1) for assignment in assignments))
    lines = [shlex.join(words) for mode in modes for words in (mode.server, mode.prefix, mode.ready, mode.stop)]
    lines += [workload.source.line for workload in plan.workloads if isinstance(workload.source, Command)]
    found = secrets_in(os.environ, *tables).union(*map(secrets_in_command, lines))
    # A lone placeholder or variable only says where a secret will go.
    return {secret for secret in found if not re.fullmatch(r"\$?\{\w+\}|\$\w+", secret)}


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
            pod=mode.pod and mode.pod.with_tables(table),
        ),
    )
