"""What every reader gives: times by model and scenario, and what the file says about them."""

import functools
import re
from typing import NamedTuple

from msgspec import Struct

from harness.importers.numbers import fold
from harness.plan.catalogue import CATALOGUE
from harness.plan.files import SHIPPED, read_toml, shipped_names
from harness.plan.model import Scenario
from harness.plan.scenarios import ScenarioFile

# That of a file which holds one scenario and does not say which.
UNNAMED = Scenario("", "", "")
# A nanosecond to some thirty years. No ratio of two such times overflows.
_MIN_MS, _MAX_MS = 1e-6, 1e12
_WORKLOADS = {name.casefold(): name for name in CATALOGUE}


class Reading(NamedTuple):
    workload: str
    scenario: Scenario
    # Milliseconds, or why there is no time.
    time: float | str
    dtype: str | None = None
    variant: str | None = None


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


def usable_time(milliseconds: float, written: object) -> float | str:
    """Tools write zero, a negative number or NaN for a test that did not run."""
    return milliseconds if _MIN_MS <= milliseconds <= _MAX_MS else f"the file gives {written}, which is no time"


def workload_named(text: str) -> str:
    return _WORKLOADS.get(text.casefold(), text)


@functools.lru_cache(maxsize=1024)
def scenario_named(text: str) -> Scenario:
    return shipped_scenario(text) or Scenario("-".join(text.casefold().split()), text, text)


def shipped_scenario(text: str) -> Scenario | None:
    """By its name or label, in any letter case and with any punctuation."""
    return _shipped_scenarios().get(_bare(text))


@functools.cache
def _shipped_scenarios() -> dict[str, Scenario]:
    files = {name: read_toml(SHIPPED / f"{name}.toml", ScenarioFile) for name in shipped_names(SHIPPED)}
    scenarios = [Scenario(name, label := file.label or name, file.loss_label or label) for name, file in files.items()]
    return {_bare(text): scenario for scenario in scenarios for text in (scenario.name, scenario.label)}


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", fold(text).casefold())
