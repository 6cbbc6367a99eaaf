"""A pod's agent and a server that the cluster places. tests/agent/netem_in_guest.py measures the delay."""

import socket

import pytest

from harness.results.records import Fault
from harness.rpc import requests as rpc
from harness.rpc.requests import ask
from tests.support.products import agent_of_a_pod
from tests.support.ssh import ADDRESSES


@pytest.mark.parametrize(
    ("device", "expected"),
    [("cpu", "the worker made no connection to port 7001"), ("cuda:99", "and libacme.so is not loaded")],
)
def test_a_remote_mode_that_the_cluster_ignored_is_bypassed(harness, device, expected):
    text = (
        f'[remote]\ndevice = "{device}"\n[remote.pod]\ninjected = true\nport = 7001\nproof.libraries = ["libacme.so"]'
    )
    with agent_of_a_pod(harness, text, "cross-az") as agent:
        fault = ask(agent, rpc.OpenLink("cross-az"))
    assert fault.status == "bypassed" and expected in fault.cause


def test_the_link_is_built_towards_the_server_that_the_product_chose(lab, harness):
    text = "[remote.pod]\ninjected = true\nport = 2222"
    # This connection stands for the one that an injected layer makes.
    with socket.create_connection((ADDRESSES["gpu"], 2222)), agent_of_a_pod(harness, text, "cross-az") as agent:
        built = ask(agent, rpc.OpenLink("cross-az"))
    if isinstance(built, Fault):
        assert built.cause.endswith("lacks netem; on the host, run `modprobe -a sch_netem sch_prio cls_u32`")
    else:
        assert built.shaper == "netem"
