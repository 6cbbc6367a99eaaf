"""The plan: everything that a run will do, with no choice left open."""

from typing import Literal

from msgspec import Struct

NATIVE = "native"

ModeName = Literal["ngpu", "local", "remote"]
GradMode = Literal["inference_mode", "no_grad"]
Size = Literal["full", "small"]
DType = Literal["fp32", "fp16", "bf16"]
Shaper = Literal["netem", "tun", "relay"]


class Frozen(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Link(Frozen, frozen=True):
    rtt_s: float = 0.0
    jitter_s: float = 0.0
    bits_per_s: float | None = None
    packet_loss: float = 0.0


class Proof(Frozen, frozen=True):
    libraries: tuple[str, ...] = ()


class Mode(Frozen, frozen=True):
    """One table of a product file, with its placeholders unfilled."""

    server: tuple[str, ...] = ()
    server_env: dict[str, str] = {}
    env: dict[str, str] = {}
    prefix: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    device: str | None = None
    grad_modes: tuple[GradMode, ...] = ("inference_mode", "no_grad")
    exclusive: bool = False
    burst: str = "2s"
    binds_all: bool = False
    proof: Proof = Proof()

    @property
    def has_port(self) -> bool:
        return any("{bind_port}" in text for text in (*self.server, *self.server_env.values()))


class Layer(Frozen, frozen=True):
    """A product in one of its modes."""

    product: str
    description: str
    mode_name: ModeName
    mode: Mode
    vars: dict[str, str]
    burst_s: float
    # What must be mapped in the worker, and in no worker without this layer.
    libraries: tuple[str, ...]


class Scenario(Frozen, frozen=True):
    name: str
    label: str
    loss_label: str
    layer: Layer | None = None
    link: Link | None = None

    @property
    def mode(self) -> Mode:
        return self.layer.mode if self.layer else Mode()

    @property
    def uses_network(self) -> bool:
        return self.mode.has_port or self.mode.binds_all


class Workload(Frozen, frozen=True):
    name: str
    # None leaves the precision to a user's own function.
    dtype: DType | None
    file: str | None = None
    function: str | None = None
    file_digest: str | None = None
    metric: str = "step_time"
    statistic: Literal["mean"] = "mean"


class Plan(Frozen, frozen=True):
    scenarios: tuple[Scenario, ...]
    workloads: tuple[Workload, ...]
    device: str
    size: Size
    grad_mode: GradMode
    # None where no scenario has a server with a port.
    shaper: Shaper | None
    ci_width: float
    time_budget_s: float
    timeout_s: float
    seed: int
