"""Scenario files: a product mode and a link."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.config import ProductVars
from harness.plan.files import SHIPPED, find_toml, read_toml
from harness.plan.model import Frozen, Layer, Link, ModeName, Scenario
from harness.plan.products import Product
from harness.plan.units import parse_bit_rate, parse_fraction, parse_seconds

MAX_RTT_S = 1.0
MAX_SWEEP_POINTS = 24
MAX_PACKET_LOSS = 0.2
MIN_BITS_PER_S = 1e6


class _LinkTable(Frozen, frozen=True):
    # Numbers are let through so that the error can ask for a unit.
    rtt: str | float = "0ms"
    jitter: str | float = "0ms"
    rate: str | float | None = None
    packet_loss: str | float = "0%"


class ScenarioFile(Frozen, frozen=True):
    label: str | None = None
    loss_label: str | None = None
    description: str = ""
    mode: ModeName | None = None
    link: _LinkTable | None = None


@dataclass(frozen=True)
class Products:
    """Where scenarios get their layers."""

    default: str
    settings: ProductVars
    server_runs: bool
    runs_here: bool
    in_pods: bool
    shares: tuple[int, ...] = ()

    def layer(self, name: str, mode: ModeName) -> Layer:
        product = Product(name or self.default, self.settings, self.runs_here)
        return product.layer(mode, self.server_runs, self.in_pods, self.shares)


def named_scenario(item: str, products: Products) -> Scenario:
    product_name, _, scenario_name = ("", "", item) if Path(item).is_file() else item.rpartition(":")
    path = find_toml(scenario_name, SHIPPED, "scenario")
    file = read_toml(path, ScenarioFile)
    if file.link is not None and file.mode != "remote":
        raise UsageError(f'{path}: a [link] delays only a remote server; add mode = "remote" above it')
    if file.mode is None and path.parent != SHIPPED:
        raise UsageError(f'{path} describes no scenario; give it a mode, such as mode = "remote"')
    if file.mode is None and product_name:
        raise UsageError(f"{scenario_name} runs under no product; write it without '{product_name}:'")
    layer = products.layer(product_name, file.mode) if file.mode else None
    # A server that already runs cannot be frozen for the causal test, so even `local` reaches it over a link.
    has_foreign_server = products.server_runs or (layer is not None and layer.mode.picks_its_address)
    has_link = file.mode == "remote" or (file.mode == "local" and has_foreign_server)
    label = file.label or path.stem
    return Scenario(
        name=f"{layer.product}:{path.stem}" if layer and product_name else path.stem,
        label=label,
        loss_label=file.loss_label or label,
        layer=layer,
        link=_link(file.link or _LinkTable(), str(path)) if has_link else None,
    )


def swept_scenarios(rtts: list[str], product_names: list[str], products: Products) -> list[Scenario]:
    links = {_link(_LinkTable(rtt="0ms" if rtt == "0" else rtt), "--rtt") for rtt in rtts}
    if not 2 <= len(links) <= MAX_SWEEP_POINTS:
        raise UsageError(f"--rtt takes 2 to {MAX_SWEEP_POINTS} different delays; give a list such as 0,0.6ms,2ms,10ms")
    return [
        Scenario(
            name=(f"{layer.product}:" if len(product_names) > 1 else "") + f"rtt-{link.rtt_s * 1e3:g}ms",
            label=(label := f"+{link.rtt_s * 1e3:g} ms"),
            loss_label=label,
            layer=layer,
            link=link,
            swept=True,
        )
        for layer in (products.layer(name, "remote") for name in product_names)
        for link in sorted(links, key=lambda link: link.rtt_s)
    ]


def as_columns(scenarios: list[Scenario]) -> tuple[Scenario, ...]:
    """Each once, under a label that no other has."""
    by_name: dict[str, Scenario] = {}
    for scenario in scenarios:
        if by_name.setdefault(scenario.name, scenario) != scenario:
            raise UsageError(f"two scenarios are named {scenario.name!r}; rename the file of one")
    several_products = len({scenario.layer.product for scenario in scenarios if scenario.layer}) > 1
    labelled = [_labelled(scenario, several_products) for scenario in by_name.values()]
    labels = [scenario.label for scenario in labelled]
    for label in labels:
        if labels.count(label) > 1:
            raise UsageError(f"two scenarios have the label {label!r}; drop one, or change `label` in its file")
    return tuple(labelled)


def _labelled(scenario: Scenario, name_product: bool) -> Scenario:
    if scenario.layer is None:
        return scenario
    product = f"{scenario.layer.product} " if name_product else ""
    limits = f" ({scenario.layer.limits})" if scenario.layer.limits else ""
    return replace(scenario, label=product + scenario.label + limits, loss_label=product + scenario.loss_label)


def _link(table: _LinkTable, where: str) -> Link:
    link = Link(
        rtt_s=parse_seconds(table.rtt, f"{where}: rtt"),
        jitter_s=parse_seconds(table.jitter, f"{where}: jitter"),
        bits_per_s=None if table.rate is None else parse_bit_rate(table.rate, f"{where}: rate"),
        packet_loss=parse_fraction(table.packet_loss, f"{where}: packet_loss"),
    )
    if link.rtt_s > MAX_RTT_S:
        raise UsageError(f"{where}: rtt is over the limit; use {MAX_RTT_S:g}s or less")
    if link.jitter_s > link.rtt_s:
        raise UsageError(f"{where}: jitter is larger than rtt, and a delay cannot be negative; lower it")
    if link.bits_per_s is not None and link.bits_per_s < MIN_BITS_PER_S:
        raise UsageError(f"{where}: rate is under the limit; use 1mbit or more")
    if link.packet_loss > MAX_PACKET_LOSS:
        raise UsageError(f"{where}: packet_loss is over the limit; use {MAX_PACKET_LOSS:.0%} or less")
    return link
