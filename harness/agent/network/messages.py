"""What the agent asks of the process that owns a link."""

from msgspec import Struct

from harness.plan.model import Link, Network
from harness.results.records import LinkFacts, RttProbe
from harness.rpc.requests import CheckNetwork, Forwarder, HostAddresses, Request


class Route(Struct):
    bind_host: str
    bind_port: int
    connect_host: str
    connect_port: int
    # Files to enter, in order.
    worker_namespaces: list[str] = []
    server_namespaces: list[str] = []


class Traffic(Struct):
    """Bytes, as seen from the worker."""

    sent: int
    received: int


class Build(Request[LinkFacts]):
    """Without a link it gives plain loopback, in a private namespace if the shaper has one."""

    network: Network
    link: Link | None
    delay_line_core: int | None = None
    # Loopback must be private, whatever the shaper.
    private: bool = False
    # The relay leads on to a server on another host.
    forwarder: Forwarder | None = None
    measures_rate: bool = True


class BuildForwarder(Request[Forwarder]):
    addresses: HostAddresses
    private: bool
    core: int | None


class Probe(Request[RttProbe]):
    calibrates: bool = True


class NewRoute(Request[Route]):
    """A free port for a server, and how a worker reaches it."""


class Rest(Request[None]):
    """No worker uses the link until the next NewRoute."""


class Use(Request[None]):
    """Another delay on the same path. Each keeps its own calibration."""

    link: Link


class Hold(Request[None]):
    extra_rtt_s: float


class Undelay(Request[None]):
    pass


class Restore(Request[None]):
    """Ends a Hold or an Undelay."""


class CountBytes(Request[Traffic | None]):
    pass


_DelayChange = Use | Hold | Undelay | Restore
LinkRequest = CheckNetwork | Build | BuildForwarder | Probe | NewRoute | Rest | CountBytes | _DelayChange
