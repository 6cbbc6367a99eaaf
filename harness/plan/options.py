"""The options of a run. The command line's flags and the Python API's arguments are both made from these."""

from typing import Annotated, NamedTuple

from msgspec import Struct

from harness.errors import UsageError

Text = str | None
Texts = tuple[str, ...] | None
# These take names separated by commas, and a flag that is repeated adds to them.
LISTS = ("scenarios", "models", "vgpu", "rtt", "tenants", "shares", "concurrency")
# These keep each value of a repeated flag apart.
REPEATED = ("command", "pattern", "set")
# A model that is bound by its launches, beside one that fills the card.
DEFAULT_TENANTS = "hf_Bert,BERT_pytorch"
# These belong to one verb.
OF_SWEEP, OF_SHARE = ("rtt", "max_loss"), ("tenants", "shares", "load")


class Help(NamedTuple):
    metavar: str
    text: str


class Options(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What the user asked for, as text. None stands for the default."""

    tenants: Annotated[Text, Help("A,B", f"2 to 8 workloads, as for compare. Default: {DEFAULT_TENANTS}.")] = None
    shares: Annotated[Text, Help("70,30", "Each tenant's percentage of the card. Default: none is set.")] = None
    load: Annotated[Text, Help("PCT", "Send the first tenant requests at this part of its native rate.")] = None
    scenarios: Annotated[Text, Help("A,B", "Names, TOML files or product:scenario. Default: same-az,cross-az.")] = None
    models: Annotated[Text, Help("A,B", "Names, groups, hf:NAME or file.py:fn. Default: the suite's eleven.")] = None
    vgpu: Annotated[Text, Help("NAME|FILE.toml", "The product to measure. Default: builtin.")] = None
    device: Annotated[Text, Help("auto|cuda|cuda:N|cpu", "Default: the first GPU; the CPU only without one.")] = None
    size: Annotated[Text, Help("auto|full|small", "Default: full on a GPU, small on a CPU.")] = None
    dtype: Annotated[Text, Help("auto|fp32|fp16|bf16", "Default: each model's own; fp32 on a CPU.")] = None
    shaper: Annotated[Text, Help("auto|netem|tun|relay", "Default: the first that works.")] = None
    ci_width: Annotated[Text, Help("PCT", "Stop at this half-width of the time ratio. Default: 2%.")] = None
    time_budget: Annotated[Text, Help("TIME", "For the whole run. Default: until every cell has an interval.")] = None
    timeout: Annotated[Text, Help("TIME", "For one start-up, or one cell in one round. Default: 10m.")] = None
    command: Annotated[Texts, Help("'PROGRAM'", "Time this shell command in place of models; may be repeated.")] = None
    pattern: Annotated[Texts, Help("REGEX", "Take a time or rate from its output; may be repeated.")] = None
    llm_server: Annotated[Text, Help("'PROGRAM'", "Start this OpenAI-compatible server on {port}, and time it.")] = None
    concurrency: Annotated[Text, Help("1,8", "Requests at once. Default: 1,8; for llm-serve and tenants, 1.")] = None
    tokens: Annotated[Text, Help("INxOUT", "Of a request. Default: 512x128; fewer for llm-serve.")] = None
    server: Annotated[Text, Help("HOST:PORT", "Use a server that already runs, through the relay.")] = None
    interface: Annotated[Text, Help("NAME", "Put netem on this interface, for the product's port alone.")] = None
    client_host: Annotated[Text, Help("ssh://HOST|k8s://NAMESPACE", "Run the workers there. Default: here.")] = None
    server_host: Annotated[Text, Help("ssh://HOST", "Run native and the servers there, over a real link.")] = None
    rtt: Annotated[Text, Help("A,B", "The RTTs to add. Default: 0,0.6ms,2ms,10ms.")] = None
    max_loss: Annotated[Text, Help("PCT", "The loss that you can accept. Default: 10%.")] = None
    config: Annotated[Text, Help("FILE", "Products' and hosts' settings. Default: harness.toml, if it exists.")] = None
    set: Annotated[Texts, Help("PRODUCT.NAME=VALUE", "One product setting; may be repeated.")] = None

    @property
    def verb(self) -> str:
        return "share" if self.tenants is not None else "compare" if self.rtt is None else "sweep"

    @property
    def runs_here(self) -> bool:
        return self.client_host is None and self.server_host is None

    @property
    def in_pods(self) -> bool:
        return (self.client_host or "").startswith("k8s://")


def default_tenants(has_server: bool) -> str:
    return DEFAULT_TENANTS.replace("hf_Bert", "llm-server") if has_server else DEFAULT_TENANTS


def split_list(text: str | None, flag: str) -> list[str]:
    items = [item.strip() for item in (text or "").split(",") if item.strip()]
    if text is not None and not items:
        raise UsageError(f"{flag} is empty; give names separated by commas, or leave it out")
    return items
