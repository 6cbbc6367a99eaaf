"""netem on an interface of the user's, for one server's port and no other traffic.

Run as a module with an interface's name, it removes what a run that was killed has left there.
"""

import socket
import sys
from contextlib import suppress

from pyroute2 import IPRoute, NetlinkError

from harness.agent.network.messages import Route
from harness.agent.network.netem import explained, set_netem
from harness.agent.network.paths import NetworkPath
from harness.errors import HarnessError
from harness.plan.model import Link

# The root's handle marks it as the harness's.
_ROOT, _NETEM = 0x7667_0000, 0x7668_0000
_INGRESS = 0xFFFF_0000
# A prio qdisc, whose first band takes everything that the filters do not send to its second.
_DELAYED_BAND = _ROOT + 2
_ETH_P_IP = 0x0800


class InterfacePath(NetworkPath):
    def __init__(self, name: str, server: tuple[str, int] | None) -> None:
        self._name = name
        self._lock: socket.socket | None = None
        try:
            self._index = socket.if_nametoindex(name)
        except OSError as error:
            known = ", ".join(name for _, name in socket.if_nameindex())
            raise HarnessError(f"there is no interface {name!r}; use one of {known}") from error
        if server is None:
            with self.listen() as free:
                server = free.getsockname()
        assert server is not None
        self.server = (socket.gethostbyname(server[0]), server[1])

    def new_route(self) -> Route:
        return Route(*self.server, *self.server)

    def shape(self, link: Link) -> None:
        with IPRoute() as routing, explained("sch_netem sch_prio cls_u32"):
            if self._lock is None:
                self._install(routing)
            # Replies leave through loopback too. On any other interface the requests carry the whole delay.
            set_netem(routing, self._index, _NETEM, link, 0.5 if self._name == "lo" else 1, parent=_DELAYED_BAND)

    def rest(self) -> None:
        if self._lock:
            _remove_own_qdisc(self._index)
            self._lock.close()
            self._lock = None

    def _install(self, routing: IPRoute) -> None:
        self._lock = _lock(self._name)
        if self._lock is None:
            raise HarnessError(f"another harness is shaping {self._name}; wait for it to end")
        _remove_own_qdisc(self._index)
        for qdisc in routing.get_qdiscs(self._index):
            # The kernel's defaults have no handle.
            if qdisc["handle"] not in (0, _INGRESS):
                raise HarnessError(
                    f"{self._name} already has a {qdisc.get('TCA_KIND')} qdisc, which is not the harness's to replace; "
                    "remove it, or leave out --interface"
                )
        (route,) = routing.route("get", dst=self.server[0])
        if route.get("RTA_OIF") != self._index:
            actual = socket.if_indextoname(route.get("RTA_OIF"))
            raise HarnessError(f"traffic to {self.server[0]} leaves by {actual}; pass --interface {actual}")
        routing.tc("add", "prio", self._index, _ROOT, bands=2, priomap=[0] * 16)
        address, port = int.from_bytes(socket.inet_aton(self.server[0])), self.server[1]
        # Offsets into an IPv4 header without options: protocol 8, source 12, destination 16, ports 20.
        tcp = "0x00060000/0x00ff0000+8"
        to_server = [tcp, f"{address:#010x}/0xffffffff+16", f"{port:#010x}/0x0000ffff+20"]
        from_server = [tcp, f"{address:#010x}/0xffffffff+12", f"{port << 16:#010x}/0xffff0000+20"]
        for keys in (to_server, from_server):
            routing.tc(
                "add-filter",
                "u32",
                self._index,
                parent=_ROOT,
                prio=1,
                protocol=_ETH_P_IP,
                target=_DELAYED_BAND,
                keys=keys,
            )


def _lock(name: str) -> socket.socket | None:
    """An abstract socket's name belongs to the network namespace, and is freed however its holder ends."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0vgpu-harness-{name}")
    except OSError:
        lock.close()
        return None
    return lock


def _remove_own_qdisc(index: int) -> None:
    with IPRoute() as routing:
        if any(qdisc["handle"] == _ROOT for qdisc in routing.get_qdiscs(index)):
            routing.tc("del", index=index, handle=_ROOT, root=True)


if __name__ == "__main__":
    if held := _lock(sys.argv[1]):
        with held, suppress(OSError, NetlinkError):
            _remove_own_qdisc(socket.if_nametoindex(sys.argv[1]))
