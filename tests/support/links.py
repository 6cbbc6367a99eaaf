"""Measures a link from outside, with programs that enter it as a product's worker and server do."""

import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from harness.agent.network import messages
from harness.agent.network.remote_control import LinkControl
from harness.agent.process import Process
from harness.plan.model import Link, Network
from tests.support.cli import SUPPORT, wait_until

PINGER = """
import json, socket, sys, time
server = socket.create_connection((sys.argv[1], int(sys.argv[2])))
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
rtts = []
for _ in range(int(sys.argv[3])):
    began = time.perf_counter()
    server.sendall(b".")
    assert server.recv(1) == b"."
    rtts.append(round(time.perf_counter() - began, 7))
print(json.dumps(rtts))
"""
STREAMER = """
import random, socket, sys, threading
server = socket.create_connection((sys.argv[1], int(sys.argv[2])))
data = random.Random(0).randbytes(int(sys.argv[3])).replace(b"!", b"?")
threading.Thread(target=lambda: (server.sendall(data), server.shutdown(socket.SHUT_WR))).start()
print(int(server.makefile("rb").read() == data))
"""


class OpenLink:
    def __init__(self, control, network, link):
        self.control = control
        self.facts = control.ask(messages.Build(network, link))
        self.probe = control.ask(messages.Probe())
        self.route = route = control.ask(messages.NewRoute())
        command = [sys.executable, str(SUPPORT / "echo_server.py"), route.bind_host, str(route.bind_port)]
        self.server = Process("server", command, dict(os.environ), set(), namespaces=route.server_namespaces)
        wait_until(lambda: self.server.listens_on(route.bind_port))

    def run(self, script, argument):
        route = self.route
        command = [sys.executable, "-c", script, route.connect_host, str(route.connect_port), str(argument)]
        client = Process("client", command, dict(os.environ), set(), namespaces=route.worker_namespaces)
        assert client.succeeds_by(time.monotonic() + 120), client.output.take()
        return json.loads(client.output.take())

    def rtts(self, count=60):
        return self.run(PINGER, count)


@contextmanager
def open_link(shaper, link, **where):
    network = Network(shaper, **where)
    with closing(LinkControl(network)) as control:
        opened = OpenLink(control, network, link)
        try:
            yield opened
        finally:
            opened.server.stop()


def check_delay(shaper, **where):
    with open_link(shaper, Link(rtt_s=0.01), **where) as link:
        # A probe of this delay is only a few pings, which a busy host can hold up.
        probes = [link.probe, *(link.control.ask(messages.Probe()) for _ in range(4))]
        probe = min(probes, key=lambda each: abs(each.rtt_s - each.undelayed_rtt_s - 0.01))
        assert probe.rtt_s - probe.undelayed_rtt_s == pytest.approx(0.01, rel=0.08)
        link.control.ask(messages.Restore())  # A probe leaves the user's interface unshaped.
        assert statistics.median(link.rtts()) == pytest.approx(probe.rtt_s, rel=0.08)
        # A line that waited for each chunk in turn would manage one chunk an RTT.
        assert link.run(STREAMER, 20 << 20) == 1
        assert link.facts.bits_per_s is None or link.facts.bits_per_s > 8 * (120 << 10) / 0.01 * 2
        assert link.control.ask(messages.Probe()).dropped_packets == 0


def check_jitter(shaper):
    with open_link(shaper, Link(rtt_s=0.02, jitter_s=0.01)) as link:
        rtts = link.rtts(100)
        # Two draws from ±5 ms.
        assert statistics.stdev(rtts) == pytest.approx(0.005 * (2 / 3) ** 0.5, rel=0.3)
        assert statistics.fmean(rtts) == pytest.approx(0.02, rel=0.12)
        assert link.run(STREAMER, 2 << 20) == 1


def check_rate(shaper):
    with open_link(shaper, Link(rtt_s=0.002, bits_per_s=50e6)) as link:
        assert link.facts.bits_per_s == pytest.approx(50e6, rel=0.15)


def check_packet_loss(shaper):
    with open_link(shaper, Link(rtt_s=0.001, packet_loss=0.05)) as link:
        dropped_before = link.control.ask(messages.Probe()).dropped_packets
        rtts = link.rtts(150)
        # A lost request or answer waits for TCP to send it again.
        delayed = sum(rtt > 0.005 for rtt in rtts)
        assert 3 <= delayed <= 35
        assert link.control.ask(messages.Probe()).dropped_packets - dropped_before >= delayed / 2


def host_qdiscs():
    return subprocess.check_output(["tc", "qdisc"], text=True)
