"""The pods of products that no cluster here can run."""

import os
import subprocess
from pathlib import Path

import msgspec
import pytest

from harness.errors import UsageError
from harness.hosts.kubernetes.manifest import HOLD_CONTAINER, Manifests
from harness.plan.config import read_config
from harness.plan.options import Options
from harness.plan.secrets import redact_plan, secrets_of
from tests.plan.test_resolve import Machine
from tests.support.agents import plan_from

FUSION = "tensor-fusion.ai/"
CONFIG = f"""
[kubernetes]
image = "harness"
labels = {{ "{FUSION}enabled" = "true" }}
resources = {{ limits = {{ memory = "8Gi" }} }}
products.tensorfusion.annotations = {{ "{FUSION}gpupool" = "shared" }}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("harness.toml").write_text(CONFIG)


def plan_of(client_host="k8s://bench", **options):
    return plan_from(Options(client_host=client_host, **options), Machine(gpu=True))


def pods_of(**options):
    scenarios = plan_of(**options).scenarios
    manifests = Manifests(read_config(None).kubernetes, scenarios, needs_gpu=True, shapes_interface=False)
    pods = {scenario.name: manifests.of(scenario, "gpu-1") for scenario in scenarios}
    return {name: pod["metadata"] | pod["spec"] | pod["spec"]["containers"][0] for name, pod in pods.items()}


def test_tensorfusion_is_switched_on_for_its_own_pods_and_only_a_link_gets_net_admin():
    pods = pods_of(vgpu="tensorfusion", scenarios="ngpu,local,cross-az", set=("tensorfusion.vram_limit=4Gi",))

    def each(read):
        return [read(pod) for pod in pods.values()]

    def annotation(name):
        return each(lambda pod: pod.get("annotations", {}).get(FUSION + name))

    assert each(lambda pod: pod["labels"][FUSION + "enabled"]) == ["false", "true", "true", "true"]
    assert annotation("is-local-gpu") == [None, "true", "true", "false"]
    assert annotation("sidecar-worker") == [None, None, "true", None]
    assert annotation("vram-limit") == [None, "4Gi", "4Gi", "4Gi"]
    assert annotation("gpupool") == [None, "shared", "shared", "shared"]
    assert annotation("inject-container")[1:] == each(lambda pod: pod["name"])[1:]
    assert each(lambda pod: pod["resources"]["limits"].get("nvidia.com/gpu")) == ["1", None, None, None]
    rights = each(lambda pod: pod["securityContext"]["capabilities"].get("add", []))
    assert ["NET_ADMIN" in added for added in rights] == [False, False, False, True]
    assert not any(each(lambda pod: "nodeName" in pod))


def test_hami_gets_its_limits_as_resources_and_is_kept_out_of_native():
    pods = pods_of(scenarios="hami:ngpu,builtin:local", set=("hami.memory=3g", "hami.sm_percent=50"))
    card = {"nvidia.com/gpu": "1", "nvidia.com/gpumem": "3072", "nvidia.com/gpucores": "50"}
    assert pods["hami:ngpu"]["resources"]["limits"] == {"memory": "8Gi", **card}
    switched_off = [{"name": "CUDA_DISABLE_CONTROL", "value": "true"} in pod["env"] for pod in pods.values()]
    assert switched_off == [True, False, True]


def test_a_pod_uses_its_own_settings_and_proofs_and_a_machine_does_not():
    in_pod, on_machine = (plan_of(host, vgpu="hami", scenarios="ngpu").scenarios[1] for host in ("k8s://a", None))
    assert (in_pod.mode.env, in_pod.proof.libraries) == ({}, ("libvgpu.so",))
    assert (on_machine.mode.pod, on_machine.proof.libraries) == (None, ("/usr/local/vgpu/libvgpu.so",))
    remote = plan_of(vgpu="tensorfusion", scenarios="cross-az")
    assert remote.network is None and remote.scenarios[1].proof.waits_for_server
    assert remote.scenarios[1].label == "Cross AZ (1000 TFLOPS, 16Gi)"
    assert all(scenario.runs_alone for scenario in remote.scenarios)


def test_a_container_that_no_agent_enters_ends_and_one_that_an_agent_holds_does_not(tmp_path):
    """Its minute passes when the test says so."""
    os.mkfifo("minute")
    Path("sleep").write_text("#!/bin/sh\ncat minute")
    Path("sleep").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    command = pods_of(scenarios="native")["native"]["command"]

    unclaimed = subprocess.Popen(command, env=env)
    Path("minute").write_text("")
    assert unclaimed.wait(30) == 0

    held = subprocess.Popen(command, env=env)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", f"{HOLD_CONTAINER}; echo; cat"], env=env, **pipes) as agent:
        agent.stdout.readline()
        Path("minute").write_text("")
        with pytest.raises(subprocess.TimeoutExpired):
            held.wait(0.3)
    assert held.wait(30) == 0


def test_an_annotation_that_would_make_the_heading_false_is_refused():
    Path("harness.toml").write_text(CONFIG.replace("gpupool", "vram-limit"))
    with pytest.raises(UsageError, match=r"needs tensor-fusion\.ai/vram-limit = '16Gi'"):
        pods_of(vgpu="tensorfusion", scenarios="ngpu")


def test_a_secret_in_a_pods_settings_is_not_saved():
    Path("acme.toml").write_text('[vars]\napi_key = ""\n[ngpu.pod]\nenv = { ACME = "{api_key}", A_TOKEN = "literal" }')
    plan = plan_of(vgpu="acme.toml", scenarios="ngpu", set=("acme.api_key=hunter22",))
    saved = msgspec.json.encode(redact_plan(plan, secrets_of(plan))).decode()
    assert "ACME" in saved and "hunter22" not in saved and "literal" not in saved


@pytest.mark.parametrize(
    ("pod", "options", "expected"),
    [
        ('labels = { on = "true" }', {}, "nothing would show a pod whose settings did nothing"),
        ("injected = true", {}, "nothing would show a pod whose settings did nothing"),
        ("port = 8000", {}, "add injected = true"),
        ("injected = true\nport = 0", {}, "Expected `int` >= 1"),
        ('resources = { memory = "{size_mib}" }', {}, "unknown placeholder in a pod 'size_mib'"),
        ("injected = true\nport = 8000", {"client_host": None}, "has only pod settings"),
        ("injected = true\nport = 8000", {"shaper": "relay"}, "uses netem in its own pod"),
    ],
)
def test_bad_pod_settings_are_refused(pod, options, expected):
    Path("acme.toml").write_text(f"[remote.pod]\n{pod}")
    with pytest.raises(UsageError, match=expected):
        plan_of(vgpu="acme.toml", scenarios="local", **options)
