"""The delay line between two TUN devices, for kernels without netem."""

import fcntl
import os
import struct

import psutil

from harness.agent.linux import run_in_child
from harness.agent.network import delay_line
from harness.agent.network.paths import INTERFACE, JoinedPath
from harness.errors import HarnessError
from harness.plan.model import Link

# From linux/if_tun.h.
_TUNSETIFF, _TUNSETOFFLOAD = 0x400454CA, 0x400454D0
_IFF_TUN, _IFF_NO_PI, _IFF_VNET_HDR = 0x1, 0x1000, 0x4000
_TUN_F_CSUM, _TUN_F_TSO4 = 0x1, 0x2

_MAX_PACKET_BYTES = 66_000


class TunPath(JoinedPath):
    def __init__(self, link: Link, core: int | None) -> None:
        super().__init__()
        devices = []
        for namespace in self._ends:
            with namespace.entered():
                # Offloads hand over 64 KB at a time, which is what makes Python fast enough. Loss is per packet.
                devices.append(_open_device(offloads=not link.packet_loss))
        self._bring_up()
        self._shared = delay_line.Shared.create()
        lanes = [
            delay_line.Lane(devices[direction], devices[1 - direction], direction, _MAX_PACKET_BYTES, lambda: None)
            for direction in (0, 1)
        ]
        run_in_child(lambda: delay_line.run(lanes, {}, self._shared, core))

    def shape(self, link: Link) -> None:
        self._shared.shape(link)

    def dropped_packets(self) -> int:
        dropped: int = self._shared.dropped
        for namespace in self._ends:
            with namespace.entered():
                dropped += psutil.net_io_counters(pernic=True, nowrap=False)[INTERFACE].dropout
        return dropped


def _open_device(offloads: bool) -> int:
    try:
        device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    except OSError as error:
        raise HarnessError(
            f"cannot open /dev/net/tun ({error.strerror}); give this user access (in Docker: --device /dev/net/tun)"
        ) from error
    flags = _IFF_TUN | _IFF_NO_PI | (_IFF_VNET_HDR if offloads else 0)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", INTERFACE.encode(), flags))
    if offloads:
        fcntl.ioctl(device, _TUNSETOFFLOAD, _TUN_F_CSUM | _TUN_F_TSO4)
    return device
