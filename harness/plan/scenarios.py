"""Scenario files: a product mode and a link."""

from pathlib import Path

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.config import ProductVars
from harness.plan.files import SHIPPED, find_toml, read_toml
from harness.plan.model import NATIVE, Frozen, Link, ModeName, Scenario
from harness.plan.products import Product
from harness.plan.units import parse_bit_rate, parse_fraction, parse_seconds

MAX_RTT_S = 1.0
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


def resolve_scenarios(items: list[str], default_product: str, settings: ProductVars) -> tuple[Scenario, ...]:
    """Native first, then the rest in the order given."""
    scenarios: dict[str, Scenario] = {}
    for item in (NATIVE, *items):
        scenario = _resolve(item, default_product, settings)
        if scenarios.setdefault(scenario.name, scenario) != scenario:
            raise UsageError(f"two scenarios are named {scenario.name!r}; rename the file {item}")
    several_products = len({scenario.layer.product for scenario in scenarios.values() if scenario.layer}) > 1
    labelled = [_name_product(scenario) if several_products else scenario for scenario in scenarios.values()]
    labels = [scenario.label for scenario in labelled]
    for label in labels:
        if labels.count(label) > 1:
            raise UsageError(f"two scenarios have the label {label!r}; drop one, or change `label` in its file")
    return tuple(labelled)


def _resolve(item: str, default_product: str, settings: ProductVars) -> Scenario:
    product_name, _, scenario_name = ("", "", item) if Path(item).is_file() else item.rpartition(":")
    path = find_toml(scenario_name, SHIPPED, "scenario")
    file = read_toml(path, ScenarioFile)
    if file.link is not None and file.mode != "remote":
        raise UsageError(f'{path}: a [link] delays only a remote server; add mode = "remote" above it')
    if file.mode is None and path.parent != SHIPPED and file.label is None:
        raise UsageError(f'{path} describes no scenario; give it a mode, such as mode = "remote"')
    if file.mode is None and product_name:
        raise UsageError(f"{scenario_name} runs under no product; write it without '{product_name}:'")
    layer = Product(product_name or default_product, settings).layer(file.mode) if file.mode else None
    label = file.label or path.stem
    return Scenario(
        name=f"{layer.product}:{path.stem}" if layer and product_name else path.stem,
        label=label,
        loss_label=file.loss_label or label,
        layer=layer,
        link=_link(file.link or _LinkTable(), path) if file.mode == "remote" else None,
    )


def _name_product(scenario: Scenario) -> Scenario:
    if scenario.layer is None:
        return scenario
    product = scenario.layer.product
    return replace(scenario, label=f"{product} {scenario.label}", loss_label=f"{product} {scenario.loss_label}")


def _link(table: _LinkTable, path: Path) -> Link:
    link = Link(
        rtt_s=parse_seconds(table.rtt, f"{path}: rtt"),
        jitter_s=parse_seconds(table.jitter, f"{path}: jitter"),
        bits_per_s=None if table.rate is None else parse_bit_rate(table.rate, f"{path}: rate"),
        packet_loss=parse_fraction(table.packet_loss, f"{path}: packet_loss"),
    )
    if link.rtt_s > MAX_RTT_S:
        raise UsageError(f"{path}: rtt is over the limit; use {MAX_RTT_S:g}s or less")
    if link.jitter_s > link.rtt_s:
        raise UsageError(f"{path}: jitter is larger than rtt, and a delay cannot be negative; lower it")
    if link.bits_per_s is not None and link.bits_per_s < MIN_BITS_PER_S:
        raise UsageError(f"{path}: rate is under the limit; use 1mbit or more")
    if link.packet_loss > MAX_PACKET_LOSS:
        raise UsageError(f"{path}: packet_loss is over the limit; use {MAX_PACKET_LOSS:.0%} or less")
    return link
