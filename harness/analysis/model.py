"""The summary: all that reports, merging and the gate see of a run, or of another tool's results."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from harness.analysis.intervals import Estimate, Loss, Ratio
from harness.analysis.latency import Line, Reach, Shape
from harness.analysis.proofs import Status
from harness.plan.model import NATIVE, Link
from harness.results.records import Hosts, Machine, QuotaTest, Telemetry

HARNESS = "harness"


class Times(Struct):
    """Another tool gives only the first two."""

    # Of a rate, the time that one of its items takes. So a loss is always a ratio of these.
    time_ms: float
    per_s: float | None = None
    rounds: int | None = None
    steps: int | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p99_ms: float | None = None
    startup_s: float | None = None
    load_s: float | None = None
    first_step_s: float | None = None
    sent_bytes_per_step: float | None = None
    received_bytes_per_step: float | None = None


class TenantFigures(Struct):
    """What a cell of `share` has beside its mean and its loss, which are those beside the other tenants."""

    number: int
    workload: str
    share_pct: int | None
    # Alone and native.
    native_ms: float | None = None
    native_p99_ms: Estimate | None = None
    p99_ms: Estimate | None = None
    p99_loss: Loss | None = None
    # The product's own cost: for the tenant alone, and against the same tenants together natively.
    alone_loss: Loss | None = None
    loss_beside_native: Loss | None = None
    # Its rate over its native rate alone, if it can fill the card.
    achieved_share: Estimate | None = None
    alone_share: Estimate | None = None
    # Of an LLM server, by label: each of its other figures here, and alone and native.
    others: "dict[str, tuple[Cell, Cell]]" = {}


class Cell(Struct):
    workload: str
    scenario: str
    status: Status
    metric: str
    statistic: str | None
    dtype: str | None
    # Why it has no time, or no loss.
    cause: str | None = None
    # Relative to the run folder.
    log: str | None = None
    # Only a cell that is ok or unverified has figures.
    times: Times | None = None
    loss: Loss | None = None
    short_of_target: bool = False
    telemetry: Telemetry | None = None
    rtt_ms: float | None = None
    added_rtt_ms: float | None = None
    own_rtt_ms: float | None = None
    # Step times, by percentile.
    percentiles_ms: dict[int, float] = {}
    # What its proofs saw, by proof.
    evidence: dict[str, str] = {}
    # What its name leaves open and a comparison must share, such as a batch size.
    identity: dict[str, str] = {}
    # The file in measure/methods that gave its figure.
    method: str | None = None
    # Its place in Summary.sources.
    source: int = 0
    # The loss with its errors, from which averages and changes get their intervals.
    ratio: Ratio | None = None
    tenant: TenantFigures | None = None
    # Such as "tok/s". None for a time.
    rate_unit: str | None = None
    # Where its row is one of several figures: what they are figures of.
    figure_of: str | None = None
    # How many requests an LLM server had at once.
    concurrency: int | None = None

    @property
    def kind(self) -> object:
        """Only cells of one kind are averaged together."""
        return self.metric, self.statistic, self.rate_unit, self.concurrency

    @property
    def is_unproven(self) -> bool:
        """Measured here, under a layer that nothing proves."""
        return self.status == "unverified" and self.loss is not None and self.cause is not None


class Average(Struct):
    kind: Literal["arithmetic", "geometric"]
    loss: Loss
    workloads: list[str]


class Column(Struct):
    scenario: str
    label: str
    loss_label: str
    product: str | None = None
    averages: list[Average] = []
    swept: bool = False
    # As it was asked for. The rest is as it was measured.
    link: Link | None = None
    shaper: str | None = None
    bits_per_s: float | None = None
    rtt_ms: float | None = None
    added_rtt_ms: float | None = None
    # Of a real link between two hosts.
    own_rtt_ms: float | None = None
    # As its product file states them, and the product's settings that are quantities.
    limits: str | None = None
    quantities: dict[str, str] = {}

    def average(self, kind: str) -> Average | None:
        return next((each for each in self.averages if each.kind == kind), None)


class Prediction(Struct):
    """Of a scenario that the fit left out."""

    scenario: str
    predicted_ms: float
    measured_ms: float


class Fit(Struct):
    workload: str
    product: str
    line: Line
    overhead_ms: float
    round_trips_margin: float | None
    bytes_per_step: float | None
    shape: Shape
    worst_misfit_pct: float
    # From each point to the next.
    slopes: list[float]
    reach: Reach
    predictions: list[Prediction]


class SharedColumn(Struct):
    """All the tenants under one scenario."""

    scenario: str
    label: str
    total_throughput: Estimate | None = None
    fairness: Estimate | None = None
    quota: QuotaTest | None = None


class Sharing(Struct):
    """One run of `share`."""

    # Its tenants, as the summary's rows.
    rows: list[str]
    columns: list[SharedColumn]
    # Of the first tenant.
    load_pct: float | None


class Caution(Struct, frozen=True):
    """A reason to doubt figures that have passed their proofs, or a note on how they were measured."""

    kind: str
    text: str
    # Only the last does anything to the gate.
    effect: Literal["note", "warning", "inconclusive"] = "warning"
    # Those that it is about, where it is not about them all.
    scenarios: tuple[str, ...] = ()


class Source(Struct):
    """A run, or a file from another tool."""

    path: str
    # The same from every working directory.
    name: str
    tool: str
    device: str | None = None
    # The card, or the CPU where none was used.
    hardware: str | None = None
    versions: dict[str, str] = {}
    started: str | None = None
    finished: bool = True
    # Only a run has the rest, and a command chooses the first two for itself.
    size: str | None = None
    grad_mode: str | None = None
    # Where one was asked for, in place of each model's own.
    dtype: str | None = None
    machine: Machine | None = None
    hosts: Hosts | None = None
    command: str | None = None
    rounds: int = 0
    elapsed_s: float = 0.0
    ci_width_pct: float | None = None
    # A --time-budget that would have left no cell without its check or its interval.
    enough_budget_s: int | None = None


class Summary(Struct):
    sources: list[Source]
    workloads: list[str]
    # Native comes first.
    columns: list[Column]
    # Row by row. A source may lack another's scenario, and then has no cell for it.
    cells: list[Cell]
    # Name and description.
    products: dict[str, str] = {}
    # The rows that no average takes, such as a percentile among means. Those with one caption share a table.
    set_apart: dict[str, str] = {}
    cautions: list[Caution] = []
    # Whether the scenarios took turns. A table does not say.
    interleaved: bool | None = None
    # Of a sweep.
    max_loss_pct: float | None = None
    fits: list[Fit] = []
    # One for each source, if the rows are tenants.
    sharings: list[Sharing] = []

    @property
    def averaged_workloads(self) -> list[str]:
        return [name for name in self.workloads if name not in self.set_apart and not self.sharings]

    @property
    def columns_with_losses(self) -> list[Column]:
        """Tenants lose to each other natively too."""
        return self.columns if self.sharings else self.columns[1:]

    @property
    def all_ok(self) -> bool:
        return all(cell.status == "ok" for cell in self.cells)

    @property
    def has_intervals(self) -> bool:
        return any(cell.loss and cell.loss.low_pct is not None for cell in self.cells)

    @property
    def finished(self) -> bool:
        return all(source.finished for source in self.sources)

    @property
    def rounds(self) -> int:
        return max(source.rounds for source in self.sources)

    @property
    def has_native(self) -> bool:
        """A file that holds one scenario has none until it is set beside the others."""
        return self.columns[0].scenario == NATIVE

    def log_path(self, cell: Cell) -> str | None:
        return cell.log and str(Path(self.sources[cell.source].path, cell.log))

    def cells_by_name(self) -> dict[tuple[str, str], Cell]:
        """By workload and scenario."""
        return {(cell.workload, cell.scenario): cell for cell in self.cells}
