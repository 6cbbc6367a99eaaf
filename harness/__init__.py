"""Measures what a virtual or remote GPU costs a model. docs/reports.md describes the names below."""

from typing import TYPE_CHECKING

from harness.errors import HarnessError, UsageError

if TYPE_CHECKING:
    from harness.api import compare, load, plots, render, share

__version__ = "0.3.0"
__all__ = ["HarnessError", "UsageError", "compare", "load", "plots", "render", "share"]


def __getattr__(name: str) -> object:
    """Every worker imports this package, so the API is loaded only when it is used."""
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    from harness import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
