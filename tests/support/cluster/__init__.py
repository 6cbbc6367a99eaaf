"""A real Kubernetes cluster for the tests: etcd, API server, scheduler, controllers, and kubelets with containerd."""

import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.cli import REPOSITORY
from tests.support.cluster import programs
from tests.support.cluster.images import IMAGE, MOUNTED, write_images
from tests.support.cluster.sandbox import API_ADDRESS, API_SERVICE_ADDRESS, ROOT_ID
from tests.support.needs import need, need_program, need_root

PROGRAMS = (
    *("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubelet", "kubectl"),
    *("containerd", "ctr", "runc", "gcc", "ip", "openssl", "unshare"),
)
NODES = ("node-a", "node-b")
GPU = "nvidia.com/gpu"


class Cluster:
    """Each node advertises one GPU, which only the scheduler and kubelet believe in. Pods have no resource limits."""

    image = IMAGE
    nodes = NODES

    def __init__(self, folder, port):
        self.folder = folder
        self.url = f"https://127.0.0.1:{port}"
        self.kubeconfig = folder / "admin.kubeconfig"
        self.token = secrets.token_hex()

    def run(self, program, *arguments, input=None):
        """Runs kubectl or helm as the administrator, with nothing read from or kept in the user's home."""
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder / "home"), "KUBECONFIG": str(self.kubeconfig)}
        return subprocess.run([program, *map(str, arguments)], input=input, env=env, text=True, capture_output=True)

    def kubectl(self, *arguments, input=None):
        result = self.run("kubectl", *arguments, input=input)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def read(self, path):
        """Empty until the API server has it. Polling with kubectl would take a core from the pods."""
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self.token}"})
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.folder / "api.crt"))
        opener = urllib.request.build_opener(trust, urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(request, timeout=60) as answer:
            return answer.read().decode()
        return ""

    def get(self, resource, namespace, group="api/v1"):
        return json.loads(self.read(f"/{group}/namespaces/{namespace}/{resource}"))

    def log(self, pod, namespace):
        return self.read(f"/api/v1/namespaces/{namespace}/pods/{pod}/log")

    def apply(self, *objects):
        self.kubectl("apply", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def namespace(self):
        name = f"test-{secrets.token_hex(4)}"
        self.kubectl("create", "namespace", name)
        self.wait_for(lambda: self.get("serviceaccounts", name)["items"])
        return name

    def shared_folder(self):
        """For a volume: both the test and any user in a container can write to it."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        os.chown(folder, ROOT_ID, ROOT_ID)
        folder.chmod(0o777)
        return folder

    def crash(self, pod):
        """Kills the processes of the pod with this host name, as running out of memory would."""
        for process in self.sandbox.children(recursive=True):
            with suppress(psutil.Error):
                if process.environ().get("HOSTNAME") == pod:
                    process.kill()

    def advertise(self, node, resources):
        """Gives a node extended resources, as a device plugin would."""
        status = {"status": {"capacity": resources, "allocatable": resources}}
        self.kubectl("patch", "node", node, "--subresource=status", "--patch", json.dumps(status))

    def kubeconfig_of(self, namespace, account):
        token = self.kubectl("create", "token", account, "-n", namespace).strip()
        return self.write_kubeconfig(f"{namespace}-{account}", self.url, token)

    def requests_of(self, namespace, account):
        """What a service account has asked of the API server, as (verb, resource, HTTP status)."""
        events = map(json.loads, (self.folder / "audit.jsonl").read_text().splitlines())
        return {
            (event["verb"], "/".join(filter(None, map(target.get, ("resource", "subresource")))), status["code"])
            for event in events
            if event["user"]["username"] == f"system:serviceaccount:{namespace}:{account}"
            and (target := event.get("objectRef"))
            and (status := event.get("responseStatus"))
        }

    def write_kubeconfig(self, name, url, token):
        path = self.folder / f"{name}.kubeconfig"
        server = {"server": url, "certificate-authority": str(self.folder / "api.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def wait_for(self, condition, patience_s=240):
        deadline = time.monotonic() + patience_s
        while not condition():
            logs = (f"{log.name}:\n{log.read_text()[-2000:]}" for log in self.folder.glob("*.log"))
            assert time.monotonic() < deadline, "\n".join(logs)
            time.sleep(0.3)

    def ready_nodes(self):
        nodes = json.loads(self.read("/api/v1/nodes"))["items"]
        conditions = [condition for node in nodes for condition in node["status"]["conditions"]]
        return sum(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


@contextmanager
def running_cluster(folder):
    need_root()
    for program in PROGRAMS:
        need_program(program)
    need(programs.CNI_PLUGINS.is_dir(), "Debian's containernetworking-plugins")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        cluster = Cluster(folder, listener.getsockname()[1])
        order = _prepare(cluster)
        sandbox = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("sandbox.py"), str(listener.fileno())],
            pass_fds=[listener.fileno()],
            env={"PATH": os.environ["PATH"], "PYTHONPATH": str(REPOSITORY)},
            stdin=subprocess.PIPE,
            text=True,
            umask=0o022,
            start_new_session=True,
        )
    cluster.sandbox = psutil.Process(sandbox.pid)
    with sandbox:
        print(json.dumps(order), file=sandbox.stdin, flush=True)
        cluster.wait_for(lambda: sandbox.poll() or cluster.read("/readyz"))
        need(sandbox.poll() is None, "the right to make user namespaces and mounts")
        (folder / "api-is-ready").touch()
        cluster.wait_for(lambda: cluster.ready_nodes() == len(NODES))
        for node in NODES:
            cluster.advertise(node, {GPU: "1"})
        yield cluster


def _prepare(cluster):
    folder = cluster.folder
    names = ",".join(f"IP:{address}" for address in ("127.0.0.1", API_ADDRESS, API_SERVICE_ADDRESS))
    certify = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName={names}"
    subprocess.run(
        [*certify.split(), "-keyout", "api.key", "-out", "api.crt"], cwd=folder, check=True, capture_output=True
    )
    (folder / "tokens.csv").write_text(f"{cluster.token},admin,admin,system:masters\n")
    cluster.write_kubeconfig("admin", cluster.url, cluster.token)
    cluster.write_kubeconfig("inside", f"https://{API_ADDRESS}", cluster.token)
    programs.write_audit_policy(folder)
    write_images(folder)
    commands = programs.control_plane() | {name: programs.node(folder / name, i) for i, name in enumerate(NODES)}
    for path in (folder, *folder.rglob("*")):
        os.chown(path, ROOT_ID, ROOT_ID)
    found = [Path(shutil.which(program)) for program in PROGRAMS]
    tools = {path.parent for path in found} | {path.resolve().parent for path in found}
    return {"folder": str(folder), "shared": list(map(str, [*tools, *MOUNTED])), "commands": commands}
