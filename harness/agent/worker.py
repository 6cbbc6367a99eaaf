"""The agent's handle on one worker."""

import functools
import math
import os
import time
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import median_low
from typing import cast

from msgspec.structs import replace

from harness.agent.disturbances import PauseWatch, read_cpu_use
from harness.agent.forking import ForkServer
from harness.agent.network import messages
from harness.agent.process import Responder
from harness.agent.scenario import LinkAndServer
from harness.agent.unpacking import unpack
from harness.plan.catalogue import imported_ahead
from harness.plan.model import Link, LlmServer
from harness.results.records import CausalTest, Startup, Turn
from harness.rpc import requests as rpc
from harness.rpc.child import FaultError, fault_with, python_module

# torch imports this when it first meets a tensor of such a device, and it takes a third of a second.
_FOR_OWN_DEVICES = ("torch.distributed.tensor",)


class Worker:
    _child: Responder

    def __init__(self, shared: LinkAndServer) -> None:
        self._shared, self._scenario, self._run = shared, shared.scenario, shared.run
        # Unlike the controller's copies, these hold their secrets.
        self._workloads = {workload.name: workload for workload in self._run.plan.workloads}
        # A worker without a layer has to show that it has none of them.
        self._proofs = [
            each.proof for each in self._run.plan.scenarios if each is self._scenario or not self._scenario.layer
        ]
        names = (name for proof in self._proofs for name in (*proof.libraries, *proof.absent_libraries))
        # In the plan, ~ stands for this host's home.
        self._libraries = {name: os.path.expanduser(name) for name in names}  # noqa: PTH111
        # --timeout counts only the time spent on one cell, and not its waits for the others. A cell has one link.
        self._spent_s: dict[Link | None, float] = defaultdict(float)
        self._pauses = PauseWatch(shared.members)
        self._patience_s = math.inf

    def handle(self, request: rpc.WorkerRequest) -> object:
        link = request.link if isinstance(request, rpc.TakeTurn) else None
        self._shared.use_link(link)
        began, timeout_s = time.monotonic(), self._run.plan.timeout_s
        if isinstance(request, rpc.StartWorker | rpc.Load):
            self._spent_s.clear()
        is_free = isinstance(request, rpc.StartWorker | rpc.TestCause) or getattr(request, "is_check", False)
        if isinstance(request, rpc.KeepBusy):
            self._patience_s = request.patience_s
        left_s = min(timeout_s - (0 if is_free else self._spent_s[link]), self._patience_s)
        with self._delay_for(request):
            answer = self._handle(request, began + left_s)
        if isinstance(request, rpc.Rest):
            self._patience_s = math.inf
        self._spent_s[link] += 0 if is_free else time.monotonic() - began
        return answer

    def _delay_for(self, request: rpc.WorkerRequest) -> AbstractContextManager[None]:
        if not (isinstance(request, rpc.Load | rpc.TakeTurn) and request.undelayed):
            return nullcontext()
        assert self._shared.link
        return self._shared.link.changed(messages.Undelay())

    def _handle(self, request: rpc.WorkerRequest, deadline: float) -> object:
        server = self._shared.server
        match request:
            case rpc.StartWorker():
                return self._start(request, deadline)
            case rpc.StopWorker():
                self._child.stop()
                return None
            case rpc.Load(_, name) if self._workloads[name].trains and not self._scenario.mode.trains:
                raise FaultError(fault_with("its product file says that it cannot train", "unsupported"))
            case rpc.Load(undelayed=True):
                return replace(self._child.ask(request, deadline, server), undelayed=True)
            case rpc.TakeTurn():
                # A queue of requests may take as long again to empty.
                return self._take_turn(request, deadline + 2 * (request.seconds + request.warm_up_s))
            case rpc.ReadCpuUse():
                time.sleep(request.after_s)
                return read_cpu_use()
            case rpc.TestCause():
                return self._test_cause(request)
            case rpc.GiveEvidence():
                evidence = self._child.ask(request, deadline, server)
                evidence.libraries = [name for name, path in self._libraries.items() if path in evidence.libraries]
                if view := evidence.program:
                    view.lacking = [name for name, path in self._libraries.items() if path in view.lacking]
                evidence.printed = self._shared.printed()
                return evidence
            case _:
                return self._child.ask(cast(rpc.Request[object], request), deadline, server)

    def fork_server(self, request: rpc.StartWorker, deadline: float) -> ForkServer | None:
        # A command's worker imports little, and must show what the product maps into a new process.
        if request.module != "harness.worker":
            return None
        shipped = (self._workloads[name] for name in request.workloads if not self._workloads[name].is_users)
        modules = tuple(dict.fromkeys(imported_ahead(each, self._run.plan.device) for each in shipped))
        # With shipped models, native then still shares its fork server with the built-in product.
        served = self._run.plan.scenarios if modules else [self._scenario]
        modules += _FOR_OWN_DEVICES if any(each.mode.imports for each in served) else ()
        return self._shared.fork_server(request.worker.tenant, self._scenario.mode.env, deadline, modules)

    def _start(self, request: rpc.StartWorker, deadline: float) -> Startup:
        forks = self.fork_server(request, deadline)
        try:
            return self._start_from(forks, request, deadline)
        except FaultError as error:
            if not forks or error.fault.status == "timeout" or not self._scenario.mode.survives_fork:
                raise
        self._child.stop()
        startup = self._start_from(None, request, deadline)
        forks.give_up()
        return startup

    def _start_from(self, forks: ForkServer | None, request: rpc.StartWorker, deadline: float) -> Startup:
        plan, mode, shared, began = self._run.plan, self._scenario.mode, self._shared, time.monotonic()
        environment, cores = shared.environment(request.worker.tenant), self._run.cores
        workloads = [self._workloads[name] for name in request.workloads]
        prefix, env = environment.command(mode.prefix), environment.variables(mode.env)
        is_load_generator = any(isinstance(each.source, LlmServer) for each in workloads)
        self._child = Responder(
            functools.partial(
                shared.launch,
                "LLM server" if is_load_generator else "worker",
                [*([] if is_load_generator else prefix), *python_module(request.module)],
                environment.variables({}) if is_load_generator else env,
                forks,
                namespaces=shared.route.worker_namespaces if shared.route else (),
                # A server still needs the folder while it stops.
                scratch=None if shared.server else environment.scratch,
            )
        )
        shared.cleanup.callback(self._child.stop)
        attributes = tuple(number for proof in self._proofs for number in proof.cuda_attributes)
        settings = rpc.Configure(
            device=environment.fill(mode.device or plan.device),
            imports=mode.imports,
            grad_mode=plan.grad_mode,
            size=plan.size,
            seed=plan.seed,
            workloads=unpack(workloads, self._run.files, Path(environment.scratch)),
            watched_libraries=tuple(self._libraries.values()),
            watched_attributes=attributes if any(proof.asks_the_driver for proof in self._proofs) else None,
            timing_core=cores.timing.get(request.worker.tenant),
            scratch=environment.scratch,
        )
        if is_load_generator:
            # A scenario's own namespace reaches no model hub, and a server would retry for minutes.
            offline = {"HF_HUB_OFFLINE": "1"} if shared.route and shared.route.worker_namespaces else {}
            settings = replace(settings, program_env=env | offline, program_prefix=tuple(prefix))
        card = self._child.ask(settings, deadline, shared.server)
        # With the imports, so that a forked worker compares with a fresh one.
        return Startup(time.monotonic() - began + (forks.imports_s if forks else 0), card=card, cores=cores.usable)

    def _take_turn(self, request: rpc.TakeTurn, deadline: float) -> Turn:
        link = self._shared.link
        before = link.ask(messages.CountBytes()) if link else None
        self._pauses.restart()
        self._child.send(request)
        turn = self._child.answer(request, deadline, self._shared.server, self._pauses)
        turn.paused_s = self._pauses.paused_s
        # After the turn, since NVML takes the driver's locks. Throttling takes longer than this to end.
        turn.throttle_reasons = self._run.card.throttle_reasons() if self._run.card else None
        if link and before is not None and (after := link.ask(messages.CountBytes())) is not None:
            turn.sent_bytes, turn.received_bytes = after.sent - before.sent, after.received - before.received
        return turn

    def _test_cause(self, request: rpc.TestCause) -> CausalTest:
        """Two trials, or the median of three, so that one stall or one late start decides nothing."""
        steps = [self._held_step(request) for _ in range(2)]
        if min(steps) < 0.9 * request.held_s:
            steps.append(self._held_step(request))
        return CausalTest(held_s=request.held_s, step_s=median_low(steps))

    def _held_step(self, request: rpc.TestCause) -> float:
        """A link's RTT is raised. A local server has no link to slow, so it is frozen instead."""
        server, link, one_step = self._shared.server, self._shared.link, rpc.TakeTurn(request.worker)
        raised = messages.Hold(request.held_s)
        hold = server.frozen() if server and not self._scenario.link else link and link.changed(raised)
        assert hold
        # Only for one RTT, or a step of many round trips would take minutes.
        with hold:
            self._child.send(one_step)
            time.sleep(request.held_s)
        deadline = time.monotonic() + request.held_s + self._run.plan.timeout_s
        return self._child.answer(one_step, deadline, server).mean_step_s
