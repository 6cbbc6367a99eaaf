"""What every reader gives: times and rates by model and scenario, and what the file says about them."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from harness.importers.numbers import fold
from harness.plan.catalogue import CATALOGUE
from harness.plan.files import SHIPPED, read_toml, shipped_names
from harness.plan.model import NATIVE, Scenario
from harness.plan.scenarios import ScenarioFile
from harness.plan.units import is_a_figure

# That of a file which holds one scenario and does not say which.
UNNAMED = Scenario("", "", "")
_MAX_SCENARIOS = 100
_WORKLOADS = {name.casefold(): name for name in CATALOGUE}


class Measure(NamedTuple):
    metric: str
    statistic: str | None


class Reading(NamedTuple):
    workload: str
    scenario: Scenario
    # Milliseconds or, with a rate's unit, items a second. Or why there is no figure.
    value: float | str
    dtype: str | None = None
    variant: str | None = None
    # Where it is not that of the whole file.
    measure: Measure | None = None
    # The rest are as in a summary's cell.
    rate_unit: str | None = None
    figure_of: str | None = None
    concurrency: int | None = None
    identity: Mapping[str, str] = {}
    # In a table.
    line: int = 0


class Readings(Struct):
    tool: str
    metric: str
    statistic: str | None
    readings: list[Reading]
    # The captions of rows that no average takes.
    set_apart: dict[str, str] = {}
    # By kind.
    warnings: dict[str, str] = {}
    device: str | None = None
    hardware: str | None = None
    versions: dict[str, str] = {}
    started: str | None = None


class Unreadable(Exception):
    """The cause and its fix, to stand after the file's name."""


def usable(value: float, written: object, rate_unit: str | None = None) -> float | str:
    """Tools write zero, a negative number, infinity or NaN for a test that did not run."""
    if is_a_figure(value):
        return value
    return f"the file gives {written}, which is no {'rate' if rate_unit else 'time'}"


def one_each(readings: list[Reading]) -> list[Reading]:
    """The cells of a table's rows, which may spell a name in several letter cases, and must not contradict."""
    scenarios = {each.scenario.name: each.scenario for each in readings}
    if len(scenarios) > _MAX_SCENARIOS:
        raise Unreadable(f"it is over the limit of {_MAX_SCENARIOS} scenarios; keep fewer")
    names: dict[str, str] = {}
    cells: dict[tuple[str, str], Reading] = {}
    timed: dict[str, Reading] = {}
    for reading in readings:
        name = names.setdefault(reading.workload.casefold(), reading.workload)
        if first := cells.get((name, reading.scenario.name)):
            raise Unreadable(f"lines {first.line} and {reading.line} both give a time for {name}; keep or rename one")
        cells[name, reading.scenario.name] = reading._replace(workload=name)
        if not isinstance(reading.value, str) and timed.setdefault(name, reading).rate_unit != reading.rate_unit:
            kinds = " and ".join(each.rate_unit or "a time" for each in (timed[name], reading))
            raise Unreadable(f"line {reading.line} sets {kinds} side by side for {name}; give them the same unit")
    return list(cells.values())


def workload_named(text: str) -> str:
    return _WORKLOADS.get(text.casefold(), text)


@functools.lru_cache(maxsize=1024)
def scenario_named(text: str) -> Scenario:
    return shipped_scenario(text) or Scenario("-".join(text.casefold().split()), text, text)


def shipped_scenario(text: str) -> Scenario | None:
    """By its name or label, in any letter case and with any punctuation."""
    return _shipped_scenarios().get(_bare(text))


def is_native(text: str) -> bool:
    return _bare(text) == NATIVE


@functools.cache
def _shipped_scenarios() -> dict[str, Scenario]:
    files = {name: read_toml(SHIPPED / f"{name}.toml", ScenarioFile) for name in shipped_names(SHIPPED)}
    scenarios = [Scenario(name, label := file.label or name, file.loss_label or label) for name, file in files.items()]
    return {_bare(text): scenario for scenario in scenarios for text in (scenario.name, scenario.label)}


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", fold(text).casefold())
