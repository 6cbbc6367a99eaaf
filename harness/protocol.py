"""What a controller may ask of an agent, and an agent of a worker. Messages carry values, never shared paths."""

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from harness.errors import HarnessError
from harness.plan.model import GradMode, Layer, Network, Plan, Size, Workload
from harness.plan.sources import Sources
from harness.results import records
from harness.results.records import Fault

T = TypeVar("T")

# How long a card is watched under load.
WATCH_S = 0.45


class Request(msgspec.Struct, Generic[T], tag=True):
    """A question whose answer is a T, or a fault."""


class Response(msgspec.Struct):
    answer: Any = None
    fault: Fault | None = None


def answer_to(request: Request[T], response: Response) -> T | Fault:
    if response.fault:
        return response.fault
    (answer_type,) = type(request).__orig_bases__[0].__args__  # type: ignore[attr-defined]
    answer: T = msgspec.convert(response.answer, answer_type)
    return answer


class Agent(Protocol):
    def ask_all(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        """The agent works on them at the same time."""
        ...

    def ask_in_order(self, requests: Sequence[Request[T]]) -> list[T | Fault]:
        """One after another, in one exchange. The answers end with the first fault."""
        ...


def ask(agent: Agent, request: Request[T]) -> T | Fault:
    return agent.ask_all([request])[0]


def require(agent: Agent, request: Request[T]) -> T:
    """For requests without which no cell can be measured."""
    answer = ask(agent, request)
    if isinstance(answer, Fault):
        raise HarnessError(f"the agent failed at {type(request).__name__}: {answer.cause}")
    return answer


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


class CheckWorkload(Request[None]):
    """Also fetches its weights, while the network is still in reach."""

    workload: Workload


class CheckInstall(Request[None]):
    layer: Layer
    # Also look for its libraries. A run leaves those to its proofs, since the program starts without them.
    with_libraries: bool


class Prepare(Request[None]):
    plan: Plan
    card: records.Card | None
    # What a worker shows its server. Empty leaves it to the host's HARNESS_VGPU_TOKEN.
    token: str
    sources: Sources = {}


class ReadIdleCard(Request[records.IdleCard | None]):
    pass


# About a server on another host than its worker.


class Door(msgspec.Struct):
    port: int
    ssh_address: str | None


class Crossing(msgspec.Struct):
    """The server's host as the worker's sees it and as it sees itself, and the worker's host as seen from there."""

    connect_host: str
    bind_host: str
    peer: str


class Gate(msgspec.Struct):
    host: str
    port: int
    echo_port: int


class ServerState(msgspec.Struct):
    printed: list[str]
    sm_clock_mhz: int | None = None
    throttle_reasons: list[str] | None = None


class CardWatch(msgspec.Struct):
    telemetry: records.Telemetry
    watts: float | None

    def during(self, turn: records.Turn) -> records.Telemetry:
        step_s = sum(turn.step_ns) / len(turn.step_ns) / 1e9
        self.telemetry.sustained_step_ms = 1e3 * step_s
        self.telemetry.energy_per_step_j = None if self.watts is None else self.watts * step_s
        return self.telemetry


class ExpectKnock(Request[Door]):
    password: str


class Knock(Request[Crossing]):
    addresses: list[str]
    port: int
    password: str


class OpenGate(Request[Gate]):
    scenario: str
    crossing: Crossing


class StartServer(Request[float]):
    """Answers with the seconds that it took."""

    scenario: str


class CheckServer(Request[ServerState]):
    scenario: str
    worker_failed: bool


class WatchServersCard(Request[CardWatch | None]):
    scenario: str
    after_s: float


# About one scenario.


class OpenLink(Request[records.LinkFacts]):
    scenario: str
    gate: Gate | None = None


class ProbeLink(Request[records.RttProbe]):
    scenario: str


class Start(Request[records.Startup]):
    scenario: str


class Load(Request[records.Loaded]):
    scenario: str
    workload: Workload


class TakeTurn(Request[records.Turn]):
    """Time `steps`, and go on for the rest of `seconds`, after an untimed warm-up that is given likewise."""

    scenario: str
    seconds: float
    warm_up_s: float = 0.0
    # A turn that only makes load for a check is plain steps, whatever the workload.
    is_check: bool = False
    steps: int = 1
    warm_up_steps: int = 0


class TestCause(Request[records.CausalTest]):
    scenario: str
    held_s: float


class WatchCard(Request[records.Telemetry | None]):
    scenario: str


class GiveEvidence(Request[records.Evidence]):
    scenario: str


class Unload(Request[None]):
    scenario: str


class ReadLog(Request[str]):
    """What the scenario's processes have printed since it was last asked for."""

    scenario: str


class Stop(Request[None]):
    scenario: str


# From an agent to a worker, which also takes CheckDevice, CheckWorkload, Load, TakeTurn, GiveEvidence and Unload.


class Configure(Request[records.Card | None]):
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


ServerRequest = OpenGate | StartServer | CheckServer | WatchServersCard
ScenarioRequest = ServerRequest | (
    OpenLink | ProbeLink | Start | Load | TakeTurn | TestCause | WatchCard | GiveEvidence | Unload | ReadLog | Stop
)
AgentRequest = (
    Survey
    | CheckDevice
    | CheckNvml
    | CheckNetwork
    | CheckWorkload
    | CheckInstall
    | ExpectKnock
    | Knock
    | Prepare
    | ReadIdleCard
    | ScenarioRequest
)
WorkerRequest = Configure | CheckDevice | CheckWorkload | Load | TakeTurn | GiveEvidence | Unload


class Batch(msgspec.Struct):
    requests: list[AgentRequest]
    in_order: bool
