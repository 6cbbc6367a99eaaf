"""What works on a machine, and how to mend what does not."""

from collections.abc import Generator
from typing import NamedTuple, get_args

from harness.hosts.placement import open_hosts
from harness.plan.config import product_vars
from harness.plan.files import shipped_names
from harness.plan.model import Network, Shaper
from harness.plan.options import Options
from harness.plan.products import PRODUCTS, Product
from harness.plan.resolve import resolve_device, resolve_scenarios
from harness.results.records import Fault
from harness.rpc import requests as rpc
from harness.rpc.requests import ask


class Finding(NamedTuple):
    subject: str
    works: bool
    detail: str
    # No run is possible without it.
    is_needed: bool = False


def diagnose(options: Options) -> Generator[Finding, None, None]:
    settings = product_vars(options.config, options.set or ())
    products = [Product(name, settings, options.runs_here) for name in shipped_names(PRODUCTS)]
    with open_hosts(options, resolve_scenarios(options)) as (agent, capabilities, _):
        device = resolve_device(options.device, capabilities)
        driver = capabilities.machine.versions.get("driver")
        yield Finding("driver", driver is not None, driver or "no NVIDIA driver answers; install one to measure a GPU")

        problem = capabilities.device_problem(device)
        name = capabilities.machine.card.name if capabilities.machine.card else capabilities.machine.cpu
        yield Finding(f"device {device}", not problem, problem or f"{name} added two vectors correctly", is_needed=True)

        nvml = ask(agent, rpc.CheckNvml())
        yield Finding("NVML", False, nvml.cause) if isinstance(nvml, Fault) else Finding("NVML", True, nvml)

        for shaper in get_args(Shaper):
            problem = capabilities.network_problem(Network(shaper))
            yield Finding(f"shaper {shaper}", not problem, problem or "carried a connection")

        for product in products:
            if options.in_pods and any(mode.pod and mode.pod.injected for mode in product.modes.values()):
                yield Finding(
                    f"product {product.name}", False, "the cluster injects it, so only a run's proofs can tell"
                )
                continue
            problems = filter(
                None, (capabilities.install_problem(product.layer(mode), with_libraries=True) for mode in product.modes)
            )
            problem = next(problems, None)
            yield Finding(f"product {product.name}", not problem, problem or f"installed ({', '.join(product.modes)})")
