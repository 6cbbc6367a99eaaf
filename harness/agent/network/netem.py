"""The kernel's netem on both ends of a veth pair."""

import errno
import socket
from collections.abc import Iterator
from typing import Any

from pyroute2 import IPRoute, NetlinkError
from pyroute2.netlink.rtnl.tcmsg import sched_netem

from harness.agent.network.paths import INTERFACE, JoinedPath
from harness.errors import HarnessError
from harness.plan.model import Link
from harness.plan.resolve import NETEM_MAX_BITS_PER_S

_HANDLE = 0x10000
# netem's default of 1,000 packets would turn delay into loss. This is more than TCP's windows can hold.
_QUEUE_PACKETS = 1_000_000

# pyroute2 0.9.8 also sends `rate` as the unrelated attribute TCA_RATE, which the kernel refuses.
sched_netem.fix_request = lambda request: request.pop("rate", None)


class NetemPath(JoinedPath):
    def __init__(self, link: Link) -> None:
        super().__init__()
        # netem loses a whole offloaded aggregate as if it were one packet.
        offloads = {"gso_max_segs": 1} if link.packet_loss else {}
        peer = {"ifname": INTERFACE, "net_ns_fd": self._server.descriptor, **offloads}
        # Jitter reorders packets unless a rate is set.
        self._bits_per_s = link.bits_per_s or (NETEM_MAX_BITS_PER_S if link.jitter_s else 0)
        try:
            with IPRoute() as routing:
                routing.link("add", ifname=INTERFACE, kind="veth", peer=peer, **offloads)
            self._bring_up()
            self.shape(Link())
        except NetlinkError as error:
            module = {errno.ENOENT: "sch_netem", errno.EOPNOTSUPP: "veth"}.get(error.code)
            if module is None:
                raise
            raise HarnessError(f"this kernel has no {module}; load it with `modprobe {module}` on the host") from error

    def shape(self, link: Link) -> None:
        rate = {"rate": int(self._bits_per_s / 8)} if self._bits_per_s else {}
        for routing, index in self._each_end():
            # netem delays only what leaves, so each end takes half. Its unit is whole microseconds.
            routing.tc(
                *("replace", "netem", index, _HANDLE),
                delay=round(link.rtt_s / 2 * 1e6),
                jitter=round(link.jitter_s / 2 * 1e6),
                loss=100 * link.packet_loss,
                limit=_QUEUE_PACKETS,
                **rate,
            )

    def dropped_packets(self) -> int:
        return sum(int(qdisc.get("TCA_STATS")["drop"]) for qdisc in self.qdiscs())

    def qdiscs(self) -> list[Any]:
        return [qdisc for routing, index in self._each_end() for qdisc in routing.get_qdiscs(index)]

    def _each_end(self) -> Iterator[tuple[Any, int]]:
        for namespace in self._ends:
            with namespace.entered(), IPRoute() as routing:
                yield routing, socket.if_nametoindex(INTERFACE)
