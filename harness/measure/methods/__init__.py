"""How a row is measured. Each file here ends with its METHOD, and the plan picks one by the file's name."""

import importlib

from harness.measure.method import Method


def method_named(name: str) -> Method:
    method: Method = importlib.import_module(f"{__name__}.{name}").METHOD
    return method
