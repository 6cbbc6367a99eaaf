"""Resolves `--tenants`, `--shares` and `--load`, which make a run one of tenants that share a card."""

import re

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.catalogue import GROUPS
from harness.plan.config import parse_assignment
from harness.plan.model import LlmServer, Scenario, Tenant, Workload
from harness.plan.options import Options, split_list
from harness.plan.units import parse_fraction
from harness.plan.workloads import Settings, distinct, resolve_workloads

MIN_TENANTS, MAX_TENANTS = 2, 8
# Nearer to its full rate, a queue takes too long to reach its usual length.
MIN_LOAD, MAX_LOAD = 0.01, 0.9


def check_sharing(options: Options) -> None:
    if options.tenants is None:
        if options.shares is not None or options.load is not None:
            raise UsageError("--shares and --load are for tenants that share a card; add --tenants")
        return
    if options.in_pods:
        raise UsageError("share cannot run on Kubernetes yet; run it on the node, with --client-host ssh://NODE")
    for name in ("models", "command", "pattern", "rtt", "max_loss"):
        if getattr(options, name) is not None:
            raise UsageError(f"--{name.replace('_', '-')} does not apply to share; name the workloads in --tenants")
    if not MIN_TENANTS <= (count := len(_names(options))) <= MAX_TENANTS:
        raise UsageError(
            f"--tenants takes {MIN_TENANTS} to {MAX_TENANTS} workloads, not {count}; a name may be repeated, as in "
            "hf_Bert,hf_Bert"
        )
    _load(options)


def shares_of(options: Options) -> tuple[int, ...]:
    items, count = split_list(options.shares, "--shares"), len(_names(options))
    if options.shares is not None and len(items) != count:
        raise UsageError(f"--shares has {len(items)} for {count} tenants; give one for each, as in 70,30")
    for item in (item for item in items if not re.fullmatch(r"(100|[1-9][0-9]?) ?%?", item)):
        raise UsageError(f"a share is a whole percentage from 1 to 100, not {item!r}; write them like 70,30")
    return tuple(int(item.rstrip(" %")) for item in items)


def resolve_tenants(settings: Settings) -> tuple[tuple[Tenant, ...], tuple[Workload, ...]]:
    """Also gives their workloads, each once."""
    options = settings.options
    workloads, shares = resolve_workloads(_names(options), settings), shares_of(options)
    first, *others = (Tenant(each.name, shares[index] if shares else None) for index, each in enumerate(workloads))
    if options.load is not None and isinstance(workloads[0].source, LlmServer):
        raise UsageError("--load is for a first tenant that is a model; a server's load is its --concurrency")
    # A tenant runs its steps in a plain loop, and so does not take them from LoadGen.
    plain = (
        replace(each, metric="step_time", statistic="mean", method=None, caption=None) if each.caption else each
        for each in distinct(workloads)
    )
    return (replace(first, load=_load(options)), *others), tuple(plain)


def for_tenants(scenarios: tuple[Scenario, ...], options: Options) -> tuple[Scenario, ...]:
    """A scenario whose tenants cannot share a server gets a copy, with its own link and server, for each of them."""
    layers = [each.layer for each in scenarios if each.layer]
    if options.shares is not None:
        if not layers:
            raise UsageError("native has no shares; add a product that has, as in --scenarios mps:local")
        shared_out = {(layer.product, layer.mode.share_setting) for layer in layers}
        for product, name, _ in map(parse_assignment, options.set or ()):
            if (product, name) in shared_out:
                raise UsageError(f"--shares sets {product}.{name} for each tenant; leave out that --set")
    copies: list[Scenario] = []
    for scenario in scenarios:
        if not (scenario.mode.server and scenario.mode.server_for_each_tenant):
            copies.append(scenario)
        elif options.interface:
            raise UsageError(f"{scenario.name} has a server for each tenant, and --interface delays only one port")
        else:
            copies += [
                replace(scenario, name=scenario.name + f"#{number}" * (number > 1), tenant=number)
                for number in range(1, len(_names(options)) + 1)
            ]
    return tuple(copies)


def _names(options: Options) -> list[str]:
    return [name for item in split_list(options.tenants, "--tenants") for name in GROUPS.get(item, [item])]


def _load(options: Options) -> float | None:
    load = None if options.load is None else round(parse_fraction(options.load, "--load"), 9)
    if load is not None and not MIN_LOAD <= load <= MAX_LOAD:
        raise UsageError(f"--load takes {MIN_LOAD:.0%} to {MAX_LOAD:.0%}; leave it out for a tenant that never rests")
    return load
