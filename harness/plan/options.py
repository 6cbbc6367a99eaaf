from msgspec import Struct


class Options(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What the user asked for, as text. None stands for the default."""

    scenarios: str | None = None
    models: str | None = None
    vgpu: str | None = None
    device: str | None = None
    size: str | None = None
    dtype: str | None = None
    shaper: str | None = None
    ci_width: str | None = None
    time_budget: str | None = None
    timeout: str | None = None
    command: str | None = None
    pattern: str | None = None
    server: str | None = None
    interface: str | None = None
    client_host: str | None = None
    server_host: str | None = None
    rtt: str | None = None
    max_loss: str | None = None
    config: str | None = None
    set: tuple[str, ...] | None = None

    @property
    def runs_here(self) -> bool:
        return self.client_host is None and self.server_host is None

    @property
    def in_pods(self) -> bool:
        return (self.client_host or "").startswith("k8s://")
