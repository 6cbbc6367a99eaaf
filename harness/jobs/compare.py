"""A whole comparison: resolve the plan, open the run folder, measure."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from harness.errors import HarnessError, UsageError
from harness.hosts.connection import LostAgentError
from harness.hosts.placement import open_hosts
from harness.measure.pool import Stopwatch
from harness.measure.rounds import Progress
from harness.measure.schedule import Schedule
from harness.measure.tenant_schedule import TenantSchedule
from harness.plan.options import Options
from harness.plan.redaction import redact
from harness.plan.resolve import resolve, resolve_scenarios
from harness.plan.secrets import redact_options, redact_plan, secrets_of
from harness.plan.user_files import user_files_of
from harness.results import resuming
from harness.results.records import FORMAT_VERSION, Header, Run
from harness.results.store import RunWriter, load_run, require_unused
from harness.rpc import requests as rpc
from harness.rpc.requests import Agent, require

RUNS = Path("runs")


class Comparison(NamedTuple):
    run: Run
    writer: RunWriter
    agent: Agent
    # Unlike the run's copy, its plan holds the secrets.
    preparation: rpc.Prepare
    stopwatch: Stopwatch

    @property
    def resuming_command(self) -> str:
        verb = "share" if self.run.header.plan.tenants else "compare"
        return f"harness {verb} --resume --run-dir {shlex.quote(str(self.writer.folder))}"

    def measure(self, progress: Progress) -> None:
        if self.run.header.finished_rounds is None:
            try:
                require(self.agent, self.preparation)
                schedule = TenantSchedule if self.run.header.plan.tenants else Schedule
                schedule(self.run, self.agent, self.writer, self.stopwatch, progress).complete()
            except LostAgentError as error:
                advice = f"what was measured is saved, so finish it with: {self.resuming_command}"
                raise HarnessError(f"{error}; {advice}") from error
            self.writer.finish(self.run)
        # The run is safe by now, and the working directory may be read-only.
        with suppress(OSError):
            self.writer.link_as(RUNS / "latest")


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
        scenarios = resolve_scenarios(options)  # A mistake in them should not wait for a host.
        agent, capabilities, hosts = stack.enter_context(open_hosts(options, scenarios, saved))
        plan = resolve(options, scenarios, capabilities)
        token = os.environ.get("HARNESS_VGPU_TOKEN", "") if options.server else token_hex(16)
        preparation = rpc.Prepare(
            plan, capabilities.machine.card, token, {} if options.runs_here else user_files_of(plan)
        )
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
        yield Comparison(saved or Run(header, []), writer, agent, preparation, stopwatch)


def _create(folder: Path | None, started: datetime, header: Header) -> RunWriter:
    if folder:
        return RunWriter.create(folder, header)
    name = started.strftime("%Y-%m-%dT%H%M%SZ")
    try:
        return RunWriter.create(RUNS / name, header)
    except UsageError:  # Another run began in the same second.
        return RunWriter.create(RUNS / f"{name}-{os.getpid()}", header)
