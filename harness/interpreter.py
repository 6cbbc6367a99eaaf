"""How the harness starts its own programs."""

import sys


def python_module(name: str) -> list[str]:
    # -P keeps files in the working directory from shadowing the harness and its libraries.
    return [sys.executable, "-P", "-m", name]
