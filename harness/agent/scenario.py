"""A scenario's link and server, which all its workers share."""

import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex
from subprocess import DEVNULL
from typing import NamedTuple, Unpack

import psutil

from harness.agent.cores import Cores
from harness.agent.environment import Environment
from harness.agent.forking import TORCH, ForkServer, ForkServers, ForkServersByRound
from harness.agent.keeper import ProcessSpec
from harness.agent.network import messages
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import DYING_S, Process
from harness.agent.telemetry import CardReader
from harness.plan.model import NATIVE, Link, Network, Plan, Scenario
from harness.plan.user_files import UserFiles
from harness.rpc import requests as rpc
from harness.rpc.child import module_in


class RunContext(NamedTuple):
    """What all the scenarios of a run share on this machine."""

    plan: Plan
    cores: Cores
    card: CardReader | None
    token: str
    secrets: set[str]
    files: UserFiles
    fork_servers: ForkServersByRound
    links_fork_servers: ForkServers


class LinkAndServer:
    def __init__(self, scenario: Scenario, run: RunContext) -> None:
        self.scenario, self.run = scenario, run
        self.link: LinkControl | None = None
        self.route: messages.Route | None = None
        self.server: Process | None = None
        self.secrets = set(run.secrets)
        # Undone when the scenario stops, the latest first.
        self.cleanup = ExitStack()
        self._servers_scratch: str | None = None
        self._processes: list[Process] = []
        self._log = ""
        self._link_in_use = scenario.link

    def handle(self, request: rpc.ScenarioRequest) -> object:
        core, private = self.run.cores.delay_line, self.scenario.mode.binds_all
        match request:
            case rpc.OpenLink(_, forwarder, network):
                link = self._new_link(network)
                # It takes many round trips, and a sweep's points differ only in their delay.
                first_point = next((each for each in self.run.plan.scenarios if each.swept), None)
                measures_rate = not self.scenario.swept or self.scenario is first_point
                return link.ask(
                    messages.Build(link.network, self.scenario.link, core, private, forwarder, measures_rate)
                )
            case rpc.OpenForwarder(_, addresses):
                return self._new_link().ask(messages.BuildForwarder(addresses, private, core))
            case rpc.ProbeLink():
                assert self.link
                self.use_link(request.link)
                return self.link.ask(messages.Probe(request.calibrates))
            case rpc.StartServer():
                return self._start_server() if self.scenario.mode.server else None
            case rpc.CheckServer():
                assert self.server
                self.server.require_alive(grace_s=DYING_S if request.worker_failed else 0)
                return self.printed(), self.run.card and self.run.card.throttle_reasons()
            case rpc.WatchCard():
                time.sleep(request.after_s)
                return self.run.card and self.run.card.watch(request.seconds)
            case rpc.ReadLog():
                self._collect_log()
                log, self._log = self._log, ""
                return log
            case rpc.Stop():
                self._stop()
                return None

    def use_link(self, other: Link | None) -> None:
        """None stands for the scenario's own."""
        if self.link and (wanted := other or self.scenario.link) and wanted != self._link_in_use:
            self.link.ask(messages.Use(wanted))
            self._link_in_use = wanted

    def environment(self, tenant: int) -> Environment:
        """With the server's scratch folder, or with no server one of its own."""
        self.route = self.route or (self.link.ask(messages.NewRoute()) if self.link else None)
        if not (scratch := self._servers_scratch):
            # It is made only once a keeper knows of it, or an agent that is killed would leave it behind.
            scratch = str(Path(tempfile.gettempdir(), f"harness-{token_hex(6)}"))
            self.cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        return self._environment(tenant, scratch)

    def _environment(self, tenant: int, scratch: str) -> Environment:
        plan, share_pct = self.run.plan, self.run.plan.share_of(self.scenario, tenant)
        environment = Environment(
            self.scenario.layer, plan.device, scratch, self.run.token, self.route, tenant, share_pct
        )
        self.secrets |= environment.secrets
        return environment

    def fork_server(
        self, tenant: int, overrides: dict[str, str], deadline: float, modules: tuple[str, ...] = ()
    ) -> ForkServer | None:
        if (env := self._environment(tenant, scratch="").before_fork(overrides)) is None:
            return None
        # A control shows how far two processes differ, so it has nothing in common with native's.
        owner = None if self.scenario.layer or self.scenario.name == NATIVE else self.scenario.name
        watched = self.scenario.proof.never_prints
        return self.run.fork_servers.find(
            lambda servers: servers.find((TORCH, *modules), env, self.secrets, deadline, watched, owner)
        )

    def launch(
        self,
        role: str,
        command: list[str],
        env: dict[str, str],
        forks: ForkServer | None,
        stdin: int = DEVNULL,
        **spec: Unpack[ProcessSpec],
    ) -> Process:
        watched = self.scenario.proof.never_prints
        process = Process(role, command, env, self.secrets, watched, stdin, forks.socket if forks else None, **spec)
        if scratch := spec.get("scratch"):
            Path(scratch).mkdir(0o700, exist_ok=True)
        self._log += _logged(forks.process) if forks else ""
        self._processes.append(process)
        self.cleanup.callback(process.stop)
        return process

    def members(self) -> list[psutil.Process]:
        """Its workers, server and link, with all their descendants."""
        processes = [*self._processes, *([self.link.process] if self.link else [])]
        return [member for process in processes for member in process.members()]

    def printed(self) -> list[str]:
        return sorted({text for process in self._processes for text in process.output.printed})

    def _new_link(self, network: Network | None = None) -> LinkControl:
        network = network or self.run.plan.network
        assert network is not None
        if self.link:
            self.link.close()
        self.link, self._link_in_use = LinkControl(network, self.run.links_fork_servers), self.scenario.link
        return self.link

    def _start_server(self) -> float:
        self.use_link(None)
        mode, began = self.scenario.mode, time.monotonic()
        deadline = began + self.run.plan.timeout_s
        tenant = self.scenario.tenant or 1
        environment = self.environment(tenant)
        self._servers_scratch = environment.scratch
        command = environment.command(mode.server)
        can_fork = mode.survives_fork and module_in(command)
        self.server = self.launch(
            "server",
            command,
            environment.variables(mode.server_env),
            self.fork_server(tenant, mode.server_env, deadline) if can_fork else None,
            namespaces=self.route.server_namespaces if self.route else (),
            cores=self.run.cores.servers,
            scratch=environment.scratch,
            stop=environment.command(mode.stop),
        )
        while not self._is_ready(self.server, environment, deadline):
            self.server.require_alive(grace_s=0.005)
            if time.monotonic() > deadline:
                raise self.server.timed_out("become ready")
        return time.monotonic() - began

    def _is_ready(self, server: Process, environment: Environment, deadline: float) -> bool:
        layer, route = self.scenario.layer, self.route
        assert layer is not None
        if route and layer.has_port and not server.listens_on(route.bind_port):
            return False
        if not layer.mode.ready:
            return True
        command, variables = environment.command(layer.mode.ready), environment.variables(layer.mode.server_env)
        check = Process("check", command, variables, self.secrets, namespaces=route.server_namespaces if route else ())
        return check.succeeds_by(deadline)

    def _collect_log(self) -> None:
        self._log += "".join(map(_logged, self._processes))

    def _stop(self) -> None:
        self.cleanup.close()
        self._collect_log()
        self._processes, self.server, self.route, self._servers_scratch = [], None, None, None
        if self.link:
            self.link.ask(messages.Rest())


def _logged(process: Process) -> str:
    return "".join(f"{process.role}: {line}\n" for line in process.output.take().splitlines())
