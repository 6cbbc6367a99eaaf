"""Real helm installs the chart into the test cluster, whose controllers and kubelets run its jobs."""

import json
import re
from datetime import datetime

import pytest

from tests.support.cli import REPOSITORY
from tests.support.needs import need_program

CHART = REPOSITORY / "deploy/chart"
AWKWARD = """$(touch /tmp/x) $(JOB_NAME) `id`; "a" 'b' \\n {{ .Release.Name }} é\n# c"""
MODELS = """
import os, time, torch

def first(device):
    values = torch.randn(8, device=device)
    return lambda: time.sleep(float(os.environ.get("STEP_S", 0.002))) or values * 2

second = third = first
"""
PRODUCT = """
vars = { step_s = 0.002 }
ngpu.env = { STEP_S = "{step_s}" }
ngpu.proof.only_a_setting = true
"""


class Release:
    def __init__(self, cluster):
        need_program("helm")
        self.cluster, self.namespace, self.volume = cluster, cluster.namespace(), cluster.shared_folder()
        self.kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted")
        spec = {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(self.volume)},
            "claimRef": {"namespace": self.namespace, "name": "vgpu-harness-runs"},
        }
        metadata = {"name": self.namespace}
        cluster.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
        self.pods_seen = {}

    def kubectl(self, *arguments):
        return self.cluster.kubectl("-n", self.namespace, *arguments)

    def helm(self, *arguments, input=None):
        result = self.cluster.run("helm", "-n", self.namespace, *arguments, input=input)
        assert result.returncode == 0, result.stderr

    def install(self, **values):
        repository, tag = self.cluster.image.split(":")
        # A schedule that cannot come due during a test.
        values |= {"image": {"repository": repository, "tag": tag}, "cronjob": {"schedule": "0 0 30 2 *"}}
        self.helm("upgrade", "--install", "--reuse-values", "vgpu-harness", CHART, "-f-", input=json.dumps(values))

    def trigger(self, job):
        self.kubectl("create", "job", "--from=cronjob/vgpu-harness-test-runner", job)

    def pods(self):
        pods = self.cluster.get("pods", self.namespace)["items"]
        self.pods_seen |= {pod["metadata"]["name"]: pod for pod in pods}
        return pods

    def runners(self, job):
        return [pod for pod in self.pods() if pod["metadata"]["labels"].get("job-name") == job]

    def log(self, job):
        return self.cluster.run("kubectl", "-n", self.namespace, "logs", "--tail=-1", "-l", f"job-name={job}").stdout

    def outcome(self, job):
        """Waits for Complete or Failed, and notes the pods that come and go meanwhile."""

        def ended():
            self.pods()
            conditions = self.cluster.get(f"jobs/{job}", self.namespace, "apis/batch/v1")["status"].get("conditions")
            return {condition["type"] for condition in conditions or ()} & {"Complete", "Failed"}

        self.cluster.wait_for(ended)
        return ended().pop()

    def exit_codes(self, job):
        states = (pod["status"]["containerStatuses"][0]["state"] for pod in self.runners(job))
        return sorted(state["terminated"]["exitCode"] for state in states)

    def measured_pods(self, job):
        owned = (pod for pod in self.pods_seen.values() if pod["metadata"]["ownerReferences"][0]["name"] == job)
        return [pod for pod in owned if pod["spec"]["containers"][0]["name"] == "harness"]


@pytest.fixture(scope="module")
def fleet(cluster):
    """A job over both nodes, and one that is made meanwhile, with a far slower product and fewer models than nodes."""
    release = Release(cluster)
    release.install(
        vgpu="slow.toml",
        scenarios=["ngpu"],
        models=["mine.py:first", "mine.py:second", "mine.py:third"],
        files={"mine.py": MODELS, "slow.toml": PRODUCT},
        timeBudget="1s",
        extraArgs=["--device=cpu"],
        replicaCount=2,
        kubernetes={"security_context": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}},
        podAnnotations={"example.com/note": AWKWARD},
    )
    release.trigger("one")
    cluster.wait_for(lambda: release.pods() and len(list(release.volume.glob("one-*/shard-*/run.json"))) == 2)
    [release.first_run] = release.volume.glob("one-*")
    slower = {"slow": {"step_s": 0.05}}
    release.install(gate={"baseline": release.first_run.name}, products=slower, models=["mine.py:first"])
    release.trigger("two")
    release.outcome("two")
    return release


def test_the_last_shard_logs_the_merged_table_and_the_volume_keeps_the_runs(fleet, harness):
    assert fleet.outcome("one") == "Complete", fleet.log("one")
    table = (fleet.first_run / "report.md").read_text()
    assert fleet.log("one").count(table) == 1 and "Loss(NGPU" in table
    assert sorted(re.findall(r"^\| mine.py:(\w+)", table, re.MULTILINE)) == ["first", "second", "third"]
    assert "<svg" in (fleet.first_run / "report.html").read_text()
    shards = [harness.summary("report", shard)["cell"] for shard in sorted(fleet.first_run.glob("shard-*"))]
    assert [sorted({model for model, _ in cells}) for cells in shards] == [["first", "third"], ["second"]]
    assert {cell["status"] for cells in shards for cell in cells.values()} == {"ok"}


def test_each_shard_measures_on_its_own_node_with_the_values_as_text(fleet, cluster):
    pods = fleet.measured_pods("one")
    for shard, node in enumerate(cluster.nodes):
        [header] = fleet.first_run.glob(f"shard-{shard}/run.json")
        assert set(re.findall("node-[ab]", header.read_text())) == {node}
    assert {pod["spec"].get("nodeName") for pod in pods} >= set(cluster.nodes)
    assert {pod["metadata"]["annotations"]["example.com/note"] for pod in pods} == {AWKWARD}
    assert {pod["spec"]["containers"][0]["name"] for pod in fleet.pods()} == {"runner"}


def test_a_job_made_by_hand_waits_for_the_one_that_runs(fleet):
    assert fleet.log("two").count(f"Waiting for {fleet.first_run.name} to end") == 2
    first_ended = max(path.stat().st_mtime for path in fleet.first_run.glob("shard-*/rounds/*"))
    assert min(pod_time(pod) for pod in fleet.measured_pods("two")) >= int(first_ended)


def test_the_gate_compares_with_the_pinned_baseline_and_is_not_retried(fleet):
    assert (fleet.outcome("two"), fleet.exit_codes("two")) == ("Failed", [0, 3]), fleet.log("two")
    # One round gives no interval.
    assert "gate is inconclusive" in fleet.log("two") and "Growth" in fleet.log("two")


def test_the_account_may_do_what_it_did_and_no_more(fleet, cluster):
    def allowed(namespace, account):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        review["spec"] = {"namespace": namespace}
        user = f"--as=system:serviceaccount:{fleet.namespace}:{account}"
        answer = cluster.kubectl("create", user, "--validate=false", "-ojson", "-f-", input=json.dumps(review))
        rules = json.loads(answer)["status"]["resourceRules"]
        return {(verb, resource) for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}

    anyone = allowed(fleet.namespace, "default")
    requests = cluster.requests_of(fleet.namespace, "vgpu-harness")
    assert not [request for request in requests if request[2] == 403]
    # Newer API servers also ask for `create` when a WebSocket opens.
    needed = {(verb, resource) for verb, resource, _ in requests} | {("create", "pods/exec")}
    assert allowed(fleet.namespace, "vgpu-harness") - anyone == needed
    assert allowed("kube-system", "vgpu-harness") == anyone


def test_uninstalling_keeps_the_runs(cluster):
    release = Release(cluster)
    release.install()
    release.helm("uninstall", "vgpu-harness")
    assert release.kubectl("get", "pvc,cronjobs,roles,rolebindings", "-oname").split() == [
        "persistentvolumeclaim/vgpu-harness-runs"
    ]
    release.install()


def pod_time(pod):
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp()
