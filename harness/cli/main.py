"""Verbs import what they need when they run, so that --help stays quick."""

import atexit
import gc
import os
import sys

import typer

from harness.cli.check import check
from harness.cli.compare import compare
from harness.cli.doctor import doctor
from harness.cli.flags import Command
from harness.cli.listing import list_known
from harness.cli.report import report
from harness.cli.serve import serve
from harness.cli.share import share
from harness.cli.sweep import sweep
from harness.errors import HarnessError, UsageError

app = typer.Typer(
    help="Measure what a virtual or remote GPU costs your models.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for verb in (compare, sweep, share, report, check, doctor, list_known, serve):
    app.command("list" if verb is list_known else None, cls=Command)(verb)


def main() -> None:
    # Collections during imports and at the exit free next to nothing, and take a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Tables hold ± and ≈ whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="harness", standalone_mode=False))
    except HarnessError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see --help", UsageError.exit_code)
    except UnicodeError:
        _fail("an argument is not valid UTF-8; rename that file or retype it", UsageError.exit_code)
    except OSError as error:
        # Output that could not be written would fail once more as the interpreter exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        _fail(f"{error}; check the path and the free space", UsageError.exit_code if error.filename else 1)


def _fail(message: str, exit_code: int) -> None:
    print(f"harness: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(exit_code)
