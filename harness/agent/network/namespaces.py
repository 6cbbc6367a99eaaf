"""Network namespaces without a name: they last only while a process holds them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyroute2 import IPRoute

from harness.errors import HarnessError

_OWN_NAMESPACE = "/proc/self/ns/net"
_AGENTS_USERS = Path("/proc/self/ns/user").readlink()
_TCP = Path("/proc/sys/net/ipv4")
_NO_PRIVILEGE = "no privilege to make network namespaces ({}); run as root, or allow user namespaces"


class Namespace:
    """Making one moves this process into it."""

    def __init__(self) -> None:
        try:
            _unshare_network()
        except OSError as error:
            raise HarnessError(_NO_PRIVILEGE.format(error.strerror)) from error
        self.descriptor = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        with IPRoute() as routing:
            routing.link("set", ifname="lo", state="up")
        _steady_tcp()

    @contextmanager
    def entered(self) -> Iterator[None]:
        previous = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        os.setns(self.descriptor)
        try:
            yield
        finally:
            os.setns(previous)
            os.close(previous)

    def files(self) -> list[str]:
        """What another child of the agent must enter to get here."""
        own = Path(f"/proc/{os.getpid()}")
        users = [] if (own / "ns/user").readlink() == _AGENTS_USERS else [str(own / "ns/user")]
        return [*users, str(own / "fd" / str(self.descriptor))]


def _unshare_network() -> None:
    try:
        os.unshare(os.CLONE_NEWNET)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _steady_tcp() -> None:
    """Short turns must see the connection of a program that runs without pause.

    Slow start after an idle spell would hit every turn, and BBR paces by an RTT that the causal test disturbs.
    """
    wishes = [
        ("tcp_slow_start_after_idle", "0"),
        ("tcp_congestion_control", "reno"),
        ("tcp_congestion_control", "cubic"),
    ]
    for name, value in wishes:
        # Containers mount these read-only, and a host may not allow cubic.
        with suppress(OSError):
            (_TCP / name).write_text(value)
