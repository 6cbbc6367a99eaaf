"""Turns options into a plan, and refuses bad ones before anything is measured."""

import re
from typing import Protocol, TypeVar, get_args

from harness.errors import UsageError
from harness.plan.catalogue import CATALOGUE, resolve_workloads
from harness.plan.config import parse_assignment, product_vars
from harness.plan.files import shipped_names, unknown
from harness.plan.model import DType, GradMode, Layer, Link, Plan, Scenario, Shaper, Size
from harness.plan.options import Options
from harness.plan.products import PRODUCTS, Product
from harness.plan.scenarios import resolve_scenarios
from harness.plan.units import parse_fraction, parse_seconds

DEFAULT_SCENARIOS = "native,same-az,cross-az"
# TorchBench's.
SEED = 1337
# netem holds a rate as 32 bits of bytes a second.
NETEM_MAX_BITS_PER_S = 8 * (2**32 - 1)

T = TypeVar("T", bound=str)


class Capabilities(Protocol):
    """What the measured machine can do. A problem is a cause and its fix."""

    def has_gpu(self) -> bool: ...

    def device_problem(self, device: str) -> str | None: ...

    def shaper_problem(self, shaper: Shaper) -> str | None: ...

    def install_problem(self, layer: Layer) -> str | None: ...


def resolve(options: Options, machine: Capabilities) -> Plan:
    scenarios = _scenarios(options)
    device = resolve_device(options.device, machine)
    on_gpu = device != "cpu"
    plan = Plan(
        scenarios=scenarios,
        workloads=resolve_workloads(
            _split(options.models, "--models") or list(CATALOGUE),
            _choice(options.dtype, get_args(DType), "--dtype"),
            on_gpu,
        ),
        device=device,
        size=_choice(options.size, get_args(Size), "--size") or ("full" if on_gpu else "small"),
        grad_mode=_grad_mode(scenarios),
        ci_width=parse_fraction(_given(options.ci_width, "2%"), "--ci-width"),
        time_budget_s=parse_seconds(_given(options.time_budget, "5m" if on_gpu else "90s"), "--time-budget", "5m"),
        timeout_s=parse_seconds(_given(options.timeout, "10m"), "--timeout", "10m"),
        shaper=_shaper(_choice(options.shaper, get_args(Shaper), "--shaper"), scenarios, machine),
        seed=SEED,
    )
    if plan.timeout_s == 0:
        raise UsageError("--timeout of zero would end every cell at once; use a time such as '10m'")
    for layer in (scenario.layer for scenario in scenarios if scenario.layer):
        if problem := machine.install_problem(layer):
            raise UsageError(f"{layer.product} is not installed: {problem}")
    if on_gpu and (problem := machine.device_problem(device)):
        raise UsageError(f"cannot use {device}: {problem}")
    return plan


def _scenarios(options: Options) -> tuple[Scenario, ...]:
    settings = product_vars(options.config, options.set or ())
    default_product = _given(options.vgpu, "builtin")
    items = _split(_given(options.scenarios, DEFAULT_SCENARIOS), "--scenarios")
    scenarios = resolve_scenarios(items, default_product, settings)
    known = {*shipped_names(PRODUCTS), Product(default_product, settings).name}
    known |= {scenario.layer.product for scenario in scenarios if scenario.layer}
    for product, _, _ in map(parse_assignment, options.set or ()):
        if product not in known:
            raise unknown("product in --set", product, sorted(known))
    return scenarios


def _given(value: str | None, default: str) -> str:
    return default if value is None else value


def _split(text: str | None, flag: str) -> list[str]:
    items = [item.strip() for item in (text or "").split(",") if item.strip()]
    if text is not None and not items:
        raise UsageError(f"{flag} is empty; give names separated by commas, or leave it out")
    return items


def _choice(value: str | None, choices: tuple[T, ...], flag: str) -> T | None:
    if value is None or value == "auto":
        return None
    for choice in choices:
        if choice == value:
            return choice
    raise unknown(flag, value, ("auto", *choices))


def resolve_device(asked: str | None, machine: Capabilities) -> str:
    if asked is None or asked == "auto":
        return "cuda:0" if machine.has_gpu() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", asked):
        raise unknown("--device", asked, ("auto", "cuda", "cuda:N", "cpu"))
    return "cuda:0" if asked == "cuda" else asked


def _grad_mode(scenarios: tuple[Scenario, ...]) -> GradMode:
    modes: tuple[GradMode, ...] = get_args(GradMode)
    for mode in modes:
        if all(mode in scenario.mode.grad_modes for scenario in scenarios):
            return mode
    raise UsageError("these products share no entry of `grad_modes`; measure them in separate runs")


def _shaper(asked: Shaper | None, scenarios: tuple[Scenario, ...], machine: Capabilities) -> Shaper | None:
    served = [scenario for scenario in scenarios if scenario.uses_network]
    if not served:
        return None
    problems = []
    shapers: tuple[Shaper, ...] = (asked,) if asked else get_args(Shaper)
    for shaper in shapers:
        refusals = filter(None, (_refusal(shaper, scenario) for scenario in served))
        problem = next(refusals, None) or machine.shaper_problem(shaper)
        if problem is None:
            return shaper
        problems.append(f"{shaper}: {problem}")
    raise UsageError(f"cannot shape the link. {'. '.join(problems)}")


def _refusal(shaper: Shaper, scenario: Scenario) -> str | None:
    link = scenario.link or Link()
    if shaper == "relay" and link.packet_loss:
        return f"it forwards a TCP stream and cannot lose the packets of {scenario.name}; use netem or tun"
    if shaper == "relay" and scenario.mode.binds_all:
        return f"the server of {scenario.name} listens everywhere and needs a private namespace; use netem or tun"
    if shaper == "netem" and (link.bits_per_s or 0) > NETEM_MAX_BITS_PER_S:
        return f"the rate of {scenario.name} is over 34gbit; lower it or leave it out"
    return None
