"""No engine builds the Dockerfile here. Its install step runs by itself, and its settings start real containers."""

import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.support.cli import ONE_ROUND, REPOSITORY, workload
from tests.support.cluster.images import dockerfile_stages

QUICK = [f"--models={workload('counting')}", "--scenarios=same-az", "--device=cpu", *ONE_ROUND]


def test_what_the_build_copies_installs_as_a_whole_harness(harness, tmp_path):
    build = dockerfile_stages()[0]
    ignored = (REPOSITORY / ".dockerignore").read_text().splitlines()
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for *names, target in map(str.split, build["COPY"]):
        for name in names:
            assert "*" in ignored and f"!{name}" in ignored
            if (REPOSITORY / name).is_dir():
                shutil.copytree(REPOSITORY / name, source / target, symlinks=True)
            else:
                shutil.copy(REPOSITORY / name, source / target)
    arguments = dict(shlex.split(line)[0].split("=", 1) for line in build["ARG"])
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    assert arguments["TORCH"] in project["dependencies"]
    assert {"kubernetes"} <= set(arguments["EXTRAS"].split(",")) <= project["optional-dependencies"].keys()

    # The libraries are those of this environment, so nothing is downloaded.
    offline = f"--no-index --no-deps --no-build-isolation --no-compile --target {site}"
    install = f"{sys.executable} -m {build['RUN'][-1]} {offline}".replace('"$TORCH" ', "")
    subprocess.run(install, shell=True, cwd=source, env=harness.env | arguments, check=True, capture_output=True)
    shutil.rmtree(source)

    assert (site / "bin/harness").exists()
    shipped = {f"plan/shipped/{name}" for name in files_in(REPOSITORY / "scenarios")}
    assert files_in(site / "harness") == files_in(REPOSITORY / "harness") | shipped


class Pod:
    def __init__(self, cluster, restart_policy, results, mount, **container):
        self.cluster, self.namespace = cluster, cluster.namespace()
        container |= {"name": "harness", "image": cluster.image, "volumeMounts": [{"name": "runs", "mountPath": mount}]}
        spec = {"hostname": self.namespace, "restartPolicy": restart_policy}
        spec |= {"containers": [container], "volumes": [{"name": "runs", **results}]}
        metadata = {"name": "harness", "namespace": self.namespace}
        cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def status(self):
        return self.cluster.get("pods/harness", self.namespace)["status"]

    def restarts(self):
        return self.status()["containerStatuses"][0]["restartCount"]

    def log(self):
        return self.cluster.log("harness", self.namespace)

    def execute(self, *command):
        return self.cluster.kubectl("exec", "harness", "-n", self.namespace, "--", *command)


@pytest.fixture(scope="module")
def akash_pod(cluster):
    sdl = yaml.safe_load((REPOSITORY / "deploy/akash.yaml").read_text())
    service = sdl["services"]["harness"]
    # No server of the harness can be given such a port by chance.
    assert all(exposed["port"] < 1024 for exposed in service["expose"])
    # A provider makes such a volume an emptyDir in memory, and the service a pod that is always restarted.
    volumes = {volume.get("name"): volume for volume in sdl["profiles"]["compute"]["harness"]["resources"]["storage"]}
    assert volumes["results"]["attributes"]["class"] == "ram"
    assert [flag.partition("=")[0] for flag in service["args"]] == ["--device", "--scenarios", "--time-budget"]
    return Pod(
        cluster,
        "Always",
        {"emptyDir": {"medium": "Memory"}},
        service["params"]["storage"]["results"]["mount"],
        command=service["command"],
        args=["--command=true", "--scenarios=control", "--device=cpu", *ONE_ROUND],
        securityContext={"allowPrivilegeEscalation": False},
    )


# The other pod starts meanwhile.
@pytest.mark.usefixtures("akash_pod")
def test_it_measures_as_any_user_with_no_privileges_and_leaves_the_run_in_the_mounted_folder(cluster, harness):
    results = cluster.shared_folder()
    nobody = {"runAsUser": 4321, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    volume = {"hostPath": {"path": str(results)}}
    pod = Pod(cluster, "Never", volume, "/results", args=["compare", *QUICK], securityContext=nobody)
    cluster.wait_for(lambda: pod.status()["phase"] in ("Succeeded", "Failed"))
    assert "Loss(Same AZ)" in pod.log()
    # On a busy machine the link may miss its delay, but nothing may be refused.
    cells = harness.summary("report", results / "runs/latest")["cells"]
    assert [cell["status"] for cell in cells] in (["ok", "ok"], ["ok", "off-target"])


def test_on_akash_it_stays_up_listens_nowhere_and_keeps_its_run_over_a_restart(cluster, akash_pod):
    cluster.wait_for(lambda: "close the lease" in akash_pod.log())
    assert "Loss(Control)" in akash_pod.log() and akash_pod.restarts() == 0
    assert akash_pod.execute("ss", "--listening", "--tcp", "--udp", "--no-header") == ""

    saved = akash_pod.execute("cat", "/results/run/rounds/001.json")
    cluster.crash(akash_pod.namespace)
    cluster.wait_for(lambda: akash_pod.restarts() == 1 and "close the lease" in akash_pod.log())
    assert "Loss(Control)" in akash_pod.log()
    assert akash_pod.execute("cat", "/results/run/rounds/001.json") == saved


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}
