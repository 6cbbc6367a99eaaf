"""What the pod of a scenario looks like."""

import math
import re
import secrets
from dataclasses import dataclass
from typing import Any

from harness.errors import UsageError
from harness.plan.hosts import KubernetesSettings
from harness.plan.model import Pod, PodMarks, Scenario

CONTAINER = "harness"
OWN_LABEL = {"app.kubernetes.io/managed-by": "vgpu-harness"}

# The container lasts while the agent holds this pipe open, so a controller that is killed does not hold the card.
_PIPE = '"${TMPDIR:-/tmp}/harness.held"'
_MAKE_PIPE = f"mkfifo {_PIPE} 2>/dev/null"
HOLD_CONTAINER = f"{_MAKE_PIPE}; exec 9>{_PIPE}"
# If no agent has come by then, the controller was killed while the pod started.
_UNCLAIMED_S = 60


@dataclass(frozen=True)
class Manifests:
    settings: KubernetesSettings
    scenarios: tuple[Scenario, ...]
    needs_gpu: bool
    # With --interface.
    shapes_interface: bool

    def __post_init__(self) -> None:
        for scenario in self.scenarios:
            self._marks(scenario)

    def of(self, scenario: Scenario | None, node: str | None) -> dict[str, Any]:
        """None is a pod like native's that can also try the link."""
        settings, marks = self.settings, self._marks(scenario or self.scenarios[0])
        pod = (scenario and scenario.mode.pod) or Pod()
        shapes = pod.port is not None or (self.shapes_interface and (scenario is None or scenario.link is not None))
        # The agent comes only once a product's own containers have started too.
        unclaimed_s = _UNCLAIMED_S + (math.ceil(settings.patience_s[1]) if pod.injected else 0)
        container = {
            "name": CONTAINER,
            "image": settings.image,
            "imagePullPolicy": settings.pull_policy,
            "command": ["sh", "-c", f"{_MAKE_PIPE}; sleep {unclaimed_s} && : >{_PIPE} & cat {_PIPE}"],
            # The kubelet would expand $(NAME).
            "env": [{"name": name, "value": value.replace("$", "$$")} for name, value in marks.env.items()],
            "envFrom": [{"secretRef": {"name": name}} for name in settings.env_from_secrets],
            "resources": self._resources(pod),
            "volumeMounts": settings.volume_mounts,
            "securityContext": _rights(shapes),
        }
        spec = {
            "containers": [_given(container)],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": settings.deadline_s,
            "terminationGracePeriodSeconds": 1,
            "affinity": node and _pinned_to(node),
            "nodeSelector": settings.node_selector,
            "tolerations": settings.tolerations,
            "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
            "runtimeClassName": settings.runtime_class,
            "serviceAccountName": settings.service_account,
            # A layer that the cluster injects may show the token to its own operator.
            "automountServiceAccountToken": None if pod.injected else False,
            "enableServiceLinks": False,
            "securityContext": settings.security_context,
            "volumes": settings.volumes,
        }
        stem = re.sub(r"[^a-z0-9]+", "-", scenario.name.lower() if scenario else "survey")[:40].strip("-")
        metadata = {
            "name": f"harness-{stem}-{secrets.token_hex(4)}",
            "labels": marks.labels | OWN_LABEL,
            "annotations": marks.annotations,
            "ownerReferences": settings.owner_references,
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": _given(metadata), "spec": _given(spec)}

    def _marks(self, scenario: Scenario) -> PodMarks:
        own = scenario.mode.pod or Pod()
        product = scenario.layer and scenario.layer.product
        added = self.settings.products.get(product or "", PodMarks())
        others = [each for each in self.scenarios if each.layer and each.layer.product != product]
        layers = [self.settings, *(each.mode.pod.off for each in others if each.mode.pod), added, own]
        tables = {}
        for table in PodMarks.__struct_fields__:
            for key, value in getattr(added, table).items():
                if (needed := getattr(own, table).get(key, value)) != value:
                    raise UsageError(
                        f"{scenario.label} needs {key} = {needed!r}, or its heading would be false; take that key out "
                        f"of [kubernetes.products.{product}], and give limits under [products.{product}]"
                    )
            tables[table] = {key: value for layer in layers for key, value in getattr(layer, table).items()}
        return PodMarks(**tables)

    def _resources(self, pod: Pod) -> dict[str, dict[str, str]]:
        card = pod.resources or (self.settings.gpu if self.needs_gpu and not pod.injected else {})
        resources = self.settings.resources | {"limits": self.settings.resources.get("limits", {}) | card}
        return {kind: {name: str(amount) for name, amount in table.items()} for kind, table in resources.items()}


def _rights(shapes: bool) -> dict[str, Any]:
    rights = {"allowPrivilegeEscalation": False, "seccompProfile": {"type": "RuntimeDefault"}}
    if not shapes:
        return rights | {"capabilities": {"drop": ["ALL"]}}
    # Only root is given added capabilities, and it needs DAC_OVERRIDE for the folders of the image's own user.
    capabilities = {"drop": ["ALL"], "add": ["NET_ADMIN", "DAC_OVERRIDE"]}
    return rights | {"capabilities": capabilities, "runAsUser": 0, "runAsNonRoot": False}


def _pinned_to(node: str) -> dict[str, Any]:
    """nodeName would skip the scheduler, which is where HAMi and TensorFusion hand out the card."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or value is False}
