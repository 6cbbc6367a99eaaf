"""A worker that times a whole program as one step."""

import os
import threading
import time
from contextlib import suppress

import psutil

from harness.errors import HarnessError
from harness.plan.model import Command
from harness.plan.patterns import WALL_TIME, groups_in
from harness.results.records import Evidence, Figure, ProgramView, Turn
from harness.rpc.child import serve_parent
from harness.rpc.requests import Configure, GiveEvidence, TakeTurn
from harness.worker.evidence import gather_evidence
from harness.worker.figure import figure_in
from harness.worker.libraries import mapped_files
from harness.worker.program import Program

_FIRST_LOOK_S, _LONGEST_PAUSE_S = 0.01, 1.0
_Requests = Configure | TakeTurn | GiveEvidence


class _CommandRunner:
    _settings: Configure
    _command: Command

    def __init__(self) -> None:
        self._details: dict[str, str] = {}
        self._view: ProgramView | None = None
        # Of the busiest process of each run. A shell that has the library says nothing about the program.
        self._mapped: list[set[str]] = []

    def handle(self, request: _Requests) -> Turn | Evidence | None:
        if isinstance(request, Configure):
            assert isinstance(request.workloads[0].source, Command)
            self._settings, self._command = request, request.workloads[0].source
            return None
        return self._turn() if isinstance(request, TakeTurn) else self._evidence()

    def _turn(self) -> Turn:
        started_s = time.time()
        duration_ns, output = self._run()
        figures = [Figure([duration_ns], started_s, WALL_TIME)]
        for group in groups_in(self._command.patterns):
            figure, matches = figure_in(output, group)
            figure.started_s = started_s
            figures.append(figure)
            if matches > 1:
                self._details["matches"] = str(matches)
        return Turn(figures)

    def _evidence(self) -> Evidence:
        # A program too brief to be seen has at least this process's environment.
        evidence = gather_evidence(self._settings, [], self._mapped[-1] if self._mapped else mapped_files(os.getpid()))
        evidence.details = self._details | ({} if self._mapped else {"libraries": "unseen"})
        evidence.program = self._view
        return evidence

    def _run(self) -> tuple[int, str]:
        ended = threading.Event()
        began = time.perf_counter_ns()
        program = Program(self._settings, self._command.line, self._command.directory)
        watcher = threading.Thread(target=self._watch, args=(program.process.pid, ended), daemon=True)
        watcher.start()
        code = program.process.wait()
        duration_ns = time.perf_counter_ns() - began
        ended.set()
        watcher.join()
        if code:
            raise HarnessError(f"the command {program.ending()}")
        self._view = program.view()
        return duration_ns, program.output()

    def _watch(self, pid: int, ended: threading.Event) -> None:
        """Looks less and less often, so that a long program is hardly disturbed."""
        seen: dict[int, tuple[float, set[str]]] = {}
        pause_s = _FIRST_LOOK_S
        while not ended.wait(pause_s):
            pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)
            with suppress(psutil.Error, OSError):
                shell = psutil.Process(pid)
                for process in (shell, *shell.children(recursive=True)):
                    if mapped := mapped_files(process.pid):
                        seen[process.pid] = (sum(process.cpu_times()[:2]), mapped)
        if seen:
            # Among equals the last to start, which is the program and not its shell.
            self._mapped.append(max(reversed(seen.values()), key=lambda sighting: sighting[0])[1])


if __name__ == "__main__":
    serve_parent(_Requests, _CommandRunner().handle)
