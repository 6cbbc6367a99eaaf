"""Where a run is measured: `--client-host`, `--server-host` and their tables in `harness.toml`."""

import math
import re
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field

from harness.errors import UsageError
from harness.plan.model import Frozen, PodMarks
from harness.plan.options import Options
from harness.plan.units import parse_seconds

_SSH = re.compile(r"ssh://((?:\w[\w.@-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?)/?", re.ASCII)
_KUBERNETES = re.compile(r"k8s://([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)/?")

_VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
Variables = dict[_VariableName, Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]]


class SshSettings(Frozen, frozen=True):
    python: str | None = None
    env: Variables = {}
    # Where the workers' host finds this one, when it is the server's.
    address: str | None = None


class KubernetesSettings(PodMarks, frozen=True):
    """Its own marks go on every pod. Lists of tables are those of a pod's spec."""

    image: str = ""
    node: str | None = None
    context: str | None = None
    pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    pull_secrets: list[str] = []
    service_account: str | None = None
    runtime_class: str | None = None
    node_selector: dict[str, str] = {}
    env_from_secrets: list[str] = []
    resources: dict[Literal["requests", "limits"], dict[str, str | int | float]] = {}
    gpu: dict[str, str | int | float] = field(default_factory=lambda: {"nvidia.com/gpu": 1})
    tolerations: list[dict[str, Any]] = []
    volumes: list[dict[str, Any]] = []
    volume_mounts: list[dict[str, Any]] = []
    owner_references: list[dict[str, Any]] = []
    security_context: dict[str, Any] = {}
    products: dict[str, PodMarks] = {}
    deadline: str = "2h"
    schedule_timeout: str = "1m"
    start_timeout: str = "15m"

    @property
    def deadline_s(self) -> int:
        return max(math.ceil(parse_seconds(self.deadline, "[kubernetes] deadline", "2h")), 1)

    @property
    def patience_s(self) -> tuple[float, float]:
        """For a pod to be scheduled, and to start."""
        return (
            parse_seconds(self.schedule_timeout, "[kubernetes] schedule_timeout", "1m"),
            parse_seconds(self.start_timeout, "[kubernetes] start_timeout", "15m"),
        )


class Host(NamedTuple):
    kind: Literal["ssh", "k8s"]
    # [USER@]HOST[:PORT], or a namespace.
    name: str
    bare_name: str


def parse_hosts(options: Options) -> tuple[Host | None, Host | None]:
    """The client's and the server's."""
    client = None if options.client_host is None else _parse(options.client_host, "--client-host")
    server = None if options.server_host is None else _parse(options.server_host, "--server-host")
    if server and "k8s" in (server.kind, client and client.kind):
        raise UsageError("on Kubernetes the product places its server; pass only --client-host k8s://NAMESPACE")
    if server and (options.server or options.interface):
        raise UsageError("--server-host starts the server and shapes its link; leave out --server and --interface")
    return client, server


def _parse(text: str, flag: str) -> Host:
    if (match := _SSH.fullmatch(text)) and 0 < int(match[3] or 22) < 65536:
        return Host("ssh", match[1], match[2])
    if match := _KUBERNETES.fullmatch(text):
        return Host("k8s", match[1], match[1])
    forms = "ssh://[USER@]HOST[:PORT]" + " or k8s://NAMESPACE" * (flag == "--client-host")
    # The text is not repeated, since it may hold a password.
    raise UsageError(f"{flag} is not {forms}; write it like ssh://gpu1, with no password or path")
