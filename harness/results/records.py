"""The run format. Every change must leave saved runs readable: add fields with defaults, or migrate."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from harness.plan.model import Amount, Count, Plan, Shaper, Statistic
from harness.plan.options import Options

FORMAT_VERSION = 2
STEP_TIME = "step_time"
# Of a tenant at part load: the requests served in a second.
REQUESTS = "requests"

# No sum or ratio of these overflows.
Value = Annotated[int, Meta(ge=1, le=2**63 - 1)] | Annotated[float, Meta(ge=1e-9, le=1e19)]
Number = Annotated[int, Meta(ge=1)]


class Record(Struct, omit_defaults=True):
    pass


class WorkerId(NamedTuple):
    """A scenario has one link and one server, and a worker for each tenant."""

    scenario: str
    tenant: int = 1


class Card(Record):
    """A GPU, as the process that uses it sees it."""

    name: str
    uuid: str
    multiprocessors: Count
    memory_bytes: Count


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
    bits_per_s: Value | None


class RttProbe(Record):
    rtt_s: Value
    undelayed_rtt_s: Value
    samples: Number
    # Since the link was built.
    dropped_packets: Count = 0
    # Of the real link to a server host, without the harness's relays.
    own_rtt_s: Value | None = None


class Startup(Record):
    worker_s: Amount
    server_s: Amount | None = None
    card: Card | None = None
    # The whole cores that the run may use on the worker's host.
    cores: Count | None = None


class Fingerprint(Record):
    """One output, reduced to a few numbers from which distances between tensors can be estimated."""

    shape: tuple[int, ...]
    dtype: str
    nans: Count
    infinities: Count
    norm: Annotated[float, Meta(ge=0)]
    sketch: Annotated[tuple[float, ...], Meta(min_length=17, max_length=17)]
    # Of the infinities, which include the huge constants that models mask with.
    negative_infinities: Count = 0
    # Of a plain value such as a string, which is equal or not. The value itself may be private.
    digest: str | None = None


Outputs = list[Fingerprint]
# One for each of a workload's first steps.
FirstOutputs = Annotated[list[Outputs], Meta(min_length=3, max_length=3)]


class Reply(NamedTuple):
    """An LLM server's answer. The text may be private, so only digests are kept: of its first words, and of it all."""

    # Names the prompt.
    request: str
    prompt_tokens: Count
    output_tokens: Count
    opening: str
    text: str


class Loaded(Record):
    load_s: Amount
    first_step_s: Amount
    # The quickest of the later untimed steps.
    step_s: Value
    outputs: FirstOutputs
    given_device: str
    # Where the step's tensors were, and their floating-point types.
    devices: list[str]
    dtypes: list[str]
    compiled: bool = False
    # The parts of the workload's identity that only its worker can see.
    identity: dict[str, str] = {}
    # The link's delay was off, so the load and the first step took less than in this scenario.
    undelayed: bool = False
    # A server has these in place of outputs.
    replies: list[Reply] = []


class Figure(Record):
    """A named series of values. The defaults describe the times of steps."""

    values: Annotated[list[Value], Meta(min_length=1)]
    # Unix time on the worker's host. Format 1 did not record it.
    started_s: Amount | None = None
    name: str = STEP_TIME
    unit: Literal["ns", "per_s"] = "ns"
    statistic: Statistic = "mean"
    more_is_better: bool = False
    # The statistic as the program that drove the steps gave it.
    stated: Value | None = None
    # Of a rate, such as "tok/s".
    rate_unit: str | None = None


class Turn(Record):
    """One stretch of timed steps. A whole command is one step."""

    # The first holds the times of the steps.
    figures: Annotated[list[Figure], Meta(min_length=1)]
    untimed_steps: Count = 0
    # Files that the turn wrote, by name. The run folder holds them beside the logs, and not here.
    files: dict[str, str] = {}
    # Both count the untimed steps too.
    sent_bytes: Count | None = None
    received_bytes: Count | None = None
    # Read as the turn ends.
    throttle_reasons: list[str] | None = None
    # For how long the machine, or one of the scenario's processes, was seen to be stopped.
    paused_s: Amount = 0.0
    # Of a server's turn: its answers, and the part of the time in which the process that read them was computing.
    replies: list[Reply] = []
    sender_busy: Amount = 0.0

    @property
    def step_ns(self) -> list[float]:
        return self.figures[0].values

    @property
    def mean_step_s(self) -> float:
        return sum(self.step_ns) / len(self.step_ns) / 1e9


class CausalTest(Record):
    """An untimed step while the server's answers were held back."""

    held_s: Value
    step_s: Value


class Telemetry(Record):
    """The card during an untimed turn. None is unknown."""

    sm_clock_mhz: Count | None = None
    max_sm_clock_mhz: Count | None = None
    memory_clock_mhz: Count | None = None
    throttle_reasons: list[str] | None = None
    temperature_c: Count | None = None
    utilisation_pct: Amount | None = None
    memory_used_bytes: Count | None = None
    energy_per_step_j: float | None = None
    # The mean of that turn, which is long enough for a limiter to show.
    sustained_step_ms: Value | None = None


class IdleCard(Record):
    """The card while none of the run's processes is up. None is unknown."""

    processes: Count | None = None
    memory_used_bytes: Count | None = None
    utilisation_pct: Amount | None = None


class DriverView(Record):
    """What the CUDA driver's interface says in the worker, where a layer may be answering."""

    device_name: str
    memory_bytes: Count
    attributes: dict[int, int | None]


class ProgramView(Record):
    """What was seen of a program that the worker has started."""

    # A Python process imported the product's modules, and gave them a tensor of the product's own device.
    imported: bool
    computed: bool
    # The rest is known only of a server.
    holds_gpu: bool | None = None
    # The libraries that some of its processes which compute have mapped, and others have not.
    lacking: list[str] = []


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
    # The steps that came before these outputs, since the load. Format 1 did not count them.
    after_steps: Count | None = None
    program: ProgramView | None = None


class Settling(Record):
    """What a cell's step time did under sustained load."""

    # "drifts" is native's: the work itself changes from step to step.
    outcome: Literal["settled", "drifts", "unsettled"]
    # Until it had settled.
    steps: Count
    seconds: Amount
    # It was quicker at first, as under a limiter.
    slowed: bool
    # The rest is of the settled steps: their mean, and how many in a row have a mean near that.
    step_s: Value
    block_steps: Number
    is_uneven: bool
    # The CPU that its processes went on using afterwards.
    idle_cores: Amount = 0.0


class HostLoad(Record):
    """While a sample was timed."""

    cores: Number
    # Used by processes that are not the run's, or taken by the hypervisor.
    others_cores: Amount


class Wait(Record):
    """A place where a step waits for its device."""

    file: str
    line: Number
    operation: str
    waits_per_step: Amount
    bytes_per_step: Amount


class Fault(Record):
    status: Literal["failed", "timeout", "unsupported", "bypassed"]
    cause: str
    out_of_memory: bool = False


class CellSample(Record):
    """What one worker measured of one workload in one round."""

    workload: str
    scenario: str
    method: str
    tenant: Number = 1
    # No other scenario's processes were up.
    alone: bool = False
    fault: Fault | None = None
    # None where the method loads no model.
    loaded: Loaded | None = None
    # Native's outputs from a second load, which show how far they differ by themselves.
    repeated_outputs: FirstOutputs | None = None
    # Native's outputs after more steps of that load: as many as before `evidence`, or in format 1 various numbers.
    later_outputs: list[Outputs] = []
    turns: list[Turn] = []
    causal_test: CausalTest | None = None
    telemetry: Telemetry | None = None
    evidence: Evidence | None = None
    host_load: HostLoad | None = None
    # Only a steady-state check has this, and a tenant's sample that served as one.
    settling: Settling | None = None
    # None where no step was traced.
    waits: list[Wait] | None = None
    # It did not fit on the card beside the other scenarios.
    crowded: bool = False
    # Of a tenant: all the others were running too, and its requests arrived at this rate.
    beside_others: bool = False
    arrivals_per_s: Value | None = None

    @property
    def step_ns(self) -> list[float]:
        return [duration for turn in self.turns for duration in turn.step_ns]

    def figures(self, name: str) -> list[Figure]:
        return [figure for turn in self.turns for figure in turn.figures if figure.name == name]


class QuotaTest(Record):
    """The last tenant allocates more than its memory limit, while the first goes on with its steps."""

    limit_bytes: Count
    got_bytes: Count
    # "no room" is a card with too little free memory to go past the limit.
    ending: Literal["clean error", "unclean error", "no error", "no room", "not run"]
    cause: str | None = None
    # Why the neighbour did not go on as before.
    harm: str | None = None


class Round(Record):
    number: Number
    # Since the run began, less the time lost to faults and interruptions.
    elapsed_s: Amount = 0.0
    # The scenarios of each workload. An interruption leaves some of them without a sample.
    planned: dict[str, list[str]] = {}
    idle_card: IdleCard | None = None
    links: dict[str, LinkFacts] = {}
    # Before the workers started, and after they had gone.
    probes: dict[str, RttProbe] = {}
    closing_probes: dict[str, RttProbe] = {}
    # By scenario and tenant.
    startups: dict[str, dict[int, Startup]] = {}
    # Steady-state checks, which come first and give no figure.
    checks: list[CellSample] = []
    samples: list[CellSample] = []
    # By scenario.
    quota_tests: dict[str, QuotaTest] = {}


class Header(Record):
    format_version: Number
    started: str
    command: str
    options: Options
    plan: Plan
    machine: Machine
    # Set when the run ends, so that a lost file is noticed.
    finished_rounds: Count | None = None
    hosts: Hosts | None = None


class Run(Struct):
    header: Header
    rounds: list[Round]
