"""A pod's agent, where the cluster has injected nothing. netem_in_guest.py has one where it has."""

import pytest

from harness import protocol
from harness.protocol import ask
from tests.support.products import agent_of_a_pod


@pytest.mark.parametrize(
    ("device", "expected"),
    [("cpu", "the worker made no connection to port 7001"), ("cuda:99", "and libacme.so is not loaded")],
)
def test_a_remote_mode_that_the_cluster_ignored_is_bypassed(harness, device, expected):
    text = (
        f'[remote]\ndevice = "{device}"\n[remote.pod]\ninjected = true\nport = 7001\nproof.libraries = ["libacme.so"]'
    )
    with agent_of_a_pod(harness, text, "cross-az") as agent:
        fault = ask(agent, protocol.OpenLink("cross-az"))
    assert fault.status == "bypassed" and expected in fault.cause
