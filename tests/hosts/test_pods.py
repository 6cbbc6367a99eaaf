"""Against a real API server, scheduler, kubelet and containerd."""

import json
import re
import socket
import subprocess
from contextlib import contextmanager

import pytest

from harness.errors import UsageError
from harness.hosts.connection import LostAgentError
from harness.plan.options import Options
from harness.results.store import load_run
from harness.rpc import requests as rpc
from harness.rpc.requests import ask, require
from tests.hosts.delays import FAR, LEAST_RTT_S, quickest_step_s, statuses_but_for_rtt
from tests.support.agents import command_worker, hosts_from, one_step, plan_from, start_command
from tests.support.cli import ONE_ROUND, SUPPORT, causes, wait_until

# No operator in this cluster reads its label.
IGNORED = """
[ngpu.pod]
injected = true
labels = { "acme.example/enabled" = "true" }
proof.libraries = ["libacme.so"]
"""


class Namespace:
    def __init__(self, cluster, harness):
        self.cluster, self.name = cluster, cluster.namespace()
        self.host = f"k8s://{self.name}"
        self._harness = harness
        self.configure()

    def configure(self, more="", image=None):
        settings = f'[kubernetes]\nimage = "{image or self.cluster.image}"\nschedule_timeout = "0s"\n{more}'
        self._harness.write("harness.toml", settings)

    def pods(self):
        return self.cluster.get("pods", self.name)["items"]

    @contextmanager
    def watched(self):
        """Gives a list, which at the end holds each change to a pod."""
        url = f"/api/v1/namespaces/{self.name}/pods?watch=1&resourceVersion=0"
        events, record = [], self._harness.folder / "events"
        with record.open("w") as file:
            watcher = subprocess.Popen(["kubectl", "get", "--raw", url], stdout=file)
        try:
            yield events
            wait_until(lambda: record.read_text().count('"DELETED"') == record.read_text().count('"ADDED"'), 10)
        finally:
            watcher.kill()
            watcher.wait()
        events += map(json.loads, record.read_text().splitlines())


@pytest.fixture
def namespace(cluster, harness, monkeypatch):
    for name, value in {"KUBECONFIG": str(cluster.kubeconfig), "HOME": str(harness.folder)}.items():
        monkeypatch.setenv(name, value)
        harness.env[name] = value
    monkeypatch.chdir(harness.folder)
    namespace = Namespace(cluster, harness)
    yield namespace
    assert namespace.pods() == []


def test_each_scenario_has_a_pod_in_its_turn_and_only_a_proved_one_has_a_loss(namespace, harness):
    far = harness.write("far.toml", FAR)
    scenarios = f"{far},{harness.write('acme.toml', IGNORED)}:ngpu,hami:ngpu"
    model = harness.write("mine.py", (SUPPORT / "workloads.py").read_text())
    flags = ("--client-host", namespace.host, "--scenarios", scenarios, "--models", f"{model}:steady")
    with namespace.watched() as events:
        summary = harness.summary("compare", *flags, "--device", "cpu", "--run-dir", "run", *ONE_ROUND)

    assert statuses_but_for_rtt(summary) == ["ok", "ok", "bypassed", "failed"], causes(summary)
    run = load_run(harness.folder / "run")
    assert quickest_step_s(run.rounds[0], "far") > LEAST_RTT_S
    assert "libacme.so is not mapped" in causes(summary)["steady", "acme:ngpu"]
    assert re.search(
        "Unschedulable: 0/2 nodes .*Insufficient nvidia.com/gpumem", causes(summary)["steady", "hami:ngpu"]
    )

    comings = [event for event in events if event["type"] != "MODIFIED"]
    assert [event["type"] for event in comings] == ["ADDED", "DELETED"] * 4
    pods = [event["object"] for event in comings[1::2]]
    node = run.header.hosts.node
    assert [pod["spec"].get("nodeName") for pod in pods] == [node, node, node, None]
    assert ["acme.example/enabled" in pod["metadata"]["labels"] for pod in pods] == [False, False, True, False]
    assert {pod["spec"]["activeDeadlineSeconds"] for pod in pods} == {7200}


def test_a_pod_that_cannot_be_pulled_or_made_gives_the_clusters_reason(namespace, harness):
    def refusal(host=namespace.host):
        with pytest.raises(UsageError) as caught, hosts_from(Options(client_host=host)):
            pass
        return str(caught.value)

    namespace.configure(image="localhost/missing:test")
    assert re.search("(ErrImagePull|ImagePullBackOff): .*localhost/missing:test", refusal())
    assert 'namespaces "elsewhere" not found' in refusal("k8s://elsewhere")
    namespace.configure('tolerations = [{ key = "a", operater = "Exists" }]')
    assert "operater" in refusal()


def test_a_kubeconfig_that_leads_to_no_cluster_says_what_to_check(harness, monkeypatch):
    monkeypatch.chdir(harness.folder)
    monkeypatch.setenv("KUBECONFIG", "config")
    harness.write("harness.toml", '[kubernetes]\nimage = "harness"')
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = {"name": "a", "cluster": {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}}
        gone = {"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}], "clusters": [cluster]}
        for config, fix in (("a-token", "set KUBECONFIG"), (gone, "Connection refused.*check that kubectl reaches")):
            harness.write("config", json.dumps(config))
            with pytest.raises(UsageError, match=fix), hosts_from(Options(client_host="k8s://bench")):
                pass


def test_a_pod_that_asked_for_a_gpu_and_has_no_driver_does_not_time_the_cpu(namespace):
    options = Options(client_host=namespace.host, scenarios="control")
    with hosts_from(options) as placement:
        assert namespace.pods()[0]["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
        with pytest.raises(UsageError, match=r"cuda:0: its pod has no NVIDIA driver; .* --device cpu"):
            plan_from(options, placement.capabilities)


def test_a_node_that_is_taken_stops_the_run_and_fails_only_what_has_never_started(namespace):
    options = Options(client_host=namespace.host, scenarios="control", device="cpu", command=("true",))
    with hosts_from(options) as (agent, capabilities, hosts):
        require(agent, rpc.Prepare(plan_from(options, capabilities), None, ""))
        namespace.cluster.kubectl("cordon", hosts.node)
        try:
            assert "were unschedulable" in ask(agent, command_worker("control")).cause
            with pytest.raises(LostAgentError, match="were unschedulable"):
                ask(agent, command_worker("native"))
        finally:
            namespace.cluster.kubectl("uncordon", hosts.node)


@contextmanager
def waiting_run(namespace, harness):
    flags = ("--client-host", namespace.host, "--scenarios", "native", "--device", "cpu", "--command", "sleep 600")
    with harness.start("compare", *flags) as controller:
        try:
            assert controller.stderr.readline().startswith("Round 1"), controller.stderr.read()
            yield controller
        finally:
            controller.kill()


def test_a_run_that_is_told_to_end_takes_it_as_ctrl_c_and_removes_its_pod(namespace, harness):
    with waiting_run(namespace, harness) as controller:
        assert len(namespace.pods()) == 1
        controller.terminate()
        assert "--resume" in controller.communicate()[1]


def test_the_pod_of_a_killed_run_ends_and_the_next_run_removes_it(namespace, harness):
    with waiting_run(namespace, harness) as controller:
        controller.kill()
    wait_until(lambda: [pod["status"]["phase"] for pod in namespace.pods()] == ["Succeeded"], 60)

    text = "$(HOME) $$ $HOME 'é'"
    namespace.configure(f'node = "node-b"\nenv = {{ TEXT = "{text}" }}')
    options = Options(client_host=namespace.host, scenarios="native", device="cpu", command=('echo "$TEXT"',))
    with hosts_from(options) as (agent, capabilities, hosts):
        (pod,) = namespace.pods()
        assert hosts.node == pod["spec"]["nodeName"] == "node-b"
        require(agent, rpc.Prepare(plan_from(options, capabilities), None, "", {"large": {"file": bytes(3 << 20)}}))
        start_command(agent, "native")
        agent.ask_all([one_step("native"), rpc.Stop("native")], in_order=True)
        assert require(agent, rpc.ReadLog("native")) == f"worker: {text}\n"

        namespace.cluster.crash(pod["metadata"]["name"])
        with pytest.raises(LostAgentError, match=r"lost the connection to pod harness-native-\w+"):
            ask(agent, command_worker("native"))
