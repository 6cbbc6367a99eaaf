"""What a controller may ask of an agent, and an agent of a worker. Messages carry values, never shared paths."""

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from harness.errors import HarnessError
from harness.plan.model import GradMode, Layer, Network, Plan, Size, Workload
from harness.results import records
from harness.results.records import Fault

T = TypeVar("T")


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


class CheckWorkload(Request[None]):
    """Also fetches its weights, while the network is still in reach."""

    workload: Workload


class CheckInstall(Request[None]):
    layer: Layer
    # Also look for its libraries. A run leaves those to its proofs, since the program starts without them.
    with_libraries: bool


class Prepare(Request[None]):
    plan: Plan
    card_uuid: str | None


class ReadIdleCard(Request[records.IdleCard | None]):
    pass


# About one scenario.


class OpenLink(Request[records.LinkFacts]):
    scenario: str


class ProbeLink(Request[records.RttProbe]):
    scenario: str


class Start(Request[records.Startup]):
    scenario: str


class Load(Request[records.Loaded]):
    scenario: str
    workload: Workload


class TakeTurn(Request[records.Turn]):
    """Time steps for `seconds`, and at least one, after stepping untimed for `warm_up_s`."""

    scenario: str
    seconds: float
    warm_up_s: float = 0.0
    # A turn that only makes load for a check is plain steps, whatever the workload.
    is_check: bool = False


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


ScenarioRequest = (
    OpenLink | ProbeLink | Start | Load | TakeTurn | TestCause | WatchCard | GiveEvidence | Unload | ReadLog | Stop
)
AgentRequest = (
    Survey
    | CheckDevice
    | CheckNvml
    | CheckNetwork
    | CheckWorkload
    | CheckInstall
    | Prepare
    | ReadIdleCard
    | ScenarioRequest
)
WorkerRequest = Configure | CheckDevice | CheckWorkload | Load | TakeTurn | GiveEvidence | Unload
