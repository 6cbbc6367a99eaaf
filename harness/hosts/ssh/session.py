"""Reaches a host, through its jump hosts, and starts an agent there."""

import logging
import shlex
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import paramiko

from harness.errors import UsageError
from harness.hosts.connection import AgentConnection
from harness.hosts.remote import OWN_VENV, Launch, Shell, remote_agent
from harness.hosts.ssh.config import HostConfig
from harness.hosts.ssh.host_keys import KnownKeys
from harness.hosts.ssh.keys import log_in
from harness.plan.hosts import SshSettings

_MAX_JUMPS = 8
_CHUNK_BYTES = 64 << 10
_FAILURES = (OSError, EOFError, paramiko.SSHException)

# Or its thread prints a traceback for every failure that is also raised.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@contextmanager
def ssh_agent(host: HostConfig, settings: SshSettings) -> Iterator[AgentConnection]:
    def mend(python: str | None) -> str:
        install = f"python3 -m venv {OWN_VENV} && {OWN_VENV}/bin/python" if python is None else shlex.quote(python)
        there = f'cd "$(mktemp -d)" && tar -x && {install} -m pip install .'
        command = f"tar -c harness scenarios pyproject.toml README.md | {host.ssh_command} {shlex.quote(there)}"
        setting = f'`python` under [ssh."{host.destination}"] in harness.toml'
        return f"in this harness's clone, run `{command}`, or point {setting} at an interpreter that has it"

    with ExitStack() as stack:
        hops = _connect(host, stack)
        # The wait for the command to start has no timeout of its own.
        impatience = threading.Timer(host.connect_timeout_s, hops[-1].close)
        impatience.start()
        try:
            channel = hops[-1].open_session()
            channel.exec_command("sh")
        except _FAILURES as error:
            raise UsageError(f"{host.destination} runs no command ({error}); try `{host.ssh_command} sh`") from error
        finally:
            impatience.cancel()
        launch = Launch(f"ssh://{host.destination}", mend, settings.python, settings.env, host.silence_s)
        yield stack.enter_context(remote_agent(_SshShell(channel, hops), launch))


def _connect(
    host: HostConfig, stack: ExitStack, jumps: list[str] | None = None, depth: int = 0
) -> list[paramiko.Transport]:
    """One transport for each hop, the nearest first."""
    if depth > _MAX_JUMPS:
        raise UsageError(f"the ProxyJump of {host.destination} leads in a circle; correct ~/.ssh/config")
    # As with ssh, only the first of a list of jump hosts keeps its own ProxyJump.
    jumps = jumps or host.jumps
    known, timeout_s = KnownKeys(host), host.connect_timeout_s
    hops = _connect(HostConfig(jumps[-1]), stack, jumps[:-1], depth + 1) if jumps else []
    try:
        carrier: Any
        if hops:
            carrier = hops[-1].open_channel("direct-tcpip", (host.hostname, host.port), ("", 0), timeout=timeout_s)
        elif host.proxy_command:
            carrier = _through_command(host.proxy_command, stack)
        else:
            carrier = socket.create_connection((host.hostname, host.port), timeout_s)
            carrier.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = stack.enter_context(paramiko.Transport(carrier))
        transport.banner_timeout = timeout_s
        options = transport.get_security_options()
        options.key_types = known.preferred_first(tuple(options.key_types))
        transport.start_client(timeout=2 * timeout_s)
        known.require(transport.get_remote_server_key())
        log_in(transport, host)
    except _FAILURES as error:
        raise UsageError(
            f"cannot reach {host.destination} at {host.hostname}, port {host.port} ({str(error) or 'it hung up'}); "
            f"check that `{host.ssh_command} true` works"
        ) from error
    return [*hops, transport]


def _through_command(line: str, stack: ExitStack) -> socket.socket:
    """paramiko's ProxyCommand uses no shell, and spins once its command has ended."""
    ours, theirs = socket.socketpair()
    with theirs:
        # In its own session, or Ctrl-C would cut the connection before the agent has cleaned up.
        process = subprocess.Popen(
            f"exec {line}", shell=True, stdin=theirs.fileno(), stdout=theirs.fileno(), start_new_session=True
        )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return ours


class _SshShell(Shell):
    def __init__(self, channel: paramiko.Channel, hops: list[paramiko.Transport]) -> None:
        self._channel = channel
        self._hops = hops

    def set_timeout(self, seconds: float) -> None:
        self._channel.settimeout(seconds)

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._channel.recv(len(buffer))
        finally:
            # Both streams share one window.
            while self._channel.recv_stderr_ready():
                self.note_errors(self._channel.recv_stderr(_CHUNK_BYTES))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        with _as_connection_error():
            self._channel.sendall(bytes(data))
        return len(data)

    def end_input(self) -> None:
        with _as_connection_error():
            self._channel.shutdown_write()

    def hang_up(self) -> None:
        for transport in self._hops:
            transport.close()


@contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except (EOFError, paramiko.SSHException) as error:
        raise ConnectionError(error) from error
