"""The command lines and settings of the control plane and of a node."""

import json
import subprocess
from pathlib import Path

from tests.support.cluster.images import MOUNTED, PAUSE_IMAGE
from tests.support.cluster.sandbox import API_ADDRESS

CNI_PLUGINS = Path("/usr/lib/cni")
CONTROLLERS = (
    "cronjob,job,garbagecollector,serviceaccount,root-ca-cert-publisher,resourcequota,"
    "persistentvolume-binder,pv-protection,pvc-protection"
)

# Both programs keep sockets and state at fixed paths, so each node gets those folders to itself.
NODE_SCRIPT = """
for folder in /run/containerd /run/netns /var/lib/containerd /var/lib/kubelet /var/lib/cni /var/log; do
    mkdir -p $folder && mount -t tmpfs tmpfs $folder
done
containerd --config $1/containerd.toml &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
for image in pause harness; do ctr --namespace k8s.io images import --snapshotter native $image.tar; done
until [ -e api-is-ready ]; do sleep 0.1; done
exec kubelet --config $1/kubelet.json --kubeconfig inside.kubeconfig --hostname-override $1
"""


def control_plane():
    client = ["--kubeconfig=inside.kubeconfig", "--leader-elect=false", "--secure-port=0"]
    return {
        "etcd": ["etcd", "--data-dir=etcd"],
        "apiserver": [
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={API_ADDRESS}",
            "--secure-port=443",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=api.key",
            "--service-account-signing-key-file=api.key",
            "--kubelet-preferred-address-types=InternalIP",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.jsonl",
        ],
        "scheduler": ["kube-scheduler", *client],
        "controllers": [
            "kube-controller-manager",
            *client,
            f"--controllers={CONTROLLERS}",
            "--root-ca-file=api.crt",
            "--flex-volume-plugin-dir=plugins",
            "--pvclaimbinder-sync-period=1s",
        ],
    }


def write_audit_policy(folder):
    rules = [{"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]}]
    (folder / "audit.json").write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))


def node(folder, index):
    """Writes a node's settings into the folder that bears its name, and returns its command."""
    (folder / "cni").mkdir(parents=True)
    addresses = {"type": "host-local", "subnet": f"10.88.{index}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
    (folder / "cni/pods.conflist").write_text(json.dumps(network))
    (folder / "container.json").write_text(json.dumps(_container_defaults()))
    (folder / "containerd.toml").write_text(f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = "{folder}/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", base_runtime_spec = "{folder}/container.json" }}
""")
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": {"KubeletInUserNamespace": True},
        "address": API_ADDRESS,
        "port": 10250 + index,
        "healthzPort": 0,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        "evictionHard": {"memory.available": "0%"},
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/plugins",
        "nodeStatusUpdateFrequency": "2s",
        "syncFrequency": "3s",
    }
    (folder / "kubelet.json").write_text(json.dumps(kubelet))
    return ["unshare", "--mount", "sh", "-ec", f"{NODE_SCRIPT.strip()} --node-ip {API_ADDRESS}", "node", folder.name]


def _container_defaults():
    spec = json.loads(subprocess.check_output(["ctr", "oci", "spec"]))
    del spec["process"]["rlimits"], spec["linux"]["cgroupsPath"], spec["linux"]["resources"]
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["destination"] != "/run"]
    spec["mounts"] += [
        {"destination": str(path), "source": str(path), "type": "bind", "options": ["rbind", "ro"]} for path in MOUNTED
    ]
    return spec
