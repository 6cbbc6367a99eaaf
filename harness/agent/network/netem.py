"""The kernel's netem on both ends of a veth pair."""

import errno
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyroute2 import IPRoute, NetlinkError
from pyroute2.netlink.rtnl.tcmsg import sched_netem

from harness.agent.network.paths import INTERFACE, JoinedPath
from harness.errors import HarnessError
from harness.plan.model import Link
from harness.plan.network import NETEM_MAX_BITS_PER_S

_HANDLE = 0x10000
# netem's default of 1,000 packets would turn delay into loss. This is more than TCP's windows can hold.
_QUEUE_PACKETS = 1_000_000

# pyroute2 0.9.8 also sends `rate` as the unrelated attribute TCA_RATE, which the kernel refuses.
sched_netem.fix_request = lambda request: request.pop("rate", None)


def set_netem(routing: Any, index: int, handle: int, link: Link, share: float, **placement: int) -> None:
    """netem delays only what leaves an interface: `share` is this interface's part of the RTT."""
    routing.tc(
        *("replace", "netem", index, handle),
        # In whole microseconds.
        delay=round(link.rtt_s * share * 1e6),
        jitter=round(link.jitter_s * share * 1e6),
        loss=100 * link.packet_loss,
        limit=_QUEUE_PACKETS,
        # Jitter reorders packets unless a rate is set. A rate that is left out would stay as it was.
        rate=int((link.bits_per_s or (NETEM_MAX_BITS_PER_S if link.jitter_s else 0)) / 8),
        **placement,
    )


@contextmanager
def explained(modules: str) -> Iterator[None]:
    try:
        yield
    except NetlinkError as error:
        if error.code in (errno.ENOENT, errno.EOPNOTSUPP):
            raise HarnessError(f"this kernel lacks netem; on the host, run `modprobe -a {modules}`") from error
        if error.code == errno.EPERM:
            raise HarnessError("no privilege to shape that interface; run as root, or with NET_ADMIN") from error
        raise


class NetemPath(JoinedPath):
    def __init__(self, link: Link) -> None:
        super().__init__()
        # netem loses a whole offloaded aggregate as if it were one packet.
        offloads = {"gso_max_segs": 1} if link.packet_loss else {}
        peer = {"ifname": INTERFACE, "net_ns_fd": self._server.descriptor, **offloads}
        with explained("sch_netem veth"):
            with IPRoute() as routing:
                routing.link("add", ifname=INTERFACE, kind="veth", peer=peer, **offloads)
            self._bring_up()
            self.shape(Link())

    def shape(self, link: Link) -> None:
        for routing, index in self._each_end():
            set_netem(routing, index, _HANDLE, link, share=0.5)

    def dropped_packets(self) -> int:
        return sum(int(qdisc.get("TCA_STATS")["drop"]) for qdisc in self.qdiscs())

    def qdiscs(self) -> list[Any]:
        return [qdisc for routing, index in self._each_end() for qdisc in routing.get_qdiscs(index)]

    def _each_end(self) -> Iterator[tuple[Any, int]]:
        for namespace in self._ends:
            with namespace.entered(), IPRoute() as routing:
                yield routing, socket.if_nametoindex(INTERFACE)
