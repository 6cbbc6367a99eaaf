"""The `{name}` marks in a product file. `{{name}}` is the literal text, and a shell's `${name}` is left alone."""

import re
from collections.abc import Mapping

# The agent knows these; a product's [vars] supply the rest.
MACHINE_NAMES = frozenset({"python", "device", "scratch", "token"})
ADDRESS_NAMES = frozenset({"bind_host", "bind_port", "connect_host", "connect_port"})
# A tenant's number, unless the product has a var of this name.
TENANT = "tenant"
# These have other values each time that a scenario starts.
CHANGING_NAMES = ADDRESS_NAMES | {"scratch"}

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")


def names_in(text: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(text) if match[2]}


def fill(text: str, values: Mapping[str, str]) -> str:
    """One pass, so that braces inside a value stay text."""
    return _PLACEHOLDER.sub(lambda match: match[1] or values[match[2]], text)
