"""Turns a shell on another host into an agent.

The host runs plain `sh`, which reads a script from the stream. So no login shell parses anything, and no setting shows
in a list of processes.
"""

import inspect
import io
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any, cast

from harness.errors import UsageError
from harness.hosts import identity
from harness.hosts.connection import ANSWERS, AgentConnection
from harness.plan.redaction import redact, secrets_in
from harness.rpc.channel import GREETING, Channel

SILENCE_S = 30.0
# Where the command that mends a missing harness puts it.
OWN_VENV = "~/.venvs/harness"

_GREETING_TIMEOUT_S = 120
_MAX_NOISE_LINES, _MAX_LINE_BYTES = 10_000, 8 << 10
# A server gets 12 s to stop.
_CLEAN_UP_S = 20

_SCRIPT = """{{
{preamble}
try() {{
  "$1" -P -c {identify} {expected} </dev/null 2>/dev/null || return
  case $1 in /*) PATH=${{1%/*}}:$PATH; esac
  exec "$1" -P -m harness.agent {silence_s}
}}
try_beside() {{ [ -x "$1" ] && try "$(dirname "$(readlink -f "$1")")/python"; }}
{search}
exit 127
}}
"""
_SEARCH = """try_beside "$(command -v harness)"
try python3
try {same_path}
for found in {own_venv}/bin/harness ~/.local/bin/harness ~/.venv/bin/harness ~/*/.venv/bin/harness; do
  try_beside "$found"
done
try_beside "$("${{SHELL:-sh}}" -lc 'echo; command -v harness' </dev/null 2>/dev/null | tail -n 1)"
"""


class Shell(io.RawIOBase):
    """The standard streams of `sh` on a host. Reading raises TimeoutError, and writing sends everything."""

    errors = b""

    def set_timeout(self, seconds: float) -> None:
        raise NotImplementedError

    def end_input(self) -> None:
        raise NotImplementedError

    def hang_up(self) -> None:
        """Also frees a thread that is writing to a host which takes nothing in."""
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def note_errors(self, printed: bytes) -> None:
        self.errors = (self.errors + printed)[-_MAX_LINE_BYTES:]

    def last_error(self) -> str:
        return self.errors.decode(errors="replace").strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Launch:
    host: str
    # The fix for a missing harness or, given its interpreter, for a different one.
    mend: Callable[[str | None], str]
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    silence_s: float = SILENCE_S
    first_line: str = ""


@contextmanager
def remote_agent(shell: Shell, launch: Launch) -> Iterator[AgentConnection]:
    def last_words() -> str:
        return f" ({redact(words, secrets_in(launch.env))})" if (words := shell.last_error()) else ""

    def on_loss(error: Exception) -> str:
        shell.hang_up()
        if isinstance(error, TimeoutError):
            return f"lost the connection to {launch.host}, which was silent for {launch.silence_s:g} s"
        return f"lost the connection to {launch.host}{last_words()}"

    with closing(shell):
        reader = io.BufferedReader(cast(Any, shell))
        shell.set_timeout(_GREETING_TIMEOUT_S)
        try:
            shell.write(_script(launch).encode())
            _await_greeting(reader, launch, last_words)
        except OSError as error:
            raise UsageError(
                f"the shell on {launch.host} did not start the harness: {str(error) or 'no answer'}{last_words()}; "
                "check that nothing in its start-up files waits for input"
            ) from error
        shell.errors = b""  # They were the login's.
        shell.set_timeout(launch.silence_s)
        channel = Channel(reader, cast(IO[bytes], shell), ANSWERS)
        channel.keep_alive(launch.silence_s)
        connection = AgentConnection(channel, on_loss)
        try:
            yield connection
        finally:
            channel.fall_silent()
            with suppress(OSError):
                shell.end_input()
            connection.wait_for_end(_CLEAN_UP_S)


def _script(launch: Launch) -> str:
    exports = [f"export {name}={shlex.quote(value)}" for name, value in launch.env.items()]
    if launch.python is None:
        search = _SEARCH.format(same_path=shlex.quote(sys.executable), own_venv=OWN_VENV)
    elif launch.python.startswith("~/"):
        search = f"try ~/{shlex.quote(launch.python[2:])}"
    else:
        search = f"try {shlex.quote(launch.python)}"
    return _SCRIPT.format(
        preamble="\n".join([launch.first_line, *exports]),
        identify=shlex.quote(inspect.getsource(identity)),
        expected=shlex.quote(identity.identity()),
        silence_s=launch.silence_s,
        search=search,
    )


def _await_greeting(reader: IO[bytes], launch: Launch, last_words: Callable[[], str]) -> None:
    """Skips whatever the login prints."""
    found: dict[str, str] = {}
    for _ in range(_MAX_NOISE_LINES):
        line = reader.readline(_MAX_LINE_BYTES)
        if line == GREETING:
            return
        if not line:
            break
        if (text := line.decode(errors="replace").strip()).startswith(identity.FOUND):
            version, _, python = text.removeprefix(identity.FOUND).partition(" ")
            found.setdefault(version, python)
    else:
        raise UsageError(f"the login on {launch.host} prints without end; silence its start-up files")
    own = identity.identity()
    if own in found:
        raise UsageError(f"the harness on {launch.host} did not start{last_words()}; {launch.mend(found[own])}")
    for version, python in found.items():
        raise UsageError(f"{launch.host} has harness {version}, and this is {own}; {launch.mend(python)}")
    where = f"for {launch.python} on {launch.host}" if launch.python else f"on {launch.host}"
    raise UsageError(f"found no harness {where}{last_words()}; {launch.mend(None)}")
