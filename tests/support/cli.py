"""Runs the real command, and finds what it leaves behind."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

HARNESS = [sys.executable, "-P", "-m", "harness"]
SUPPORT = Path(__file__).parent
REPOSITORY = SUPPORT.parents[1]
# Both as Python names them and as they are, since its installation may be reached through a link.
PYTHON_FOLDERS = {each for name in (sys.base_prefix, sys.prefix) for each in (Path(name), Path(name).resolve())}
ONE_ROUND = ("--time-budget", "1s")


def workload(function):
    return f"{SUPPORT / 'workloads.py'}:{function}"


class Harness:
    """Every process of its runs inherits a mark, by which strays are found."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.scratch = self.folder / "tmp"
        self.scratch.mkdir(exist_ok=True)
        self.mark = uuid.uuid4().hex
        self.env = os.environ | {"HARNESS_TEST_MARK": self.mark, "TMPDIR": str(self.scratch)}
        self.prefix = []

    def start(self, *arguments):
        return subprocess.Popen(
            [*self.prefix, *HARNESS, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def __call__(self, *arguments):
        process = self.start(*arguments)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def summary(self, *arguments):
        result = self(*arguments, "--format", "json")
        assert result.returncode in (0, 1) and result.stdout, result.stderr
        summary = json.loads(result.stdout)
        summary["exit_code"] = result.returncode
        summary["cell"] = {(cell["workload"].split("py:")[-1], cell["scenario"]): cell for cell in summary["cells"]}
        return summary

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HARNESS_TEST_MARK") == self.mark:
                    found.append(process)
        return found

    def leftovers(self, patience_s=0.0):
        wait_until(lambda: not self.processes(), patience_s, must=False)
        return [process.cmdline() for process in self.processes()] + list(self.scratch.glob("harness-*"))


def statuses(summary):
    return {cell: fields["status"] for cell, fields in summary["cell"].items()}


def causes(summary):
    return {cell: fields["cause"] for cell, fields in summary["cell"].items() if fields["cause"]}


def wait_until(condition, patience_s=120.0, must=True):
    deadline = time.monotonic() + patience_s
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert met or not must
