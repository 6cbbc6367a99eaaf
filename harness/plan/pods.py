"""A product's mode as it runs in a pod."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan import placeholders
from harness.plan.files import unknown
from harness.plan.model import Mode, Proof
from harness.plan.units import parse_bytes


def outside_pods(mode: Mode, where: str) -> Mode:
    if mode.pod and not (mode.server or mode.env or mode.prefix or mode.imports):
        raise UsageError(f"{where} has only pod settings; run it with --client-host k8s://NAMESPACE")
    return replace(mode, pod=None)


def in_a_pod(mode: Mode, settings: Mapping[str, str], where: str) -> Mode:
    """With the product's settings filled in."""
    if (pod := mode.pod) is None:
        return mode

    def fill(table: Mapping[str, object]) -> dict[str, str]:
        return {key: _fill(str(value), settings, where) for key, value in table.items()}

    pod = pod.with_tables(fill)
    pod = replace(pod, off=pod.off.with_tables(fill), resources=fill(pod.resources))
    if pod.port and not pod.injected:
        raise UsageError(f"{where}: a pod's `port` is that of a server which the cluster starts; add injected = true")
    if pod.injected:
        # Such layers come with a quota.
        mode = replace(mode.without_server(), env={}, prefix=(), exclusive=True)
    mode = replace(mode, pod=pod, proof=pod.proof or mode.proof)
    has_proof = mode.proof != Proof() or pod.port or (not pod.injected and (mode.server or mode.env or mode.imports))
    if (pod.injected or pod.labels or pod.annotations) and not has_proof:
        raise UsageError(f"{where}: nothing would show a pod whose settings did nothing; add a proof or a `port` to it")
    return mode


def _fill(text: str, settings: Mapping[str, str], where: str) -> str:
    values = dict(settings)
    for name in sorted(placeholders.names_in(text) - settings.keys()):
        # Resources take plain numbers.
        size = re.fullmatch(r"(.+)_mib", name)
        if size is None or size[1] not in settings:
            raise UsageError(f"{where}: {unknown('placeholder in a pod', name, settings, 'add it under [vars]')}")
        values[name] = str(parse_bytes(settings[size[1]], f"{where}: {size[1]}") >> 20)
    return placeholders.fill(text, values)
