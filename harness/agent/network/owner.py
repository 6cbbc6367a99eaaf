"""Builds, calibrates and measures one link."""

from statistics import median

from msgspec.structs import replace

from harness.agent.network import messages
from harness.agent.network.forwarder import ForwarderPath
from harness.agent.network.interface import InterfacePath
from harness.agent.network.netem import NetemPath
from harness.agent.network.paths import NetworkPath, PrivatePath
from harness.agent.network.probe import HandshakeProber, Prober, require_listening, start_echo
from harness.agent.network.relay import RelayPath
from harness.agent.network.tun import TunPath
from harness.plan.model import Link, Network
from harness.results.records import LinkFacts, RttProbe
from harness.rpc.child import serve_parent
from harness.rpc.requests import CheckNetwork

_CALIBRATION_PASSES = 4
_CLOSE_ENOUGH_S = 15e-6
# Calibration trims the shaper's own lateness. More than this is a busy machine, which must show as off-target.
_MAX_TRIM_S = 0.0005
# Beside a longer delay that lateness is under 1%.
_MAX_CALIBRATED_S = 0.01


def build_path(network: Network, link: Link | None, core: int | None = None, private: bool = False) -> NetworkPath:
    if link is None:
        return NetworkPath() if (network.shaper == "relay" or network.interface) and not private else PrivatePath()
    if network.interface:
        return InterfacePath(network.interface, network.server)
    if network.shaper == "netem":
        return NetemPath(link)
    return TunPath(link, core) if network.shaper == "tun" else RelayPath(core, network.server)


class LinkOwner:
    _path: NetworkPath
    _prober: Prober | HandshakeProber
    _link: Link | None = None
    # From the relay on to a server that already runs, which the relay's own probe does not cover.
    _onward_rtt_s = 0.0
    # The echo beside a forwarder on another host, and its address.
    _far_echo: Prober | None = None
    _far_address: tuple[str, int]

    def __init__(self) -> None:
        self._calibrated: dict[Link, Link] = {}

    @property
    def _setting(self) -> Link | None:
        """The link as the shaper is told it, which calibration has trimmed."""
        return self._link and self._calibrated.get(self._link, self._link)

    def handle(self, request: messages.LinkRequest) -> object:
        match request:
            case CheckNetwork(network, private):
                self._open(messages.Build(network, None if private else Link(), private=private))
                self._path.rest()
                return None
            case messages.Build(network, link):
                self._open(request)
                probers = filter(None, (self._prober, self._far_echo) if request.measures_rate else ())
                rates = [each.bits_per_s(median(each.rtts())) for each in probers]
                self._path.rest()
                slowest = min(filter(None, rates), default=None)
                return LinkFacts(network.shaper if link else None, slowest)
            case messages.BuildForwarder(addresses, private, core):
                self._path = ForwarderPath(addresses, private, core)
                return self._path.forwarder
            case messages.Probe(calibrates):
                if calibrates:
                    self._calibrate()
                if self._far_echo:
                    self._onward_rtt_s = median(self._far_echo.rtts())
                probe = self._probe(self._setting)
                if self._far_echo:  # The other kernel answers a handshake, so this leaves the forwarder out.
                    probe.own_rtt_s = median(HandshakeProber(self._far_address).rtts())
                self._path.rest()
                return probe
            case messages.NewRoute():
                self._shape()
                return self._path.new_route()
            case messages.Rest():
                self._path.rest()
                return None
            case messages.Use(link):
                self._link = link
                self._shape()
                return None
            case messages.Hold(extra_rtt_s):
                self._shape(extra_rtt_s)
                return None
            case messages.Undelay():
                assert self._setting
                self._path.shape(_without_delay(self._setting))
                return None
            case messages.Restore():
                self._shape()
                return None
            case messages.CountBytes():
                return self._path.traffic()

    def _open(self, request: messages.Build) -> None:
        network, link = request.network, request.link
        if network.server:
            require_listening(network.server)
        if network.server and not network.interface:
            self._onward_rtt_s = median(HandshakeProber(network.server).rtts())
        if forwarder := request.forwarder:
            self._far_address = (forwarder.host, forwarder.echo_port)
            self._far_echo = Prober(self._far_address)
            network = replace(network, server=(forwarder.host, forwarder.port))
        self._path = path = build_path(network, link, request.delay_line_core, request.private)
        self._prober = HandshakeProber(path.server) if isinstance(path, InterfacePath) else Prober(start_echo(path))
        self._link = link
        self._shape()

    def _shape(self, extra_rtt_s: float = 0.0) -> None:
        if self._setting:
            self._path.shape(replace(self._setting, rtt_s=self._setting.rtt_s + extra_rtt_s))

    def _calibrate(self) -> None:
        if self._link is None or self._setting is None or not 0 < self._link.rtt_s < _MAX_CALIBRATED_S:
            return
        target_s, delay_s = self._link.rtt_s, self._setting.rtt_s
        for _ in range(_CALIBRATION_PASSES):
            probe = self._probe(Link(rtt_s=delay_s, bits_per_s=self._link.bits_per_s))
            error_s = probe.rtt_s - probe.undelayed_rtt_s - target_s
            delay_s = min(max(delay_s - error_s, target_s - _MAX_TRIM_S, 0.0), target_s + _MAX_TRIM_S)
            if abs(error_s) < _CLOSE_ENOUGH_S:
                break
        self._calibrated[self._link] = replace(self._link, rtt_s=delay_s)

    def _probe(self, setting: Link | None) -> RttProbe:
        if setting is None:
            delayed = undelayed = self._prober.rtts()
        else:
            self._path.shape(_without_delay(setting))
            undelayed = self._prober.rtts()
            self._path.shape(setting)
            delayed = self._prober.rtts(setting)
        return RttProbe(
            rtt_s=median(delayed) + self._onward_rtt_s,
            undelayed_rtt_s=median(undelayed) + self._onward_rtt_s,
            samples=len(delayed),
            dropped_packets=self._path.dropped_packets(),
        )


def _without_delay(link: Link) -> Link:
    return Link(bits_per_s=link.bits_per_s)


if __name__ == "__main__":
    serve_parent(messages.LinkRequest, LinkOwner().handle)
