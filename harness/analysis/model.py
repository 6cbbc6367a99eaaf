"""The summary: all that a report sees of a run."""

from typing import Literal

from msgspec import Struct

from harness.analysis.intervals import Loss
from harness.analysis.latency import Line, Reach, Shape
from harness.analysis.proofs import Status
from harness.plan.model import NATIVE
from harness.results.records import Machine, Telemetry


class Times(Struct):
    rounds: int
    steps: int
    time_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    startup_s: float | None
    load_s: float | None
    first_step_s: float | None
    sent_bytes_per_step: float | None
    received_bytes_per_step: float | None


class Cell(Struct):
    workload: str
    scenario: str
    status: Status
    metric: str
    statistic: str
    dtype: str | None
    cause: str | None = None
    # Relative to the run folder.
    log: str | None = None
    # Only a cell that is ok has figures.
    times: Times | None = None
    loss: Loss | None = None
    short_of_target: bool = False
    telemetry: Telemetry | None = None


class Average(Struct):
    kind: Literal["arithmetic", "geometric"]
    loss: Loss
    workloads: list[str]


class Column(Struct):
    scenario: str
    label: str
    loss_label: str
    product: str | None
    averages: list[Average]
    swept: bool
    shaper: str | None = None
    bits_per_s: float | None = None
    rtt_ms: float | None = None
    added_rtt_ms: float | None = None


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


class Caution(Struct):
    """A reason to doubt figures that have passed their proofs."""

    kind: str
    text: str


class Summary(Struct):
    # Name and description.
    products: dict[str, str]
    device: str
    # A command chooses these for itself.
    size: str | None
    grad_mode: str | None
    machine: Machine
    started: str
    command: str
    finished: bool
    rounds: int
    elapsed_s: float
    ci_width_pct: float
    workloads: list[str]
    # Native comes first.
    columns: list[Column]
    cells: list[Cell]
    cautions: list[Caution]
    # Of a sweep.
    max_loss_pct: float | None
    fits: list[Fit]

    @property
    def averaged_workloads(self) -> list[str]:
        """A percentile is not averaged with means."""
        return [cell.workload for cell in self.cells if cell.scenario == NATIVE and cell.statistic == "mean"]

    @property
    def all_ok(self) -> bool:
        return all(cell.status == "ok" for cell in self.cells)
