"""No engine builds the Dockerfile here. Its install step runs by itself, and its settings start real containers."""

import shlex
import shutil
import subprocess
import sys
import tomllib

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


def test_it_measures_as_any_user_with_no_privileges_and_leaves_the_run_in_the_mounted_folder(cluster, harness):
    namespace, results = cluster.namespace(), cluster.shared_folder()
    container = {
        "name": "harness",
        "image": cluster.image,
        "args": ["compare", *QUICK],
        "securityContext": {"runAsUser": 4321, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "results", "mountPath": "/results"}],
    }
    start(cluster, namespace, container, "Never", {"hostPath": {"path": str(results)}})
    cluster.wait_for(lambda: pod(cluster, namespace)["phase"] in ("Succeeded", "Failed"))
    assert "Loss(Same AZ)" in cluster.kubectl("logs", "harness", "-n", namespace)
    # On a busy machine the link may miss its delay, but nothing may be refused.
    cells = harness.summary("report", results / "runs/latest")["cells"]
    assert [cell["status"] for cell in cells] in (["ok", "ok"], ["ok", "off-target"])


def test_on_akash_it_stays_up_listens_nowhere_and_keeps_its_run_over_a_restart(cluster):
    sdl = yaml.safe_load((REPOSITORY / "deploy/akash.yaml").read_text())
    service = sdl["services"]["harness"]
    volumes = {volume.get("name"): volume for volume in sdl["profiles"]["compute"]["harness"]["resources"]["storage"]}
    # A provider makes such a volume an emptyDir in memory, and the service a pod that is always restarted.
    assert volumes["results"]["attributes"]["class"] == "ram"
    container = {
        "name": "harness",
        "image": cluster.image,
        "command": service["command"],
        "args": [*service["args"], *QUICK],
        "securityContext": {"allowPrivilegeEscalation": False},
        "volumeMounts": [{"name": "results", "mountPath": service["params"]["storage"]["results"]["mount"]}],
    }
    namespace = cluster.namespace()
    start(cluster, namespace, container, "Always", {"emptyDir": {"medium": "Memory"}})

    def inside(*command):
        return cluster.kubectl("exec", "harness", "-n", namespace, "--", *command)

    def log():
        return cluster.run("kubectl", "logs", "harness", "-n", namespace).stdout

    cluster.wait_for(lambda: "close the lease" in log())
    assert "Loss(Same AZ)" in log()
    assert pod(cluster, namespace)["containerStatuses"][0]["restartCount"] == 0
    assert inside("ss", "--listening", "--tcp", "--udp").splitlines()[1:] == []
    # No server of the harness can be given this port by chance.
    assert all(exposed["port"] < 1024 for exposed in service["expose"])

    saved = inside("cat", "/results/run/rounds/001.json")
    cluster.crash(namespace)
    cluster.wait_for(lambda: pod(cluster, namespace)["containerStatuses"][0]["restartCount"] == 1)
    cluster.wait_for(lambda: "close the lease" in log())
    assert "Loss(Same AZ)" in log()
    assert saved and inside("cat", "/results/run/rounds/001.json") == saved


def start(cluster, namespace, container, restart_policy, results):
    spec = {
        "hostname": namespace,
        "containers": [container],
        "restartPolicy": restart_policy,
        "volumes": [{"name": "results", **results}],
    }
    metadata = {"name": "harness", "namespace": namespace}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def pod(cluster, namespace):
    return cluster.get("pod", "harness", "-n", namespace)["status"]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}
