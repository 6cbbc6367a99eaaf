"""The run folder: `run.json`, one file a round, and logs. Every JSON file appears whole or not at all."""

import fcntl
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from harness.errors import HarnessError, UsageError
from harness.plan.files import read_text
from harness.plan.measures import LATENCY
from harness.plan.model import Plan
from harness.results.atomic import replace_file
from harness.results.migration import Json, upgrade_header, upgrade_round
from harness.results.records import FORMAT_VERSION, REQUESTS, Header, Number, Round, Run

HEADER = "run.json"
MAX_FILE_BYTES = 512 << 20
_COPY_AGAIN = "copy it again from the original"


class _Versioned(msgspec.Struct):
    format_version: Number


def log_name(scenario: str) -> str:
    """Relative to the run folder."""
    return f"logs/{file_name(scenario)}.log"


def file_name(name: str) -> str:
    safe = re.sub(r"[^\w.-]", "_", name)
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def load_run(folder: Path) -> Run:
    if not (folder / HEADER).is_file():
        raise UsageError(f"{folder} is not a run: it has no {HEADER}; give a folder that `harness compare` wrote")
    version = _read(folder / HEADER, _Versioned).format_version
    if version > FORMAT_VERSION:
        raise UsageError(f"{folder} has run format {version}, newer than {FORMAT_VERSION}; upgrade the harness")
    header = _read(folder / HEADER, Header, upgrade_header if version == 1 else None)
    count = header.finished_rounds or len(list(folder.glob("rounds/[0-9]*.json")))
    return Run(header, [_read_round(folder, number, header.plan, version) for number in range(1, count + 1)])


def is_part_of(results: Path, file: Path) -> bool:
    """Whether a file is those results, or one that their run folder needs."""
    own, target = results.resolve(), file.resolve()
    return target in (own, own / HEADER) or any(target.is_relative_to(own / name) for name in ("rounds", "logs"))


def require_unused(folder: Path) -> None:
    try:
        used = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    except OSError as error:
        raise UsageError(f"cannot use {folder}: {error.strerror}; choose another --run-dir") from error
    if used:
        raise UsageError(f"{folder} already holds files; choose another --run-dir, or add --resume to finish its run")


class RunWriter:
    """Owns a run folder until it is closed or the process ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another harness is writing {folder}; wait for it to end") from None
        except OSError as error:
            raise UsageError(f"cannot open {folder}: {error.strerror}; check --run-dir") from error

    @classmethod
    def create(cls, folder: Path, header: Header) -> "RunWriter":
        try:
            require_unused(folder)
            if not folder.exists():
                # The folder takes its name only once it can be opened.
                folder.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as staging:
                    staged = Path(staging, "run")
                    _write(staged / HEADER, header)
                    staged.rename(folder)
                return cls(folder)
            # It may be a mount point, which cannot be replaced.
            writer = cls(folder)
            require_unused(folder)
            _write(folder / HEADER, header)
            return writer
        except OSError as error:
            raise UsageError(f"cannot create {folder}: {error.strerror}; choose another --run-dir") from error

    def save_round(self, measured: Round) -> None:
        with self._saving():
            _write(_round_path(self.folder, measured.number), measured)

    def append_log(self, scenario: str, text: str) -> None:
        self._append(self.folder / log_name(scenario), text)

    def keep_file(self, scenario: str, name: str, text: str) -> None:
        self._append(self.folder / "logs" / file_name(scenario) / file_name(name), text)

    def _append(self, path: Path, text: str) -> None:
        with self._saving():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(text)

    def finish(self, run: Run) -> None:
        run.header.finished_rounds = len(run.rounds)
        with self._saving():
            _write(self.folder / HEADER, run.header)

    def link_as(self, link: Path) -> None:
        link.parent.mkdir(exist_ok=True)
        staged = link.with_name(f".{link.name}-{os.getpid()}")
        staged.symlink_to(os.path.relpath(self.folder.resolve(), link.parent.resolve()))
        try:
            staged.replace(link)
        finally:
            staged.unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._lock)

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HarnessError(
                f"cannot write to {self.folder}: {error.strerror}; what was saved is intact, "
                "so make room and run again with --resume"
            ) from error


def _round_path(folder: Path, number: int) -> Path:
    return folder / "rounds" / f"{number:03}.json"


def _read_round(folder: Path, number: int, plan: Plan, version: int) -> Round:
    path = _round_path(folder, number)
    measured = _read(path, Round, (lambda old: upgrade_round(old, plan)) if version == 1 else None)
    if measured.number != number:
        raise UsageError(f"{path} holds round {measured.number}; {_COPY_AGAIN}")
    metrics = {each.name: [each.metric, *(own.metric for own in each.measures)] for each in plan.workloads}
    scenarios = {each.name for each in plan.scenarios}
    for sample in (*measured.checks, *measured.samples):
        cell = f"{sample.workload} under {sample.scenario}"
        if sample.workload not in metrics or sample.scenario not in scenarios:
            raise UsageError(f"{path} holds {cell}, which is not in the run's plan; {_COPY_AGAIN}")
        if sample.tenant > (len(plan.tenants) or 1):
            raise UsageError(f"{path} holds tenant {sample.tenant}, who is not in the run's plan; {_COPY_AGAIN}")
        names = [*metrics[sample.workload], *([LATENCY, REQUESTS] if sample.arrivals_per_s else [])]
        if not (sample.fault or (sample.evidence and all(map(sample.figures, names)))):
            raise UsageError(f"{path} has no figure, or no evidence, for {cell}; {_COPY_AGAIN}")
    return measured


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    replace_file(path, msgspec.json.encode(value) + b"\n")


def _read[T](path: Path, schema: type[T], upgrade: Callable[[Json], Json] | None = None) -> T:
    text = read_text(path, MAX_FILE_BYTES, "copy the whole run folder")
    try:
        if upgrade:
            return msgspec.convert(upgrade(msgspec.json.decode(text)), schema, str_keys=True)
        return msgspec.json.decode(text, type=schema)
    # The last three come from a file that is not of the format which the migration takes it for.
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} is cut off or damaged ({error}); {_COPY_AGAIN}") from error
