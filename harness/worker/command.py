"""A worker that times a whole program as one step."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress

import psutil

from harness.errors import HarnessError
from harness.plan.model import Command
from harness.results.records import Evidence, Figure, Turn
from harness.rpc.child import serve_parent
from harness.rpc.requests import Configure, GiveEvidence, TakeTurn
from harness.worker.evidence import gather_evidence
from harness.worker.figure import figure_in
from harness.worker.libraries import mapped_files

_FIRST_LOOK_S, _LONGEST_PAUSE_S = 0.01, 1.0
_KEPT_LINES, _MAX_LINE_BYTES = 10_000, 8 << 10
_Requests = Configure | TakeTurn | GiveEvidence


class _CommandRunner:
    _settings: Configure
    _command: Command

    def __init__(self) -> None:
        self._details: dict[str, str] = {}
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
        figures = [Figure([duration_ns], started_s, "wall_time")]
        if self._command.pattern is not None:
            printed = figure_in(output, re.compile(self._command.pattern, re.MULTILINE))
            if printed.matches > 1:
                self._details["matches"] = str(printed.matches)
            figures.append(Figure([printed.nanoseconds], started_s, "reported_time"))
        return Turn(figures)

    def _evidence(self) -> Evidence:
        # A program too brief to be seen has at least this process's environment.
        evidence = gather_evidence(self._settings, [], self._mapped[-1] if self._mapped else mapped_files(os.getpid()))
        evidence.details = self._details | ({} if self._mapped else {"libraries": "unseen"})
        return evidence

    def _run(self) -> tuple[int, str]:
        lines: deque[str] = deque(maxlen=_KEPT_LINES)
        ended = threading.Event()
        began = time.perf_counter_ns()
        shell = subprocess.Popen(
            self._command.line,
            shell=True,
            cwd=self._command.directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        helpers = [
            threading.Thread(target=self._watch, args=(shell.pid, ended), daemon=True),
            threading.Thread(target=_copy_output, args=(shell, lines), daemon=True),
        ]
        for helper in helpers:
            helper.start()
        code = shell.wait()
        duration_ns = time.perf_counter_ns() - began
        ended.set()
        for helper in helpers:
            helper.join(_LONGEST_PAUSE_S)  # A daemon that it left behind may keep the pipe open.
        if code:
            last_words = next((line.strip() for line in reversed(list(lines)) if line.strip()), "it printed nothing")
            raise HarnessError(f"the command exited with code {code}: {last_words}")
        return duration_ns, "".join(list(lines))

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


def _copy_output(shell: "subprocess.Popen[bytes]", lines: deque[str]) -> None:
    assert shell.stdout is not None
    with shell.stdout:
        while line := shell.stdout.readline(_MAX_LINE_BYTES):
            sys.stdout.buffer.write(line)
            lines.append(line.decode(errors="replace"))
    if lines and not lines[-1].endswith("\n"):
        print()  # The agent reads whole lines.


if __name__ == "__main__":
    serve_parent(_Requests, _CommandRunner().handle)
