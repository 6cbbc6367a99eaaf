"""LD_PRELOAD, as the dynamic loader reads it."""

import re
from collections.abc import Mapping


def preloads_in(environment: Mapping[str, str]) -> list[str]:
    return re.findall(r"[^: ]+", environment.get("LD_PRELOAD", ""))
