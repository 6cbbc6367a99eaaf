"""What `~/.ssh/config` says of a host. `ssh -G` reads it, since paramiko follows neither Include nor most of Match."""

import os
import pwd
import re
import shutil
import socket
import subprocess
from collections import defaultdict
from pathlib import Path

from harness.errors import UsageError
from harness.hosts.remote import SILENCE_S

_CONNECT_TIMEOUT_S = 20


def run_openssh(*command: str) -> "subprocess.CompletedProcess[str]":
    if not shutil.which(command[0]):
        raise UsageError(f"there is no program {command[0]} to read ~/.ssh with; install OpenSSH's client")
    return subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)


class HostConfig:
    def __init__(self, destination: str) -> None:
        """`destination` is [USER@]HOST[:PORT], and HOST may be an alias."""
        self.destination = destination
        # OpenSSH takes the account's home for ~, whatever HOME says.
        self._accounts_home, own_file = _accounts_home(), Path.home() / ".ssh/config"
        files = [] if Path.home() == self._accounts_home else ["-F", str(own_file) if own_file.exists() else "none"]
        dump = run_openssh("ssh", "-TG", *files, "--", f"ssh://{destination}")
        if dump.returncode:
            raise UsageError(f"ssh cannot read the settings of {destination}: {dump.stderr.strip()}; correct that")
        self._values: dict[str, list[str]] = defaultdict(list)
        for key, _, value in (line.partition(" ") for line in dump.stdout.splitlines()):
            self._values[key].append(value)
        self.hostname, self.port, self.user = self._one("hostname"), int(self._one("port")), self._one("user")

    @property
    def ssh_command(self) -> str:
        return f"ssh {'ssh://' * (':' in self.destination)}{self.destination}"

    @property
    def known_as(self) -> str:
        """Its name in known_hosts."""
        return self._one("hostkeyalias") or (self.hostname if self.port == 22 else f"[{self.hostname}]:{self.port}")

    @property
    def known_hosts_files(self) -> list[Path]:
        lists = filter(None, (self._one("userknownhostsfile"), self._one("globalknownhostsfile")))
        return [self._path(name) for names in lists for name in re.split(r" (?=[/~])", names)]

    @property
    def identity_files(self) -> list[Path]:
        return [self._path(name) for name in self._values["identityfile"]]

    @property
    def identities_only(self) -> bool:
        return self._one("identitiesonly") == "yes"

    @property
    def agent_socket(self) -> str | None:
        if self._values["identityagent"] == ["none"]:
            return None
        named = self._one("identityagent") or "SSH_AUTH_SOCK"
        is_variable = named == "SSH_AUTH_SOCK" or named.startswith("$")
        return os.environ.get(named.removeprefix("$")) if is_variable else str(self._path(named))

    @property
    def jumps(self) -> list[str]:
        return [jump.removeprefix("ssh://") for jump in self._expand(self._one("proxyjump")).split(",") if jump]

    @property
    def proxy_command(self) -> str:
        return self._expand(self._one("proxycommand"))

    @property
    def connect_timeout_s(self) -> float:
        return int(self._one("connecttimeout") or 0) or _CONNECT_TIMEOUT_S

    @property
    def silence_s(self) -> float:
        return int(self._one("serveraliveinterval")) * int(self._one("serveralivecountmax")) or SILENCE_S

    def _one(self, key: str) -> str:
        return next((value for value in self._values[key] if value != "none"), "")

    def _path(self, text: str) -> Path:
        path = Path(os.path.expanduser(os.path.expandvars(self._expand(text))))  # noqa: PTH111
        if path.is_relative_to(self._accounts_home / ".ssh"):
            return Path.home() / path.relative_to(self._accounts_home)
        return path

    def _expand(self, text: str) -> str:
        tokens = {
            "%": "%",
            "d": str(Path.home()),
            "h": self.hostname,
            "i": str(os.getuid()),
            "l": socket.gethostname(),
            "n": self._one("host"),
            "p": str(self.port),
            "r": self.user,
            "u": pwd.getpwuid(os.getuid()).pw_name,
        }
        return re.sub(r"%(.)", lambda match: tokens.get(match[1], match[0]), text)


def _accounts_home() -> Path:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        raise UsageError(f"OpenSSH needs an account for user {os.getuid()}; add one to /etc/passwd") from None
