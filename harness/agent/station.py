"""One scenario's link, server and worker."""

import functools
import shutil
import tempfile
import time
from dataclasses import dataclass
from statistics import median_low

from harness import protocol
from harness.agent.cores import Cores
from harness.agent.environment import Environment
from harness.agent.network import messages
from harness.agent.network.messages import Route
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import Process, Responder, python_module
from harness.agent.telemetry import CardReader
from harness.plan.model import Plan, Scenario
from harness.plan.secrets import secrets_of
from harness.redaction import redact
from harness.results.records import CausalTest, Startup, Telemetry, Turn
from harness.serving import FaultError, fault_with

_WATCH_S = 0.45


@dataclass(frozen=True)
class Site:
    """What the stations of a run share."""

    plan: Plan
    cores: Cores
    card: CardReader | None
    token: str


class Station:
    _worker: Responder
    _link: LinkControl

    def __init__(self, scenario: Scenario, site: Site) -> None:
        self._scenario = scenario
        self._site = site
        self._server: Process | None = None
        self._running: list[Process | Responder] = []
        self._has_link = False
        self._scratch: str | None = None
        self._secrets: set[str] = set()
        self._log = ""
        # --timeout counts only the time spent on this station's own cell, and not its waits for the others.
        self._allowance_s = site.plan.timeout_s

    def handle(self, request: protocol.ScenarioRequest) -> object:
        if isinstance(request, protocol.Start | protocol.Load):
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
        match request:
            case protocol.OpenLink():
                network = self._site.plan.network
                assert network is not None
                self._link, self._has_link = LinkControl(network), True
                return self._link.ask(messages.Build(network, self._scenario.link, self._site.cores.delay_line))
            case protocol.ProbeLink():
                return self._link.ask(messages.Probe())
            case protocol.Start():
                return self._start(deadline)
            case protocol.Load():
                if request.workload.trains and not self._scenario.mode.trains:
                    raise FaultError(fault_with("its product file says that it cannot train", "unsupported"))
                return self._worker.ask(request, deadline, self._server)
            case protocol.GiveEvidence():
                evidence = self._worker.ask(request, deadline, self._server)
                evidence.printed = sorted({text for process in self._processes() for text in process.output.printed})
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

    def _start(self, deadline: float) -> Startup:
        plan, mode = self._site.plan, self._scenario.mode
        route = self._link.ask(messages.NewRoute()) if self._has_link else None
        self._scratch = tempfile.mkdtemp(prefix="harness-")
        environment = Environment(self._scenario.layer, plan.device, self._scratch, self._site.token, route)
        self._secrets = environment.secrets | secrets_of(plan)
        launch = functools.partial(Process, secrets=self._secrets, watched_messages=self._scenario.proof.never_prints)
        began = time.monotonic()
        if mode.server:
            self._server = launch(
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
        server_ready = time.monotonic()
        self._worker = Responder(
            functools.partial(
                launch,
                "worker",
                [*environment.command(mode.prefix), *python_module("harness.worker")],
                environment.variables(mode.env),
                namespaces=route.worker_namespaces if route else (),
                # A server still needs the folder while it stops.
                scratch=None if mode.server else self._scratch,
            )
        )
        self._running.append(self._worker)
        card = self._worker.ask(self._settings(environment.fill(mode.device or plan.device)), deadline, self._server)
        return Startup(
            server_s=server_ready - began if mode.server else None, worker_s=time.monotonic() - server_ready, card=card
        )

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

    def _settings(self, device: str) -> protocol.Configure:
        plan = self._site.plan
        # A worker without a layer has to show that it has none of them.
        proofs = [each.proof for each in plan.scenarios if each is self._scenario or self._scenario.layer is None]
        attributes = tuple(number for proof in proofs for number in proof.cuda_attributes)
        return protocol.Configure(
            device=device,
            imports=self._scenario.mode.imports,
            grad_mode=plan.grad_mode,
            size=plan.size,
            seed=plan.seed,
            workloads=plan.workloads,
            watched_libraries=tuple(name for proof in proofs for name in (*proof.libraries, *proof.absent_libraries)),
            watched_attributes=attributes if any(proof.asks_the_driver for proof in proofs) else None,
            timing_core=self._site.cores.timing,
        )

    def _take_turn(self, request: protocol.TakeTurn, deadline: float) -> Turn:
        before = self._link.ask(messages.CountBytes()) if self._has_link else None
        turn = self._worker.ask(request, deadline, self._server)
        # After the turn, since NVML takes the driver's locks. Clocks take longer than this to fall back.
        if card := self._site.card:
            turn.sm_clock_mhz, turn.throttle_reasons = card.sm_clock_mhz(), card.throttle_reasons()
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
        untimed = protocol.TakeTurn(self._scenario.name, seconds=_WATCH_S + 0.03, is_check=True)
        self._worker.send(untimed)
        telemetry, watts = self._site.card.watch(_WATCH_S)
        step_ns = self._worker.answer(untimed, deadline, self._server).step_ns
        if watts is not None:
            telemetry.energy_per_step_j = watts * sum(step_ns) / len(step_ns) / 1e9
        return telemetry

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
