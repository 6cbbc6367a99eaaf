"""Run by test_netem.py inside its own kernel, whose interfaces are the test's to change."""

import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from harness.agent.network import messages
from harness.agent.network.discovery import network_to
from harness.agent.network.remote_control import LinkControl
from harness.plan.model import Link, Network
from harness.rpc.child import FaultError
from harness.rpc.requests import CheckNetwork
from tests.support import links
from tests.support.cli import ONE_ROUND, SUPPORT, causes, wait_until
from tests.support.products import ECHO_SERVER

UNTOUCHED = links.host_qdiscs()
assert "UML" in open("/proc/cpuinfo").read()  # noqa: PTH123, SIM115

ECHOING = f'[remote]\nserver = {ECHO_SERVER}\nenv = {{ HOST = "{{connect_host}}", PORT = "{{connect_port}}" }}'
PING = """
import os, socket, statistics, time
server = "PORT" in os.environ and socket.create_connection((os.environ["HOST"], int(os.environ["PORT"])))

def step_ms():
    began = time.perf_counter()
    time.sleep(0.004)
    if server:
        server.sendall(b".")
        server.recv(1)
    return 1e3 * (time.perf_counter() - began)

print("took", statistics.median(step_ms() for _ in range(15)), "ms")
"""


@pytest.mark.parametrize("check", [links.check_delay, links.check_jitter, links.check_rate, links.check_packet_loss])
def test_the_link_does_what_it_is_told(check):
    check("netem")


def test_tc_reads_back_half_of_the_link_on_each_end():
    with links.open_link("netem", Link(rtt_s=0.02, jitter_s=0.002, bits_per_s=2.5e9, packet_loss=0.001)) as link:
        for (namespace,) in (link.route.worker_namespaces, link.route.server_namespaces):
            qdisc = subprocess.check_output(["nsenter", f"--net={namespace}", "tc", "qdisc"], text=True)
            delay = re.search(r"netem .* limit 1000000 delay ([\d.]+)ms +1ms loss 0.1% rate 2500Mbit", qdisc)
            assert float(delay[1]) == pytest.approx(10, abs=0.26)
        assert links.host_qdiscs() == UNTOUCHED


def test_a_whole_comparison_picks_netem(harness):
    file = harness.write("far.toml", 'mode = "remote"\n[link]\nrtt = "20ms"')
    # A command, since importing torch is slow in this kernel.
    harness.write("ping.py", PING)
    flags = ("--vgpu", harness.write("acme.toml", ECHOING), "--scenarios", file, "--pattern", r"took ([\d.]+) ms")
    summary = harness.summary("compare", *flags, "--command", f"{sys.executable} ping.py", *ONE_ROUND)
    assert causes(summary) == {}
    assert summary["columns"][1]["shaper"] == "netem"
    native, far = (cell["times"]["time_ms"] for cell in summary["cells"])
    assert far - native == pytest.approx(20, abs=4)


def handshake_s(address):
    began = time.perf_counter()
    socket.create_connection(address).close()
    return time.perf_counter() - began


def test_an_interface_is_shaped_for_one_port_only_and_put_back():
    links.check_delay("netem", interface="lo")
    with links.open_link("netem", Link(rtt_s=0.05), interface="lo"), socket.create_server(("127.0.0.1", 0)) as other:
        assert "netem" in links.host_qdiscs()
        assert statistics.median(handshake_s(other.getsockname()) for _ in range(5)) < 0.01
        with (
            pytest.raises(FaultError, match="another harness is shaping lo"),
            links.open_link("netem", Link(), interface="lo"),
        ):
            pass
        assert "netem" in links.host_qdiscs()
    assert links.host_qdiscs() == UNTOUCHED


@pytest.fixture
def far_server():
    subprocess.run(
        "mount -t tmpfs none /run; ip netns add far; ip link add near type veth peer name far netns far;"
        "ip addr add 10.9.0.1/30 dev near; ip link set near up; ip -n far addr add 10.9.0.2/30 dev far;"
        "ip -n far link set far up",
        shell=True,
        check=True,
    )
    address = ("10.9.0.2", 7000)
    server = subprocess.Popen(
        ["ip", "netns", "exec", "far", sys.executable, SUPPORT / "echo_server.py", "10.9.0.2", "7000"]
    )
    try:
        wait_until(lambda: socket.socket().connect_ex(address) == 0)
        yield address
    finally:
        server.kill()
        server.wait()
        subprocess.run("ip link del near; ip netns del far", shell=True, check=True)


def test_a_running_server_behind_another_interface_gets_the_whole_rtt_on_the_way_out(far_server):
    # As in a pod, where only the product's connection shows the server.
    with socket.create_connection(far_server):
        network = network_to(far_server[1])
    assert network == Network("netem", "near", far_server)
    with closing(LinkControl(network)) as control, pytest.raises(FaultError, match="leaves by near"):
        control.ask(CheckNetwork(Network("netem", "lo", far_server)))
    with closing(LinkControl(network)) as control:
        control.ask(messages.Build(network, Link(rtt_s=0.02)))
        control.ask(messages.NewRoute())
        assert statistics.median(handshake_s(far_server) for _ in range(5)) == pytest.approx(0.02, rel=0.15)


def test_a_foreign_qdisc_is_refused_and_kept(harness):
    subprocess.run("tc qdisc add dev lo root tbf rate 1gbit burst 1mb latency 1ms", shell=True, check=True)
    try:
        foreign = links.host_qdiscs()
        result = harness("compare", "--interface", "lo")
        assert (result.returncode, "already has a tbf qdisc" in result.stderr) == (2, True)
        assert links.host_qdiscs() == foreign
    finally:
        subprocess.run("tc qdisc del dev lo root", shell=True, check=True)


def test_an_interface_is_put_back_after_sigkill_and_the_run_resumes(harness):
    client = "import os, socket; socket.create_connection(('127.0.0.1', int(os.environ.get('PORT') or exit())))"
    harness.write("acme.toml", ECHOING)
    harness.write("far.toml", 'mode = "remote"\n[link]\nrtt = "50ms"')
    flags = ("--vgpu", "acme.toml", "--scenarios", "far.toml", "--interface", "lo", "--run-dir", "run", *ONE_ROUND)
    controller = harness.start("compare", *flags, "--command", f'{sys.executable} -c "{client}"')
    wait_until(lambda: (harness.folder / "run/rounds/001.json").exists() and "netem" in links.host_qdiscs())
    for process in (*psutil.Process(controller.pid).children(), controller):
        os.kill(process.pid, signal.SIGKILL)
    controller.communicate()
    assert harness.leftovers(patience_s=30) == []
    assert links.host_qdiscs() == UNTOUCHED

    assert causes(harness.summary("compare", "--resume", "--run-dir", "run")) == {}
    assert links.host_qdiscs() == UNTOUCHED
