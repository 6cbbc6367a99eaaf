"""What a pod's status says, in the cluster's own words."""

from collections.abc import Iterator
from typing import Any

from harness.hosts.kubernetes.manifest import CONTAINER

_HOPELESS = ("ErrImage", "ImagePullBackOff", "InvalidImageName", "CreateContainer", "RunContainerError")
_NOT_PLACED = ("PodScheduled", "False")


class PodStatus:
    def __init__(self, pod: dict[str, Any]) -> None:
        self.node: str | None = pod["spec"].get("nodeName")
        self._status = pod.get("status", {})
        # A product may have added containers of its own.
        self._containers = [*self._status.get("initContainerStatuses", ()), *self._status.get("containerStatuses", ())]

    @property
    def is_running(self) -> bool:
        return bool(self._containers) and all(
            "waiting" not in each["state"] and (each["name"] != CONTAINER or "running" in each["state"])
            for each in self._containers
        )

    @property
    def unschedulable(self) -> str | None:
        conditions = self._status.get("conditions", ())
        return next((_words(each) for each in conditions if (each["type"], each["status"]) == _NOT_PLACED), None)

    @property
    def waiting(self) -> str | None:
        return next(map(_words, self._states("waiting")), None)

    @property
    def cannot_start(self) -> str | None:
        stuck = (state for state in self._states("waiting") if state.get("reason", "").startswith(_HOPELESS))
        return next(map(_words, stuck), self.ending)

    @property
    def ending(self) -> str | None:
        if self._status.get("reason"):
            return _words(self._status)
        for container in self._containers:
            if (ended := container["state"].get("terminated")) and (
                ended["exitCode"] or container["name"] == CONTAINER
            ):
                return f"container {container['name']} ended with code {ended['exitCode']} ({_words(ended)})"
        return None

    @property
    def ran_out_of_memory(self) -> bool:
        return any(state.get("reason") == "OOMKilled" for state in self._states("terminated"))

    def _states(self, kind: str) -> Iterator[dict[str, Any]]:
        return (each["state"][kind] for each in self._containers if kind in each["state"])


def _words(state: dict[str, Any]) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message")))).rstrip(". ")
