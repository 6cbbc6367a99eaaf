"""Only a key that known_hosts holds is trusted.

`ssh-keygen -F` finds the lines, since paramiko understands neither wildcards nor @revoked and @cert-authority.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

import paramiko

from harness.errors import UsageError
from harness.hosts.ssh.config import HostConfig, run_openssh


class _Entry(NamedTuple):
    marker: str
    kind: str
    key: str
    file: Path


class KnownKeys:
    def __init__(self, host: HostConfig) -> None:
        self._host = host
        self._entries = [entry for file in host.known_hosts_files for entry in _entries(host.known_as, file)]
        self._trusted = [entry for entry in self._entries if not entry.marker]

    def preferred_first(self, algorithms: tuple[str, ...]) -> list[str]:
        """Or a host with several keys could show one that was never recorded."""
        kinds = {entry.kind for entry in self._trusted}
        return sorted(algorithms, key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in kinds)

    def require(self, key: paramiko.PKey) -> None:
        host, shown = self._host, f"{key.get_name()} {key.fingerprint}"
        same = {entry.marker: entry.file for entry in self._entries if entry.key == key.get_base64()}
        if "@revoked" in same:
            raise UsageError(
                f"the host key of {host.destination} ({shown}) is revoked in {same['@revoked']}; replace it"
            )
        if "" in same:
            return
        record = f"record it with `{host.ssh_command} true`"
        if self._trusted:
            forget = shlex.join(["ssh-keygen", "-R", host.known_as, "-f", str(self._trusted[0].file)])
            raise UsageError(
                f"the host key of {host.destination} has changed to {shown}, so this may be another machine; "
                f"if that key is right, run `{forget}`, then {record}"
            )
        if any(entry.marker == "@cert-authority" for entry in self._entries):
            plain = f"{host.ssh_command} -o HostKeyAlgorithms='-*-cert-*' true"
            record = f"record it with `{plain}`, since the harness does not check host certificates"
        raise UsageError(f"the host key of {host.destination} is unknown; if {shown} is right, {record}")


def _entries(name: str, file: Path) -> list[_Entry]:
    if not file.is_file():
        return []
    lines = run_openssh("ssh-keygen", "-F", name, "-f", str(file)).stdout.splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    marked = [row if row[0].startswith("@") else ["", *row] for row in rows if row]
    return [_Entry(row[0], row[2], row[3], file) for row in marked if len(row) > 3]
