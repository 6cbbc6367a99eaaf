"""What works on a machine, and how to mend what does not."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from harness import protocol
from harness.hosts.capabilities import AgentCapabilities
from harness.plan.config import ProductVars
from harness.plan.files import shipped_names
from harness.plan.model import Network, Shaper
from harness.plan.products import PRODUCTS, Product
from harness.plan.resolve import resolve_device
from harness.protocol import Agent, ask
from harness.results.records import Fault


class Finding(NamedTuple):
    subject: str
    works: bool
    detail: str
    # No run is possible without it.
    is_needed: bool = False


def diagnose(agent: Agent, asked_device: str | None, settings: ProductVars) -> Iterator[Finding]:
    capabilities = AgentCapabilities(agent)
    device = resolve_device(asked_device, capabilities)
    driver = capabilities.machine.versions.get("driver")
    yield Finding("driver", driver is not None, driver or "no NVIDIA driver answers; install one to measure a GPU")

    problem = capabilities.device_problem(device)
    name = capabilities.machine.card.name if capabilities.machine.card else capabilities.machine.cpu
    yield Finding(f"device {device}", not problem, problem or f"{name} added two vectors correctly", is_needed=True)

    nvml = ask(agent, protocol.CheckNvml())
    yield Finding("NVML", False, nvml.cause) if isinstance(nvml, Fault) else Finding("NVML", True, nvml)

    for shaper in get_args(Shaper):
        problem = capabilities.network_problem(Network(shaper))
        yield Finding(f"shaper {shaper}", not problem, problem or "carried a connection")

    for product in (Product(name, settings) for name in shipped_names(PRODUCTS)):
        problems = filter(
            None, (capabilities.install_problem(product.layer(mode), with_libraries=True) for mode in product.modes)
        )
        problem = next(problems, None)
        yield Finding(f"product {product.name}", not problem, problem or f"installed ({', '.join(product.modes)})")
