"""Builds, calibrates and measures one link."""

from statistics import median

from msgspec.structs import replace

from harness.agent.network import messages
from harness.agent.network.interface import InterfacePath
from harness.agent.network.namespaces import congestion_control
from harness.agent.network.netem import NetemPath
from harness.agent.network.paths import Path, PrivatePath
from harness.agent.network.probe import HandshakeProber, Prober, require_listening
from harness.agent.network.relay import RelayPath
from harness.agent.network.tun import TunPath
from harness.plan.model import Link, Network
from harness.results.records import LinkFacts, RttProbe

_CALIBRATION_PASSES = 4
_CLOSE_ENOUGH_S = 15e-6
# Calibration trims the shaper's own lateness. More than this is a busy machine, which must show as off-target.
_MAX_TRIM_S = 0.0005


def build_path(network: Network, link: Link | None, core: int | None = None) -> Path:
    if link is None:
        return Path() if network.shaper == "relay" or network.interface else PrivatePath()
    if network.interface:
        return InterfacePath(network.interface, network.server)
    if network.shaper == "netem":
        return NetemPath(link)
    return TunPath(link, core) if network.shaper == "tun" else RelayPath(core, network.server)


class LinkOwner:
    _path: Path
    _prober: Prober | HandshakeProber
    _link: Link | None = None
    # The link as the shaper is told it, which calibration has trimmed.
    _setting: Link | None = None
    # From the relay on to a server that already runs, which the relay's own probe does not cover.
    _onward_rtt_s = 0.0

    def handle(self, request: messages.LinkRequest) -> object:
        match request:
            case messages.Try(network):
                self._open(network, Link(), None)
                self._path.rest()
                return None
            case messages.Build(network, link, core):
                self._open(network, link, core)
                bits_per_s = self._prober.bits_per_s(median(self._prober.rtts()))
                self._path.rest()
                return LinkFacts(network.shaper if link else None, bits_per_s, congestion_control())
            case messages.Probe():
                self._calibrate()
                probe = self._probe(self._setting)
                self._path.rest()
                return probe
            case messages.NewRoute():
                self._shape()
                return self._path.new_route()
            case messages.Rest():
                self._path.rest()
                return None
            case messages.Hold(extra_rtt_s):
                self._shape(extra_rtt_s)
                return None
            case messages.CountBytes():
                return self._path.traffic()

    def _open(self, network: Network, link: Link | None, core: int | None) -> None:
        if network.server:
            require_listening(network.server)
        if network.server and not network.interface:
            self._onward_rtt_s = median(HandshakeProber(network.server).rtts())
        self._path = path = build_path(network, link, core)
        self._prober = HandshakeProber(path.server) if isinstance(path, InterfacePath) else Prober(path)
        self._link = self._setting = link
        self._shape()

    def _shape(self, extra_rtt_s: float = 0.0) -> None:
        if self._setting:
            self._path.shape(replace(self._setting, rtt_s=self._setting.rtt_s + extra_rtt_s))

    def _calibrate(self) -> None:
        if self._link is None or self._setting is None or self._link.rtt_s == 0:
            return
        target_s, delay_s = self._link.rtt_s, self._setting.rtt_s
        for _ in range(_CALIBRATION_PASSES):
            probe = self._probe(Link(rtt_s=delay_s, bits_per_s=self._link.bits_per_s))
            error_s = probe.rtt_s - probe.undelayed_rtt_s - target_s
            delay_s = min(max(delay_s - error_s, target_s - _MAX_TRIM_S, 0.0), target_s + _MAX_TRIM_S)
            if abs(error_s) < _CLOSE_ENOUGH_S:
                break
        self._setting = replace(self._link, rtt_s=delay_s)

    def _probe(self, setting: Link | None) -> RttProbe:
        if setting is None:
            delayed = undelayed = self._prober.rtts()
        else:
            self._path.shape(Link(bits_per_s=setting.bits_per_s))
            undelayed = self._prober.rtts()
            self._path.shape(setting)
            delayed = self._prober.rtts()
        return RttProbe(
            rtt_s=median(delayed) + self._onward_rtt_s,
            undelayed_rtt_s=median(undelayed) + self._onward_rtt_s,
            samples=len(delayed),
            dropped_packets=self._path.dropped_packets(),
        )
