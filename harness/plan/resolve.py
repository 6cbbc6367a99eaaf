"""Turns options into a plan, and refuses bad ones before anything is measured."""

import difflib
import re
from typing import Protocol, get_args

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.config import parse_assignment, product_vars
from harness.plan.files import shipped_names, unknown
from harness.plan.model import NATIVE, DType, GradMode, Layer, Network, Plan, Scenario, Shaper, Size, Tenant, Workload
from harness.plan.network import choose_network, parse_server
from harness.plan.options import Options, split_list
from harness.plan.products import PRODUCTS, Product
from harness.plan.programs import USERS_SERVER, check_programs, command_workloads
from harness.plan.scenarios import Products, as_columns, named_scenario, swept_scenarios
from harness.plan.tenants import check_sharing, for_tenants, resolve_tenants, shares_of
from harness.plan.units import parse_fraction, parse_seconds
from harness.plan.workloads import Settings, distinct, resolve_workloads

DEFAULT_SCENARIOS = "native,same-az,cross-az"
# TorchBench's.
SEED = 1337
# Timed steps are known to agree with a bare loop's only to about this much, which no number of rounds averages out.
_LOOP_ACCURACY = 0.01


class Capabilities(Protocol):
    """What the measured machine can do. A problem is a cause and its fix."""

    # Of the pretrained models that have been checked, by workload.
    revisions: dict[str, str]

    def has_gpu(self) -> bool: ...

    def device_problem(self, device: str) -> str | None: ...

    def network_problem(self, network: Network) -> str | None: ...

    def install_problem(self, layer: Layer) -> str | None: ...

    def workload_problem(self, workload: Workload) -> str | None: ...


def resolve(options: Options, scenarios: tuple[Scenario, ...], machine: Capabilities) -> Plan:
    device = resolve_device(options.device, machine)
    on_gpu, ci_width = device != "cpu", parse_fraction(_given(options.ci_width, "2%"), "--ci-width")
    size: Size = _choice(options.size, get_args(Size), "--size") or ("full" if on_gpu else "small")
    settings = Settings(options, _choice(options.dtype, get_args(DType), "--dtype"), size, on_gpu)
    if options.tenants is None:
        tenants, workloads = tuple[Tenant, ...](), _workloads(settings)
    else:
        tenants, workloads = resolve_tenants(settings)
    check_programs(options, workloads, scenarios)
    usual_budget = ("3m" if tenants else "5m") if on_gpu else "40s"
    plan = Plan(
        scenarios=scenarios,
        workloads=workloads,
        tenants=tenants,
        device=device,
        size=size,
        grad_mode=_grad_mode(scenarios),
        ci_width=ci_width,
        least_half_width=0.0 if options.command else min(_LOOP_ACCURACY, ci_width / 2),
        time_budget_s=parse_seconds(_given(options.time_budget, usual_budget), "--time-budget", "5m"),
        timeout_s=parse_seconds(_given(options.timeout, "10m"), "--timeout", "10m"),
        max_loss=None if options.rtt is None else parse_fraction(_given(options.max_loss, "10%"), "--max-loss"),
        network=choose_network(
            scenarios,
            _choice(options.shaper, get_args(Shaper), "--shaper"),
            options.interface,
            None if options.server is None else parse_server(options.server),
            machine.network_problem,
            options.server_host is not None,
        ),
        seed=SEED,
    )
    if plan.timeout_s == 0:
        raise UsageError("--timeout of zero would end every cell at once; use a time such as '10m'")
    for layer in (scenario.layer for scenario in scenarios if scenario.layer):
        if problem := machine.install_problem(layer):
            raise UsageError(f"{layer.product} is not ready: {problem}")
    if on_gpu and (problem := machine.device_problem(device)):
        raise UsageError(f"cannot use {device}: {problem}")
    for workload in plan.workloads:
        if problem := machine.workload_problem(workload):
            raise UsageError(f"cannot run {workload.name}: {problem}")
    revised = (
        replace(each, identity={"revision": machine.revisions[each.name]}) if each.name in machine.revisions else each
        for each in plan.workloads
    )
    return replace(plan, workloads=tuple(revised))


def resolve_scenarios(options: Options) -> tuple[Scenario, ...]:
    check_sharing(options)
    is_sweep, is_shared = options.rtt is not None, options.tenants is not None
    names = split_list(_given(options.vgpu, "builtin"), "--vgpu")
    if len(names) > 1 and not is_sweep:
        raise UsageError("--vgpu takes one product; name the others in --scenarios, like lupine:cross-az")
    settings = product_vars(options.config, options.set or ())
    products = Products(
        names[0], settings, options.server is not None, options.runs_here, options.in_pods, shares_of(options)
    )
    # Over a real link, the delays of zones would come on top of its own.
    usual = NATIVE if is_sweep else "remote" if options.server_host else DEFAULT_SCENARIOS
    if is_shared and not options.server_host:
        usual = "local" if "local" in Product(names[0], settings).modes else "ngpu"
    items = split_list(_given(options.scenarios, usual), "--scenarios")
    swept = swept_scenarios(split_list(options.rtt, "--rtt"), names, products) if is_sweep else []
    native, *named = (named_scenario(item, products) for item in (NATIVE, *items))
    scenarios = as_columns([native, *swept, *named])
    layers = [scenario.layer for scenario in scenarios if scenario.layer]
    if products.server_runs and len({layer.product for layer in layers if layer.has_port}) > 1:
        raise UsageError("--server is one product's server; measure the other products in another run")
    known = {*shipped_names(PRODUCTS), Product(names[0], products.settings).name, *(each.product for each in layers)}
    for product, _, _ in map(parse_assignment, options.set or ()):
        if product not in known:
            raise unknown("product in --set", product, sorted(known))
    # The config may hold products of other runs, so only a near miss of one in this run is taken for a typo.
    for product in products.settings.keys() - known:
        if meant := difflib.get_close_matches(
            product, {layer.product for layer in layers} - products.settings.keys(), 1, 0.8
        ):
            raise UsageError(f"the config has [products.{product}] and nothing for {meant[0]}; correct that name")
    scenarios = tuple(_with_its_needs(scenario, options) for scenario in scenarios)
    return for_tenants(scenarios, options) if is_shared else scenarios


def _with_its_needs(scenario: Scenario, options: Options) -> Scenario:
    mode = scenario.mode
    burst_s = parse_seconds(mode.burst or ("2s" if mode.exclusive else "0s"), f"the burst of {scenario.name}", "2s")
    # An interface has one delay at a time, and two pods often cannot hold a card together.
    cannot_share = mode.exclusive or options.in_pods or bool(scenario.link and options.interface)
    # A command runs once a round, so other scenarios' idle servers could only be in its way.
    return replace(scenario, runs_alone=cannot_share or options.command is not None, warm_up_s=burst_s)


def _workloads(settings: Settings) -> tuple[Workload, ...]:
    options = settings.options
    is_tuned = settings.dtype or options.size
    if options.command is not None:
        if options.models or is_tuned or options.llm_server is not None:
            raise UsageError("--command chooses its own model; leave out --models, --llm-server, --dtype and --size")
        return tuple(command_workloads(options))
    if options.pattern is not None:
        raise UsageError("--pattern reads a command's output; add --command")
    if options.llm_server is not None and is_tuned and not options.models:
        raise UsageError("--llm-server chooses its own model; leave out --dtype and --size")
    names = split_list(options.models, "--models") + [USERS_SERVER] * (options.llm_server is not None)
    return distinct(resolve_workloads(names or ["suite"], settings))


def _given(value: str | None, default: str) -> str:
    return default if value is None else value


def _choice[T: str](value: str | None, choices: tuple[T, ...], flag: str) -> T | None:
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
