"""A whole comparison: resolve the plan, open the run folder, measure."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex

from harness import protocol
from harness.errors import HarnessError, UsageError
from harness.hosts.connection import LostAgentError
from harness.hosts.placement import open_hosts
from harness.measure.crew import Stopwatch
from harness.measure.schedule import Progress, Schedule
from harness.plan.model import Plan
from harness.plan.options import Options
from harness.plan.resolve import resolve, resolve_scenarios
from harness.plan.secrets import redact_options, redact_plan, secrets_of
from harness.plan.sources import Sources, sources_of
from harness.protocol import Agent, require
from harness.redaction import redact
from harness.results import resuming
from harness.results.records import FORMAT_VERSION, Header, Run
from harness.results.store import RunWriter, load_run, require_unused

RUNS = Path("runs")


@dataclass(frozen=True)
class Comparison:
    run: Run
    writer: RunWriter
    agent: Agent
    # Unlike the run's copy, this one holds its secrets.
    plan: Plan
    sources: Sources
    stopwatch: Stopwatch

    def measure(self, progress: Progress) -> None:
        if self.run.header.finished_rounds is None:
            try:
                require(self.agent, self._preparation())
                Schedule(self.run, self.agent, self.writer, self.stopwatch, progress).complete()
            except LostAgentError as error:
                resume = f"harness compare --resume --run-dir {shlex.quote(str(self.writer.folder))}"
                raise HarnessError(f"{error}; what was measured is saved, so finish it with: {resume}") from error
            self.writer.finish(self.run)
        # The run is safe by now, and the working directory may be read-only.
        with suppress(OSError):
            self.writer.link_as(RUNS / "latest")

    def _preparation(self) -> protocol.Prepare:
        card, network = self.run.header.machine.card, self.plan.network
        token = os.environ.get("HARNESS_VGPU_TOKEN", "") if network and network.server else token_hex(16)
        return protocol.Prepare(self.plan, card, token, self.sources)


@contextmanager
def open_comparison(options: Options, arguments: list[str], folder: Path | None, resume: bool) -> Iterator[Comparison]:
    """Bad input is refused here, before a folder is made. Leaving ends every process."""
    with ExitStack() as stack:
        saved = None
        if resume:
            folder = folder or resuming.latest_run(RUNS)
            writer = stack.enter_context(closing(RunWriter(folder)))
            saved = load_run(folder)
            options = resuming.with_saved_options(options, saved.header.options)
        elif folder:
            require_unused(folder)
        stopwatch = Stopwatch(time.monotonic, saved.rounds[-1].elapsed_s if saved and saved.rounds else 0.0)
        started = datetime.now(UTC)
        resolve_scenarios(options)  # A mistake in them should not wait for a host.
        agent, capabilities, hosts = stack.enter_context(open_hosts(options, saved))
        plan = resolve(options, capabilities)
        sources = {} if options.runs_here else sources_of(plan)
        secrets = secrets_of(plan, options.set or ())
        header = Header(
            format_version=FORMAT_VERSION,
            started=started.isoformat(timespec="seconds"),
            command=shlex.join(redact(argument, secrets) for argument in arguments),
            options=redact_options(options, secrets),
            plan=redact_plan(plan, secrets),
            machine=capabilities.machine,
            hosts=hosts,
        )
        if saved:
            resuming.require_same_settings(saved.header, header)
        else:
            writer = stack.enter_context(closing(_create(folder, started, header)))
        yield Comparison(saved or Run(header, []), writer, agent, plan, sources, stopwatch)


def _create(folder: Path | None, started: datetime, header: Header) -> RunWriter:
    if folder:
        return RunWriter.create(folder, header)
    name = started.strftime("%Y-%m-%dT%H%M%SZ")
    try:
        return RunWriter.create(RUNS / name, header)
    except UsageError:  # Another run began in the same second.
        return RunWriter.create(RUNS / f"{name}-{os.getpid()}", header)
