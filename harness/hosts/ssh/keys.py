"""Logs in with the keys of ssh-agent, and then with key files."""

import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from harness.errors import UsageError
from harness.hosts.ssh.config import HostConfig


def log_in(transport: paramiko.Transport, host: HostConfig) -> None:
    own, locked = [], []
    for file in filter(Path.is_file, host.identity_files):
        try:
            own.append(paramiko.PKey.from_path(file))
        # A passphrase shows as a TypeError.
        except (TypeError, ValueError, OSError, UnsupportedAlgorithm, paramiko.SSHException, UnknownKeyType):
            locked.append(file)
    named = {key.get_base64() for key in own} | {word for file in locked for word in _public_words(file)}
    with ExitStack() as stack:
        held = [key for key in _agents_keys(host, stack) if key.get_base64() in named or not host.identities_only]
        # A server ends the connection after a few keys, so those that the settings name go first.
        keys = sorted([*held, *own], key=lambda key: key.get_base64() not in named)
        for key in keys:
            with suppress(paramiko.SSHException, EOFError):
                transport.auth_publickey(host.user, key)
            if transport.is_authenticated():
                return
    if locked:
        fix = f"{locked[0]} has a passphrase or cannot be read, so load it with `ssh-add {locked[0]}`"
    else:
        fix = "the harness sends no password, so authorise a key with ssh-copy-id, or set User and IdentityFile"
    raise UsageError(f"{host.destination} did not let {host.user} in with any of {len(keys)} key(s); {fix}")


def _public_words(file: Path) -> list[str]:
    public = file if file.suffix == ".pub" else Path(f"{file}.pub")
    return public.read_text(errors="replace").split() if public.is_file() else []


def _agents_keys(host: HostConfig, stack: ExitStack) -> tuple[paramiko.PKey, ...]:
    """paramiko's own Agent knows only SSH_AUTH_SOCK, and not IdentityAgent."""
    agent = AgentSSH()
    if path := host.agent_socket:
        connection = stack.enter_context(socket.socket(socket.AF_UNIX))
        # As with ssh, an agent that has gone leaves the key files.
        with suppress(OSError, paramiko.SSHException):
            connection.connect(path)
            agent._connect(connection)  # type: ignore[attr-defined]
    return agent.get_keys()
