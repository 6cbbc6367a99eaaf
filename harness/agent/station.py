"""One scenario's link, server and worker."""

import functools
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from msgspec.structs import replace

from harness import protocol
from harness.agent import injection
from harness.agent.briefing import Briefing
from harness.agent.cores import Cores
from harness.agent.environment import Environment
from harness.agent.network import messages
from harness.agent.network.messages import Route
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import Process, Responder
from harness.agent.sources import unpack
from harness.agent.telemetry import CardReader
from harness.interpreter import python_module
from harness.plan.model import Network, Plan, Scenario, Workload
from harness.plan.sources import Sources
from harness.redaction import redact
from harness.results.records import Card, CausalTest, Startup, Telemetry, Turn
from harness.serving import FaultError, fault_with

# A worker can notice that its server has died before the server's keeper has said so.
_DYING_S = 0.25
# Unlike that of a command, its worker uses the device as it starts.
_ONLY_CONNECTING = (Workload("probe-sync", "fp32"),)


@dataclass(frozen=True)
class Site:
    """What the stations of a run share."""

    plan: Plan
    cores: Cores
    card: CardReader | None
    # For workers that cannot name it: a command's, and those on a product's own torch device.
    pods_card: Card | None
    token: str
    secrets: set[str]
    sources: Sources


class Station:
    _worker: Responder
    _link: LinkControl
    # By name, with the paths that they have on this host.
    _workloads: dict[str, Workload]

    def __init__(self, scenario: Scenario, site: Site) -> None:
        self._scenario = scenario
        self._site = site
        self._briefing = Briefing(site.plan, scenario)
        self._server: Process | None = None
        self._running: list[Process | Responder] = []
        self._has_link = False
        self._scratch: str | None = None
        self._secrets: set[str] = set()
        self._log = ""
        # --timeout counts only the time spent on this station's own cell, and not its waits for the others.
        self._allowance_s = site.plan.timeout_s

    def handle(self, request: protocol.ScenarioRequest) -> object:
        if isinstance(request, protocol.Start | protocol.StartServer | protocol.Load):
            self._allowance_s = self._site.plan.timeout_s
        began = time.monotonic()
        # The harness's own checks must not use up the cell's time.
        is_check = isinstance(request, protocol.TestCause | protocol.WatchCard) or getattr(request, "is_check", False)
        try:
            return self._handle(request, began + (self._site.plan.timeout_s if is_check else self._allowance_s))
        except FaultError as error:
            error.fault.cause = redact(error.fault.cause, self._secrets)
            raise
        finally:
            self._allowance_s -= 0 if is_check else time.monotonic() - began

    def _handle(self, request: protocol.ScenarioRequest, deadline: float) -> object:
        core, private = self._site.cores.delay_line, self._scenario.mode.binds_all
        match request:
            case protocol.OpenLink():
                network = self._new_link(self._injected_network(deadline))
                return self._link.ask(messages.Build(network, self._scenario.link, core, private, request.gate))
            case protocol.OpenGate():
                self._new_link()
                return self._link.ask(messages.BuildGate(request.crossing, private, core))
            case protocol.ProbeLink():
                return self._link.ask(messages.Probe())
            case protocol.Start():
                environment, route = self._set_up()
                server_s = self._start_server(environment, route, deadline) if self._scenario.mode.server else None
                return replace(self._start_worker(environment, route, deadline), server_s=server_s)
            case protocol.StartServer():
                return self._start_server(*self._set_up(), deadline)
            case protocol.CheckServer():
                assert self._server is not None
                self._server.require_alive(grace_s=_DYING_S if request.worker_failed else 0)
                return protocol.ServerState(self._printed(), *self._read_card())
            case protocol.WatchServersCard():
                time.sleep(request.after_s)
                return self._site.card and protocol.CardWatch(*self._site.card.watch(protocol.WATCH_S))
            case protocol.Load():
                if request.workload.trains and not self._scenario.mode.trains:
                    raise FaultError(fault_with("its product file says that it cannot train", "unsupported"))
                load = replace(request, workload=self._workloads[request.workload.name])
                return self._worker.ask(load, deadline, self._server)
            case protocol.GiveEvidence():
                evidence = self._worker.ask(request, deadline, self._server)
                evidence.libraries, evidence.printed = self._briefing.as_planned(evidence.libraries), self._printed()
                return evidence
            case protocol.Unload():
                return self._worker.ask(request, deadline, self._server)
            case protocol.TakeTurn():
                return self._take_turn(request, deadline + request.seconds + request.warm_up_s)
            case protocol.TestCause():
                return self._test_cause(request.held_s)
            case protocol.WatchCard():
                return self._watch_card(deadline)
            case protocol.ReadLog():
                self._collect_log()
                log, self._log = self._log, ""
                return log
            case protocol.Stop():
                self._stop()
                return None

    def _injected_network(self, deadline: float) -> Network | None:
        pod = self._scenario.mode.pod
        if pod is None or pod.port is None:
            return None
        try:
            self._start_worker(*self._set_up(), deadline, _ONLY_CONNECTING)
            return injection.network_to(pod.port)
        finally:
            self._stop()

    def _new_link(self, network: Network | None = None) -> Network:
        network = network or self._site.plan.network
        assert network is not None
        if self._has_link:
            self._link.close()
        self._link, self._has_link = LinkControl(network), True
        return network

    def _set_up(self) -> tuple[Environment, Route | None]:
        site = self._site
        route = self._link.ask(messages.NewRoute()) if self._has_link else None
        self._scratch = tempfile.mkdtemp(prefix="harness-")
        environment = Environment(self._scenario.layer, site.plan.device, self._scratch, site.token, route)
        self._secrets = environment.secrets | site.secrets
        self._launch = functools.partial(
            Process, secrets=self._secrets, watched_messages=self._scenario.proof.never_prints
        )
        return environment, route

    def _start_server(self, environment: Environment, route: Route | None, deadline: float) -> float:
        mode, began = self._scenario.mode, time.monotonic()
        self._server = self._launch(
            "server",
            environment.command(mode.server),
            environment.variables(mode.server_env),
            namespaces=route.server_namespaces if route else (),
            cores=self._site.cores.servers,
            scratch=self._scratch,
            stop=environment.command(mode.stop),
        )
        self._running.append(self._server)
        while not self._is_ready(self._server, environment, route, deadline):
            self._server.require_alive(grace_s=0.02)
            if time.monotonic() > deadline:
                raise self._server.timed_out("become ready")
        return time.monotonic() - began

    def _start_worker(
        self, environment: Environment, route: Route | None, deadline: float, workloads: tuple[Workload, ...] = ()
    ) -> Startup:
        plan, mode, began = self._site.plan, self._scenario.mode, time.monotonic()
        assert self._scratch is not None
        self._workloads = unpack(workloads or plan.workloads, self._site.sources, Path(self._scratch))
        self._worker = Responder(
            functools.partial(
                self._launch,
                "worker",
                [*environment.command(mode.prefix), *python_module("harness.worker")],
                environment.variables(mode.env),
                namespaces=route.worker_namespaces if route else (),
                # A server still needs the folder while it stops.
                scratch=None if mode.server else self._scratch,
            )
        )
        self._running.append(self._worker)
        device = environment.fill(mode.device or plan.device)
        settings = self._briefing.settings(device, tuple(self._workloads.values()), self._site.cores.timing)
        try:
            card = self._worker.ask(settings, deadline, self._server)
        except FaultError as error:
            if mode.pod and mode.pod.injected:
                error.fault = injection.explain_failed_start(error.fault, self._scenario.proof)
            raise
        has_foreign_server = self._scenario.link and plan.network and plan.network.server
        return Startup(time.monotonic() - began, card=card or (None if has_foreign_server else self._site.pods_card))

    def _is_ready(self, server: Process, environment: Environment, route: Route | None, deadline: float) -> bool:
        layer = self._scenario.layer
        assert layer is not None
        if route and layer.has_port and not server.listens_on(route.bind_port):
            return False
        if not layer.mode.ready:
            return True
        command, variables = environment.command(layer.mode.ready), environment.variables(layer.mode.server_env)
        check = Process("check", command, variables, self._secrets, namespaces=route.server_namespaces if route else ())
        return check.succeeds_by(deadline)

    def _take_turn(self, request: protocol.TakeTurn, deadline: float) -> Turn:
        before = self._link.ask(messages.CountBytes()) if self._has_link else None
        turn = self._worker.ask(request, deadline, self._server)
        # After the turn, since NVML takes the driver's locks. Clocks take longer than this to fall back.
        turn.sm_clock_mhz, turn.throttle_reasons = self._read_card()
        if before is not None and (after := self._link.ask(messages.CountBytes())) is not None:
            turn.sent_bytes, turn.received_bytes = after.sent - before.sent, after.received - before.received
        return turn

    def _test_cause(self, held_s: float) -> CausalTest:
        """Two trials, or the median of three, so that one stall or one late start decides nothing."""
        steps = [self._held_step(held_s) for _ in range(2)]
        if min(steps) < 0.9 * held_s:
            steps.append(self._held_step(held_s))
        return CausalTest(held_s=held_s, step_s=median_low(steps))

    def _held_step(self, held_s: float) -> float:
        """A link's RTT is raised. A local server has no link to slow, so it is frozen instead."""
        one_step = protocol.TakeTurn(self._scenario.name, seconds=0, is_check=True)
        hold = self._server.frozen() if self._server and not self._scenario.link else self._link.held(held_s)
        # Only for one RTT, or a step of many round trips would take minutes.
        with hold:
            self._worker.send(one_step)
            time.sleep(held_s)
        deadline = time.monotonic() + held_s + self._site.plan.timeout_s
        return self._worker.answer(one_step, deadline, self._server).step_ns[0] / 1e9

    def _watch_card(self, deadline: float) -> Telemetry | None:
        if self._site.card is None:
            return None
        untimed = protocol.TakeTurn(self._scenario.name, seconds=protocol.WATCH_S + 0.03, is_check=True)
        self._worker.send(untimed)
        watched = protocol.CardWatch(*self._site.card.watch(protocol.WATCH_S))
        return watched.during(self._worker.answer(untimed, deadline, self._server))

    def _read_card(self) -> tuple[int | None, list[str] | None]:
        card = self._site.card
        return (card.sm_clock_mhz(), card.throttle_reasons()) if card else (None, None)

    def _printed(self) -> list[str]:
        return sorted({text for process in self._processes() for text in process.output.printed})

    def _processes(self) -> list[Process]:
        return [member.process if isinstance(member, Responder) else member for member in self._running]

    def _collect_log(self) -> None:
        for process in self._processes():
            self._log += "".join(f"{process.role}: {line}\n" for line in process.output.take().splitlines())

    def _stop(self) -> None:
        for member in reversed(self._running):
            member.stop()
        self._collect_log()
        self._running, self._server = [], None
        if self._has_link:
            self._link.ask(messages.Rest())
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
