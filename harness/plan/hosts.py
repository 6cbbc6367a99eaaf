"""Where a run is measured: `--client-host`, `--server-host` and their tables in `harness.toml`."""

import re
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from harness.errors import UsageError
from harness.plan.model import Frozen
from harness.plan.options import Options

_SSH = re.compile(r"ssh://((?:\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?)/?", re.ASCII)

_VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
Variables = dict[_VariableName, Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]]


class SshSettings(Frozen, frozen=True):
    python: str | None = None
    env: Variables = {}
    # Where the workers' host finds this one, when it is the server's.
    address: str | None = None


class Host(NamedTuple):
    kind: Literal["ssh", "k8s"]
    # [USER@]HOST[:PORT], or a namespace.
    name: str
    bare_name: str


def parse_hosts(options: Options) -> tuple[Host | None, Host | None]:
    """The client's and the server's."""
    client = None if options.client_host is None else _parse(options.client_host, "--client-host")
    server = None if options.server_host is None else _parse(options.server_host, "--server-host")
    if server and (options.server or options.interface):
        raise UsageError("--server-host starts the server and shapes its link; leave out --server and --interface")
    return client, server


def _parse(text: str, flag: str) -> Host:
    if (match := _SSH.fullmatch(text)) and 0 < int(match[3] or 22) < 65536:
        return Host("ssh", match[1], match[2])
    # The text is not repeated, since it may hold a password.
    raise UsageError(f"{flag} is not ssh://[USER@]HOST[:PORT]; write it like ssh://gpu1, with no password or path")
