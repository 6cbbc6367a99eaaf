"""The plan: everything that a run will do, with no choice left open."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness.plan.measures import Measure

NATIVE = "native"

ModeName = Literal["ngpu", "local", "remote"]
GradMode = Literal["inference_mode", "no_grad"]
Size = Literal["full", "small"]
DType = Literal["fp32", "fp16", "bf16"]
Shaper = Literal["netem", "tun", "relay"]
Statistic = Literal["mean", "p90", "p99"]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Amount = Annotated[float, Meta(ge=0, le=1e19)]


class Frozen(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Link(Frozen, frozen=True):
    rtt_s: Amount = 0.0
    jitter_s: Amount = 0.0
    bits_per_s: float | None = None
    packet_loss: float = 0.0


class Network(Frozen, frozen=True):
    shaper: Shaper
    # The user's own interface, in place of private namespaces.
    interface: str | None = None
    # A server that already runs, in place of the product's.
    server: tuple[str, int] | None = None


class Proof(Frozen, frozen=True):
    libraries: tuple[str, ...] = ()
    absent_libraries: tuple[str, ...] = ()
    never_prints: tuple[str, ...] = ()
    cuda_attributes: dict[int, int] = {}
    memory: str | None = None
    device_name: str | None = None
    waits_for_server: bool = False
    # Its author's word that there is nothing to see in the worker.
    only_a_setting: bool = False

    @property
    def asks_the_driver(self) -> bool:
        return bool(self.cuda_attributes or self.memory or self.device_name)


class PodMarks(Frozen, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    env: dict[str, str] = {}

    def with_tables(self, change: Callable[[dict[str, str]], dict[str, str]]) -> Self:
        return replace(self, labels=change(self.labels), annotations=change(self.annotations), env=change(self.env))


class Pod(PodMarks, frozen=True):
    """What switches a mode on in Kubernetes."""

    # Limits, in place of those that give a pod a whole card.
    resources: dict[str, str | int | float] = {}
    # The cluster puts the layer in, so the harness starts and sets nothing.
    injected: bool = False
    # Of a server whose address the product picks.
    port: Annotated[int, Meta(gt=0, lt=65536)] | None = None
    limits: str | None = None
    proof: Proof | None = None
    # For the run's other pods, which the product must leave alone.
    off: PodMarks = PodMarks()


class Mode(Frozen, frozen=True):
    """One table of a product file, with its placeholders unfilled."""

    server: tuple[str, ...] = ()
    server_env: dict[str, str] = {}
    ready: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    env: dict[str, str] = {}
    prefix: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    device: str | None = None
    grad_modes: tuple[GradMode, ...] = ("inference_mode", "no_grad")
    trains: bool = True
    exclusive: bool = False
    burst: str | None = None
    binds_all: bool = False
    # Its author's word that a worker may be forked from a process that has loaded its libraries.
    survives_fork: bool | None = None
    # The var that holds a tenant's share of the card, in percent.
    share_setting: str | None = None
    server_for_each_tenant: bool = False
    # What a tenant may allocate, where the driver does not give that as the device's memory.
    memory_limit: str | None = None
    proof: Proof = Proof()
    # A plan keeps it only on Kubernetes.
    pod: Pod | None = None

    @property
    def picks_its_address(self) -> bool:
        return self.pod is not None and self.pod.port is not None

    def without_server(self) -> "Mode":
        return replace(self, server=(), server_env={}, ready=(), stop=(), binds_all=False)


class Layer(Frozen, frozen=True):
    """A product in one of its modes."""

    product: str
    description: str
    mode_name: ModeName
    mode: Mode
    vars: dict[str, str]
    # The mode's, with vars filled in and with what follows from its other keys.
    proof: Proof
    # Its worker reaches a server over TCP.
    has_port: bool
    limits: str | None = None
    # Known to cost the same however long it runs, as only the built-in product is.
    is_steady: bool = False
    memory_limit_bytes: Count | None = None


class Scenario(Frozen, frozen=True):
    name: str
    label: str
    loss_label: str
    layer: Layer | None = None
    link: Link | None = None
    # One of a sweep's generated points.
    swept: bool = False
    # No other scenario's processes are up beside its own.
    runs_alone: bool = False
    # Its product file's hint: the least load before it is timed.
    warm_up_s: Amount = 0.0
    # Set in the copies of a scenario whose tenants each have a server of their own.
    tenant: Count | None = None

    @property
    def mode(self) -> Mode:
        return self.layer.mode if self.layer else Mode()

    @property
    def proof(self) -> Proof:
        return self.layer.proof if self.layer else Proof()

    @property
    def removable_rtt_s(self) -> float:
        """What untimed work can go without. TCP's window after losses depends on the delay that it has met."""
        return self.link.rtt_s if self.link and not self.link.packet_loss else 0.0

    @property
    def has_own_device(self) -> bool:
        """Its product adds a kind of device to torch."""
        return (self.mode.device or "{device}").partition(":")[0] not in ("cuda", "cpu", "{device}")

    @property
    def uses_network(self) -> bool:
        return self.layer is not None and (self.layer.has_port or self.mode.binds_all)


class UserFunction(Frozen, frozen=True, tag="function"):
    file: str
    function: str
    file_digest: str


class HubModel(Frozen, frozen=True, tag="hub"):
    name_or_folder: str
    batch: int
    # None is the default, or as much as the model takes.
    length: int | None


class Command(Frozen, frozen=True, tag="command"):
    line: str
    directory: str
    patterns: tuple[str, ...] = ()


class LlmServer(Frozen, frozen=True, tag="server"):
    """An OpenAI-compatible server, and the requests that it is sent."""

    name: str
    # None for the shipped one.
    line: str | None
    directory: str
    prompt_tokens: Count
    output_tokens: Count
    concurrency: Annotated[int, Meta(ge=1)] = 1


class Workload(Frozen, frozen=True):
    name: str
    # None leaves the precision to the user's own code.
    dtype: DType | None
    # None for one from the catalogue.
    source: UserFunction | HubModel | Command | LlmServer | None = None
    # The figure that its row shows.
    metric: str = "step_time"
    statistic: Statistic = "mean"
    trains: bool = False
    # A file in measure/methods. None leaves the choice between short and long turns to the steady-state check.
    method: str | None = None
    # A row with a caption has a table of its own, and no average takes it.
    caption: str | None = None
    # What its name leaves open, and two cells must share to be the same work.
    identity: dict[str, str] = {}
    # Where it gives several figures, each has a row.
    measures: tuple[Measure, ...] = ()

    @property
    def measure(self) -> Measure:
        return Measure(self.metric, self.statistic)

    @property
    def is_users(self) -> bool:
        """Its code is unknown, so it gets a process of its own."""
        return isinstance(self.source, UserFunction)

    @property
    def may_be_unsteady(self) -> bool:
        """Even natively, and so it gets a steady-state check."""
        return self.is_users or (isinstance(self.source, LlmServer) and self.source.line is not None)

    @property
    def runs_alone(self) -> bool:
        """A server may take most of the card, so only one scenario's is up at a time."""
        return isinstance(self.source, LlmServer)

    @property
    def concurrency(self) -> int:
        """How many of its steps are under way at once."""
        return self.source.concurrency if isinstance(self.source, LlmServer) else 1

    @property
    def repeats_one_step(self) -> bool:
        """Then any of its steps is the same work as any other."""
        return not (self.is_users or self.trains)


class Tenant(Frozen, frozen=True):
    workload: str
    share_pct: Annotated[int, Meta(ge=1, le=100)] | None = None
    # Its requests arrive at this part of its native rate. None takes one step after another.
    load: Annotated[float, Meta(gt=0, lt=1)] | None = None


class Plan(Frozen, frozen=True):
    scenarios: tuple[Scenario, ...]
    workloads: Annotated[tuple[Workload, ...], Meta(min_length=1)]
    device: str
    size: Size
    grad_mode: GradMode
    # None where no scenario has a server with a port.
    network: Network | None
    ci_width: Amount
    time_budget_s: Amount
    timeout_s: Amount
    seed: int
    # Of a sweep, as a fraction.
    max_loss: Amount | None = None
    # Format 1 weighed a round by its steps, and its runs keep the figures that they were published with.
    rounds_weigh_equally: bool = True
    # No interval is narrower, however well the rounds agree.
    least_half_width: Amount = 0.0
    # Only a run of `share` has them. They are numbered from 1.
    tenants: tuple[Tenant, ...] = ()

    def __post_init__(self) -> None:
        if not self.scenarios or self.scenarios[0].name != NATIVE:
            raise ValueError("the first scenario is not native")
        if not {each.workload for each in self.tenants} <= {each.name for each in self.workloads}:
            raise ValueError("a tenant's workload is not in the plan")

    @property
    def tenant_numbers(self) -> range:
        return range(1, len(self.tenants) + 1)

    @property
    def columns(self) -> list[Scenario]:
        """The scenarios that were asked for, without their copies."""
        return [each for each in self.scenarios if each.tenant in (None, 1)]

    def scenario_of(self, column: Scenario, tenant: int) -> Scenario:
        """The one that holds that tenant's processes."""
        return self.scenarios[self.scenarios.index(column) + tenant - 1] if column.tenant else column

    def workload_of(self, tenant: int) -> Workload:
        return next(each for each in self.workloads if each.name == self.tenants[tenant - 1].workload)

    def share_of(self, scenario: Scenario, tenant: int) -> int | None:
        return self.tenants[tenant - 1].share_pct if self.tenants and scenario.layer else None

    def timed_alone_as(self, column: Scenario, tenant: int) -> int:
        """Tenants that are alike are timed alone only once: as the first tenant, or else as the last of them."""

        def kind(number: int) -> object:
            return replace(self.tenants[number - 1], share_pct=self.share_of(column, number))

        alike = [number for number in self.tenant_numbers if kind(number) == kind(tenant)]
        return 1 if 1 in alike else alike[-1]
