"""The pods of one namespace, through the official client."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import urllib3
import websocket
import yaml  # type: ignore[import-untyped, unused-ignore]
from kubernetes import client, config
from kubernetes.stream import stream

from harness.errors import HarnessError, UsageError
from harness.hosts.connection import LostAgentError
from harness.hosts.kubernetes.manifest import CONTAINER, OWN_LABEL
from harness.hosts.kubernetes.shell import PodShell
from harness.hosts.kubernetes.status import PodStatus
from harness.plan.hosts import KubernetesSettings

_REQUEST_TIMEOUT_S = 20
_REMOVAL_TIMEOUT_S = 120
# The kubelet reports a container's end a moment after its stream has closed.
_REPORT_S = 3
_FIRST_POLL_S, _LONGEST_POLL_S = 0.05, 1.0
_NOT_FOUND, _SERVER_ERROR = 404, 500


class PodError(HarnessError):
    """The cluster would not run a pod."""


class Cluster:
    def __init__(self, namespace: str, settings: KubernetesSettings) -> None:
        self.name = f"k8s://{namespace}"
        self.namespace = namespace
        self._schedule_timeout_s, self._start_timeout_s = settings.patience_s
        self._api = client.CoreV1Api(client.ApiClient(_configuration(settings.context)))

    def start(self, manifest: dict[str, Any]) -> str | None:
        """Gives the pod's node."""
        name = manifest["metadata"]["name"]
        self._call(self._api.create_namespaced_pod, body=manifest, field_validation="Strict")
        began = time.monotonic()

        def has_started() -> PodStatus | None:
            status, waited_s = self._status(name), time.monotonic() - began
            if status is None:
                raise PodError(f"pod {name} was deleted before it started")
            if status.cannot_start:
                raise PodError(f"pod {name} cannot start: {status.cannot_start}; check [kubernetes] in harness.toml")
            if status.unschedulable and waited_s > self._schedule_timeout_s:
                raise PodError(
                    f"pod {name} cannot be scheduled: {status.unschedulable}; free the node, correct [kubernetes] in "
                    "harness.toml, or pass --device cpu if it has no GPU"
                )
            if not (status.is_running or status.unschedulable) and waited_s > self._start_timeout_s:
                state = status.waiting or "Pending"
                raise PodError(f"pod {name} is still {state}; see its events, or raise `start_timeout`")
            return status if status.is_running else None

        node: str | None = _poll(has_started, float("inf")).node
        return node

    def shell(self, name: str) -> PodShell:
        streams = {"stdin": True, "stdout": True, "stderr": True, "tty": False}
        # The library takes no timeout for the handshake.
        usual_s = websocket.getdefaulttimeout()
        websocket.setdefaulttimeout(_REQUEST_TIMEOUT_S)
        try:
            execute, options = self._api.connect_get_namespaced_pod_exec, {"binary": True, "_preload_content": False}
            opened = stream(execute, name, self.namespace, container=CONTAINER, command=["sh"], **streams, **options)
        except client.ApiException as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # It wraps that too.
                raise KeyboardInterrupt from None
            reason = _message(getattr(error.__context__, "resp_body", None)) or error.reason
            raise PodError(f"cannot exec in pod {name}: {reason}; allow get and create on pods/exec") from error
        finally:
            websocket.setdefaulttimeout(usual_s)
        return PodShell(opened.sock)

    def last_status(self, name: str) -> PodStatus | None:
        """Of a pod whose stream has ended. None if it has gone."""
        _poll(lambda: (status := self._status(name)) is None or status.ending, _REPORT_S)
        return self._status(name)

    def delete(self, name: str) -> None:
        self._call(self._api.delete_namespaced_pod, name=name)

    def await_removal(self, name: str) -> None:
        """Until then it holds its share of the card."""
        if not _poll(lambda: self._status(name) is None, _REMOVAL_TIMEOUT_S):
            raise LostAgentError(f"pod {name} is still there {_REMOVAL_TIMEOUT_S} s after it was deleted")

    def delete_finished(self) -> None:
        """Those of controllers that were killed."""
        labels = ",".join(map("=".join, OWN_LABEL.items()))
        for pod in self._call(self._api.list_namespaced_pod, label_selector=labels).get("items", ()):
            if PodStatus(pod).ending:
                self.delete(pod["metadata"]["name"])

    def _status(self, name: str) -> PodStatus | None:
        pod = self._call(self._api.read_namespaced_pod, name=name)
        return pod and PodStatus(pod)

    def _call(self, method: Callable[..., Any], **arguments: object) -> Any:
        """None if there is no pod of that name."""
        try:
            answer = method(namespace=self.namespace, _request_timeout=_REQUEST_TIMEOUT_S, **arguments)
        except client.ApiException as error:
            if error.status == _NOT_FOUND and "name" in arguments:
                return None
            kind = PodError if 0 < error.status < _SERVER_ERROR else LostAgentError
            raise kind(f"the cluster refused: {_message(error.body) or error.reason}") from error
        except urllib3.exceptions.HTTPError as error:
            reason = getattr(error, "reason", error)
            raise LostAgentError(f"cannot reach {self._api.api_client.configuration.host} ({reason})") from error
        except ValueError as error:  # The library checks a manifest before it sends it.
            raise PodError(f"{' '.join(str(error).split())}; correct [kubernetes] in harness.toml") from error
        return self._api.api_client.sanitize_for_serialization(answer)


def _configuration(context: str | None) -> Any:
    configuration = client.Configuration()
    files = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
    has_file = any(Path(file).expanduser().is_file() for file in files.split(os.pathsep))
    try:
        if not (has_file or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(files, context, configuration)
    # A file that holds no table shows as a TypeError.
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError) as error:
        raise UsageError(f"cannot find the cluster in {files}: {error}; set KUBECONFIG, or `context`") from error
    return configuration


def _message(body: str | bytes | None) -> str | None:
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(body or "")["message"])
    return None


def _poll(look: Callable[[], Any], seconds: float) -> Any:
    """Until it sees something, or the time is up."""
    deadline, pause_s = time.monotonic() + seconds, _FIRST_POLL_S
    while not (seen := look()) and time.monotonic() < deadline:
        time.sleep(pause_s)
        pause_s = min(1.15 * pause_s, _LONGEST_POLL_S)
    return seen
