"""What a controller may ask of an agent, and an agent of a worker. Messages carry values, never shared paths."""

from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from harness.errors import HarnessError
from harness.plan.model import GradMode, Layer, Link, Network, Plan, Size, Workload
from harness.plan.user_files import UserFiles
from harness.results import records
from harness.results.records import Fault, WorkerId


class Request[T](msgspec.Struct, tag=True):
    """A question whose answer is a T, or a fault."""


class Response(msgspec.Struct):
    answer: Any = None
    fault: Fault | None = None


def answer_to[T](request: Request[T], response: Response) -> T | Fault:
    if response.fault:
        return response.fault
    (answer_type,) = type(request).__orig_bases__[0].__args__  # type: ignore[attr-defined]
    answer: T = msgspec.convert(response.answer, answer_type)
    return answer


class Agent(Protocol):
    def ask_all[T](self, requests: Sequence[Request[T]], in_order: bool = False) -> list[T | Fault]:
        """The agent works on them at the same time. In order, the answers end with the first fault."""


def ask[T](agent: Agent, request: Request[T]) -> T | Fault:
    return agent.ask_all([request])[0]


def require[T](agent: Agent, request: Request[T]) -> T:
    return require_all(agent, [request])[0]


def require_all[T](agent: Agent, requests: Sequence[Request[T]]) -> list[T]:
    """For requests without which no cell can be measured."""
    answers: list[T] = []
    for request, answer in zip(requests, agent.ask_all(requests) if requests else [], strict=True):
        if isinstance(answer, Fault):
            raise HarnessError(f"the agent failed at {type(request).__name__}: {answer.cause}")
        answers.append(answer)
    return answers


# About the machine.


class Survey(Request[records.Machine]):
    pass


class CheckDevice(Request[records.Card | None]):
    """Add two vectors on the device and read the sum back."""

    device: str


class CheckNvml(Request[str]):
    pass


class CheckNetwork(Request[None]):
    network: Network
    # Try a private namespace instead of a link.
    private: bool = False


class CheckWorkload(Request[str | None]):
    """Also fetches its weights, while the network is still in reach, and answers with their revision."""

    workload: Workload


class CheckInstall(Request[None]):
    layer: Layer
    # Also look for its libraries. A run leaves those to its proofs, since the program starts without them.
    with_libraries: bool


class Prepare(Request[bool]):
    """Answers whether NVML has found that card."""

    plan: Plan
    card: records.Card | None
    # What a worker shows its server. Empty leaves it to the host's HARNESS_VGPU_TOKEN.
    token: str
    files: UserFiles = {}


class ReadIdleCard(Request[records.IdleCard | None]):
    pass


class ReadFreeMemory(Request[int | None]):
    """Of the run's device, as it is without any layer."""


class FindConnection(Request[Network | None]):
    """How to delay the connection that some process has open to that port."""

    port: int


class FindLibraries(Request[list[str]]):
    """Which of these are mapped in the agent itself."""

    patterns: tuple[str, ...]


# About a server on another host than its worker.


class Listener(msgspec.Struct):
    port: int
    ssh_address: str | None


class HostAddresses(msgspec.Struct):
    """The server's host as the worker's sees it and as it sees itself, and the worker's host as seen from there."""

    connect_host: str
    bind_host: str
    peer: str


class Forwarder(msgspec.Struct):
    host: str
    port: int
    echo_port: int


class ListenOnce(Request[Listener]):
    password: str


class ConnectOnce(Request[HostAddresses]):
    addresses: list[str]
    port: int
    password: str


# About a scenario's link and server.


class ToScenario[T](Request[T]):
    scenario: str


class OpenForwarder(ToScenario[Forwarder]):
    addresses: HostAddresses


class OpenLink(ToScenario[records.LinkFacts]):
    forwarder: Forwarder | None = None
    # In place of the plan's.
    network: Network | None = None


class ProbeLink(ToScenario[records.RttProbe]):
    calibrates: bool = True
    # In place of the scenario's own.
    link: Link | None = None


class StartServer(ToScenario[float | None]):
    """Answers with the seconds that it took, or with None if the scenario has no server to start."""


class CheckServer(ToScenario[tuple[list[str], list[str] | None]]):
    """Answers with the forbidden messages that it has printed, and its card's throttle reasons."""

    worker_failed: bool


class WatchCard(ToScenario[tuple[records.Telemetry, float | None] | None]):
    """Goes together with a turn that begins before it and ends after it. The answer ends with the mean watts."""

    after_s: float
    seconds: float


class ReadLog(ToScenario[str]):
    """What the scenario's processes have printed since it was last asked for."""


class Stop(ToScenario[None]):
    """Ends its workers and its server."""


# About one worker.


class ToWorker[T](Request[T]):
    worker: WorkerId

    @property
    def scenario(self) -> str:
        return self.worker.scenario


class StartWorker(ToWorker[records.Startup]):
    # The Python module to run, and the names of the workloads that it may be asked to load.
    module: str
    workloads: tuple[str, ...]


class StopWorker(ToWorker[None]):
    """The scenario's server and its other workers go on."""


class BeginRound(Request[None]):
    """Whatever a host starts afresh for each round is started afresh after this."""

    # Of the run's time budget.
    left_s: float
    # Workers that will start one after another. Their imports are done now, side by side.
    coming: list[StartWorker] = []


class Load(ToWorker[records.Loaded]):
    workload: str
    # The link adds no delay until the first steps are over.
    undelayed: bool = False


class TakeTurn(ToWorker[records.Turn]):
    """Time `steps`, and go on for the rest of `seconds`, after an untimed warm-up that is given likewise."""

    steps: int = 1
    seconds: float = 0.0
    warm_up_steps: int = 0
    warm_up_s: float = 0.0
    # The harness's own checks do not use up the cell's --timeout.
    is_check: bool = False
    # In place of the scenario's own.
    link: Link | None = None
    # The link adds no delay, so the times mean nothing.
    undelayed: bool = False


class RunLoadGen(TakeTurn):
    """A turn whose timed part is one LoadGen test."""


class KeepBusy(ToWorker[None]):
    """It answers after one step, and from then on takes untimed steps whenever it has no other request."""

    # While it is busy, how long it may take over an answer, beside the time that was asked for.
    patience_s: float
    # Its steps, timed or not, then wait for requests that arrive at random.
    arrivals_per_s: float | None = None
    seed: int = 0


class Rest(ToWorker[None]):
    """Ends KeepBusy."""


class Allocate(ToWorker[None]):
    """Keep that much more of the device's memory, and compute something."""

    byte_count: int


class CpuUse(msgspec.Struct):
    """Running totals, in seconds, for the cores that the agent may use."""

    clock_s: float
    busy_s: float
    # The agent's and its descendants'.
    own_s: float
    cores: int


class ReadCpuUse(ToWorker[CpuUse]):
    """Of that worker's machine."""

    after_s: float = 0.0


class TestCause(ToWorker[records.CausalTest]):
    held_s: float


class GiveEvidence(ToWorker[records.Evidence]):
    pass


class Unload(ToWorker[None]):
    pass


class Configure(Request[records.Card | None]):
    """From an agent to a worker that it has just started."""

    device: str
    imports: tuple[str, ...]
    grad_mode: GradMode
    size: Size
    seed: int
    workloads: tuple[Workload, ...]
    watched_libraries: tuple[str, ...]
    # None leaves the driver alone.
    watched_attributes: tuple[int, ...] | None
    timing_core: int | None
    scratch: str
    # For a worker that has no layer itself: how to start a program that has.
    program_env: dict[str, str] | None = None
    program_prefix: tuple[str, ...] = ()


ScenarioRequest = OpenForwarder | OpenLink | ProbeLink | StartServer | CheckServer | WatchCard | ReadLog | Stop
# An agent passes these on to the worker.
PassedOn = Load | TakeTurn | RunLoadGen | KeepBusy | Rest | Allocate | GiveEvidence | Unload
WorkerRequest = StartWorker | StopWorker | ReadCpuUse | TestCause | PassedOn
MachineCheck = Survey | CheckDevice | CheckNvml | CheckNetwork | CheckWorkload | CheckInstall
MachineRequest = Prepare | ReadIdleCard | ReadFreeMemory | BeginRound | FindConnection | FindLibraries
AgentRequest = MachineCheck | MachineRequest | ListenOnce | ConnectOnce | ScenarioRequest | WorkerRequest


class Batch(msgspec.Struct):
    requests: list[AgentRequest]
    in_order: bool
