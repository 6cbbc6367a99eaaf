"""A run goes on only with the settings and machine that it began with."""

from pathlib import Path

from msgspec.structs import asdict, replace

from harness.errors import UsageError
from harness.plan.options import Options
from harness.plan.redaction import MASK
from harness.results.records import Header, Hosts
from harness.results.store import HEADER


def latest_run(parent: Path) -> Path:
    headers = [path for path in parent.glob(f"[!.]*/{HEADER}") if not path.parent.is_symlink()]
    if not headers:
        raise UsageError(f"there is no run in {parent} to resume; name its folder with --run-dir")
    return max(headers, key=lambda path: path.stat().st_mtime).parent


def with_saved_options(given: Options, saved: Options) -> Options:
    merged = replace(saved, **{name: value for name, value in asdict(given).items() if value is not None})
    for flag, texts in {"--set": merged.set, "--command": merged.command, "--llm-server": merged.llm_server}.items():
        if MASK in "".join(texts or ()):
            raise UsageError(f"the run did not save the secret in its {flag}; give {flag} again")
    return merged


def require_same_settings(saved: Header, now: Header) -> None:
    before, after = _settings(saved), _settings(now)
    if changed := [name for name in before if before[name] != after[name]]:
        raise UsageError(
            f"cannot resume with other settings ({', '.join(changed)}); "
            f"start a new run, or repeat those of: {saved.command}"
        )


def _settings(header: Header) -> dict[str, object]:
    machine, hosts = header.machine, header.hosts or Hosts()
    client = hosts.client_machine
    return asdict(header.plan) | {
        "hosts": (hosts.client, hosts.server, hosts.node),
        "cpu": (machine.cpu, client and client.cpu),
        # A pod may be given any of its node's cards, and the report says where that matters.
        "card": replace(machine.card, uuid="") if machine.card and header.options.in_pods else machine.card,
        "versions": (machine.versions, client and client.versions),
    }
