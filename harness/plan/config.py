"""Where users say how products are installed and hosts are used: `harness.toml` and `--set`."""

from pathlib import Path

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.files import read_toml, user_path
from harness.plan.hosts import KubernetesSettings, SshSettings
from harness.plan.model import Frozen

DEFAULT_CONFIG = Path("harness.toml")

ProductVars = dict[str, dict[str, str]]


class Config(Frozen, frozen=True):
    products: dict[str, dict[str, str | int | float]] = {}
    ssh: dict[str, SshSettings] = {}
    kubernetes: KubernetesSettings = KubernetesSettings()


def read_config(config: str | None) -> Config:
    path = user_path(config) if config else DEFAULT_CONFIG
    try:
        settings = read_toml(path, Config) if config or path.exists() else Config()
    except UsageError as error:
        if "at `$.ssh[...]`" in str(error):
            raise UsageError(f'{error}, and head a host\'s table like [ssh."gpu1.example.com"]') from error
        raise
    return replace(settings, ssh={host.removeprefix("ssh://"): table for host, table in settings.ssh.items()})


def product_vars(config: str | None, assignments: tuple[str, ...]) -> ProductVars:
    products = read_config(config).products
    settings = {product: {name: str(value) for name, value in table.items()} for product, table in products.items()}
    for assignment in assignments:
        product, name, value = parse_assignment(assignment)
        settings.setdefault(product, {})[name] = value
    return settings


def parse_assignment(assignment: str) -> tuple[str, str, str]:
    key, equals, value = assignment.partition("=")
    product, _, name = key.rpartition(".")
    if not (equals and product and name):
        raise UsageError(f"--set {key!r} is not PRODUCT.NAME=VALUE; write it like hami.home=/opt/hami")
    return product, name, value
