"""Product files for tests/support/layer.py."""

import json
from contextlib import contextmanager

from harness.hosts.capabilities import AgentCapabilities
from harness.hosts.kubernetes.pod_agent import PodAgent
from harness.hosts.local import local_agent
from harness.plan.options import Options
from harness.rpc import requests as rpc
from tests.support.agents import plan_from
from tests.support.cli import REPOSITORY, SUPPORT

ECHO_SERVER = ["{python}", str(SUPPORT / "echo_server.py"), "{bind_host}", "{bind_port}"]


def product(harness, behaviour, mode="ngpu", name=None, env=None, proof="", **keys):
    """Writes the file, and gives its name. With only HARNESS_ variables, it shares native's import of torch."""
    harness.env["PYTHONPATH"] = str(REPOSITORY)
    variables = {"HARNESS_TEST_LAYER": behaviour} | (env or {})
    keys = {"imports": ["tests.support.layer"], "survives_fork": True} | keys
    if mode == "remote":
        keys = {"server": ECHO_SERVER} | keys
        variables |= {"TEST_HOST": "{connect_host}", "TEST_PORT": "{connect_port}"}
    proof = proof or ("" if mode == "remote" or "LD_PRELOAD" in variables else "only_a_setting = true")
    lines = [f"[{mode}]", *_pairs(keys), f"[{mode}.env]", *_pairs(variables), f"[{mode}.proof]", proof]
    return harness.write(f"{name or behaviour}.toml", "\n".join(lines))


@contextmanager
def agent_of_a_pod(harness, product_text, scenario):
    """An agent on this machine with the plan that one in a pod would have."""
    vgpu = str(harness.folder / harness.write("acme.toml", product_text))
    options = Options(client_host="k8s://none", vgpu=vgpu, scenarios=scenario, command=("true",), device="cpu")
    with local_agent() as agent:
        plan = plan_from(options, AgentCapabilities(agent))
        pod = PodAgent(agent, plan.scenarios[1])
        rpc.require(pod, rpc.Prepare(plan, None, ""))
        yield pod


def _pairs(table):
    return [f"{key} = {json.dumps(value)}" for key, value in table.items()]
