"""The plan and options as they are saved: without the secrets that a product was given."""

import os
import shlex
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from harness.plan.model import Command, LlmServer, Plan
from harness.plan.options import Options
from harness.plan.redaction import is_placeholder, redact, secrets_in, secrets_in_command


def secrets_of(plan: Plan, assignments: tuple[str, ...] = ()) -> set[str]:
    modes = [scenario.mode for scenario in plan.scenarios]
    tables = [scenario.layer.vars for scenario in plan.scenarios if scenario.layer]
    tables += [table for mode in modes for table in (mode.env, mode.server_env)]
    tables += [table for mode in modes if mode.pod for table in (mode.pod.env, mode.pod.annotations)]
    tables.append(dict(assignment.split("=", 1) for assignment in assignments))
    lines = [shlex.join(words) for mode in modes for words in (mode.server, mode.prefix, mode.ready, mode.stop)]
    lines += [each.source.line or "" for each in plan.workloads if isinstance(each.source, Command | LlmServer)]
    found = secrets_in(os.environ, *tables).union(*map(secrets_in_command, lines))
    return {secret for secret in found if not is_placeholder(secret)}


def redact_options(options: Options, secrets: set[str]) -> Options:
    return cast(Options, _redacted(options, secrets, "set", "command", "llm_server"))


def redact_plan(plan: Plan, secrets: set[str]) -> Plan:
    scenarios = (replace(s, layer=s.layer and _redacted(s.layer, secrets, "vars", "mode")) for s in plan.scenarios)
    workloads = (
        _redacted(each, secrets, "source", "identity") if isinstance(each.source, Command | LlmServer) else each
        for each in plan.workloads
    )
    return replace(plan, scenarios=tuple(scenarios), workloads=tuple(workloads))


def _redacted(value: Any, secrets: set[str], *fields: str) -> Any:
    """Every text in it, or in those of its fields."""
    if isinstance(value, Struct):
        return replace(value, **{name: _redacted(getattr(value, name), secrets) for name in fields or asdict(value)})
    if isinstance(value, dict):
        return {key: _redacted(each, secrets) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(_redacted(each, secrets) for each in value)
    return redact(value, secrets) if isinstance(value, str) else value
