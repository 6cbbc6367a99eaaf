"""Verbs import what they need when they run, so that --help stays quick."""

import sys

import typer

from harness.cli.compare import compare
from harness.cli.doctor import doctor
from harness.cli.listing import list_known
from harness.cli.report import report
from harness.cli.serve import serve
from harness.cli.sweep import sweep
from harness.errors import HarnessError, UsageError

app = typer.Typer(
    help="Measure what a virtual or remote GPU costs your models.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(compare)
app.command()(sweep)
app.command()(report)
app.command()(doctor)
app.command("list")(list_known)
app.command()(serve)


def main() -> None:
    # Tables hold ± and ≈ whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="harness", standalone_mode=False))
    except HarnessError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see --help", UsageError.exit_code)


def _fail(message: str, exit_code: int) -> None:
    print(f"harness: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(exit_code)
