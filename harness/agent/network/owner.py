"""Builds, calibrates and measures one link."""

from statistics import median

from msgspec.structs import replace

from harness.agent.network import messages
from harness.agent.network.namespaces import congestion_control
from harness.agent.network.netem import NetemPath
from harness.agent.network.paths import Path, PrivatePath
from harness.agent.network.probe import Prober
from harness.agent.network.relay import RelayPath
from harness.agent.network.tun import TunPath
from harness.plan.model import Link, Shaper
from harness.results.records import LinkFacts, RttProbe

_CALIBRATION_PASSES = 4
_CLOSE_ENOUGH_S = 15e-6
# Calibration trims the shaper's own lateness. More than this is a busy machine, which must show as off-target.
_MAX_TRIM_S = 0.0005


def build_path(shaper: Shaper, link: Link | None, core: int | None = None) -> Path:
    if link is None:
        return Path() if shaper == "relay" else PrivatePath()
    if shaper == "netem":
        return NetemPath(link)
    return TunPath(link, core) if shaper == "tun" else RelayPath(core)


class LinkOwner:
    _path: Path
    _prober: Prober
    _link: Link | None = None
    # The link as the shaper is told it, which calibration has trimmed.
    _setting: Link | None = None

    def handle(self, request: messages.LinkRequest) -> object:
        match request:
            case messages.Try(shaper):
                Prober(build_path(shaper, Link()))
                return None
            case messages.Build():
                return self._build(request)
            case messages.Probe():
                self._calibrate()
                return self._probe(self._setting)
            case messages.NewRoute():
                with self._path.listen() as free:
                    return self._path.route_to(free.getsockname()[1])
            case messages.Hold(extra_rtt_s):
                assert self._setting is not None
                self._path.shape(replace(self._setting, rtt_s=self._setting.rtt_s + extra_rtt_s))
                return None
            case messages.CountBytes():
                return self._path.traffic()

    def _build(self, request: messages.Build) -> LinkFacts:
        self._path = build_path(request.shaper, request.link, request.delay_line_core)
        self._prober = Prober(self._path)
        self._link = self._setting = request.link
        if request.link:
            self._path.shape(request.link)
        return LinkFacts(
            shaper=request.shaper if request.link else None,
            bits_per_s=self._prober.bits_per_s(median(self._prober.rtts())),
            congestion_control=congestion_control(),
        )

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
            rtt_s=median(delayed),
            undelayed_rtt_s=median(undelayed),
            samples=len(delayed),
            dropped_packets=self._path.dropped_packets(),
        )
