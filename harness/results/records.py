"""The run format. Every change must leave saved runs readable: add fields with defaults, or migrate."""

from typing import Literal

from msgspec import Struct

from harness.plan.model import Plan, Shaper
from harness.plan.options import Options

FORMAT_VERSION = 1


class Record(Struct, omit_defaults=True):
    pass


class Card(Record):
    """A GPU, as the process that uses it sees it."""

    name: str
    uuid: str
    multiprocessors: int
    memory_bytes: int


class Machine(Record):
    cpu: str
    cores: int
    memory_bytes: int
    system: str
    versions: dict[str, str]
    has_gpu: bool
    card: Card | None = None


class Hosts(Record):
    """As the options name them. None is the controller's own machine."""

    client: str | None = None
    server: str | None = None
    # On Kubernetes.
    node: str | None = None
    # With a server host, which is then the run's machine.
    client_machine: Machine | None = None


class LinkFacts(Record):
    """A link as it was built. No shaper means plain loopback."""

    shaper: Shaper | None
    bits_per_s: float | None
    congestion_control: str


class RttProbe(Record):
    rtt_s: float
    undelayed_rtt_s: float
    samples: int
    # Since the link was built.
    dropped_packets: int = 0
    # Of the real link to a server host, without the harness's relays.
    own_rtt_s: float | None = None


class Startup(Record):
    worker_s: float
    server_s: float | None = None
    card: Card | None = None


class Fingerprint(Record):
    """One output tensor, reduced to a few numbers from which distances between tensors can be estimated."""

    shape: tuple[int, ...]
    dtype: str
    nans: int
    infinities: int
    norm: float
    sketch: tuple[float, ...]
    # Of the infinities, which include the huge constants that models mask with.
    negative_infinities: int = 0


Outputs = list[Fingerprint]


class Loaded(Record):
    load_s: float
    first_step_s: float
    # The quickest of the later untimed steps.
    step_s: float
    # One for each of the first steps.
    outputs: list[Outputs]
    # None for a command, which cannot be watched.
    given_device: str | None
    # Where the step's tensors were, and their floating-point types.
    devices: list[str]
    dtypes: list[str]
    compiled: bool = False
    details: dict[str, str] = {}


class Turn(Record):
    step_ns: list[int]
    untimed_steps: int = 0
    # The workload's own figure, where it is not the mean step: LoadGen's p90, or what a command printed.
    figure_ns: int | None = None
    # Files that the turn wrote, by name. The run folder holds them beside the logs, and not here.
    files: dict[str, str] = {}
    # Both count the untimed steps too.
    sent_bytes: int | None = None
    received_bytes: int | None = None
    # Read as the turn ends.
    sm_clock_mhz: int | None = None
    throttle_reasons: list[str] | None = None


class CausalTest(Record):
    """An untimed step while the server's answers were held back."""

    held_s: float
    step_s: float


class Telemetry(Record):
    """The card during an untimed turn. None is unknown."""

    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    throttle_reasons: list[str] | None = None
    temperature_c: int | None = None
    utilisation_pct: float | None = None
    memory_used_bytes: int | None = None
    energy_per_step_j: float | None = None
    # The mean of that turn, which is long enough for a limiter to show.
    sustained_step_ms: float | None = None


class IdleCard(Record):
    """The card while none of the run's processes is up. None is unknown."""

    processes: int | None = None
    memory_used_bytes: int | None = None
    utilisation_pct: float | None = None


class DriverView(Record):
    """What the CUDA driver's interface says in the worker, where a layer may be answering."""

    device_name: str
    memory_bytes: int
    attributes: dict[int, int | None]


class Evidence(Record):
    """The worker after its timed turns."""

    outputs: Outputs
    # Those of the run's product libraries that are mapped.
    libraries: list[str]
    preloads: list[str] = []
    driver: DriverView | None = None
    # Those of the product's forbidden messages that its processes printed.
    printed: list[str] = []
    details: dict[str, str] = {}


class Fault(Record):
    status: Literal["failed", "timeout", "unsupported", "bypassed"]
    cause: str
    out_of_memory: bool = False


class Visit(Record):
    """One cell in one round."""

    workload: str
    scenario: str
    fault: Fault | None = None
    loaded: Loaded | None = None
    # Native's outputs from a second load, which show how far they differ by themselves.
    repeated_outputs: list[Outputs] | None = None
    # Native's outputs after more and more steps, which show whether a step depends on those before it.
    later_outputs: list[Outputs] = []
    turns: list[Turn] = []
    causal_test: CausalTest | None = None
    telemetry: Telemetry | None = None
    evidence: Evidence | None = None
    # It did not fit on the card beside the other scenarios.
    crowded: bool = False


class Round(Record):
    number: int
    # Since the run began, less the time lost to faults and interruptions.
    elapsed_s: float = 0.0
    # The scenarios of each workload. An interruption leaves some of them without a visit.
    planned: dict[str, list[str]] = {}
    idle_card: IdleCard | None = None
    links: dict[str, LinkFacts] = {}
    probes: dict[str, RttProbe] = {}
    startups: dict[str, Startup] = {}
    visits: list[Visit] = []


class Header(Record):
    format_version: int
    started: str
    command: str
    options: Options
    plan: Plan
    machine: Machine
    # Set when the run ends, so that a lost file is noticed.
    finished_rounds: int | None = None
    hosts: Hosts | None = None


class Run(Struct):
    header: Header
    rounds: list[Round]
