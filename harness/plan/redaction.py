"""Keeps secrets out of saved runs and logs."""

import re
from collections.abc import Iterable, Mapping

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"TOKEN(?!IZER)|SECRET|PASS(WORD|WD|PHRASE)?(_|$)|CREDENTIAL|KEY(_|$)|AUTH(?!OR)", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
_ARGUMENT = re.compile(r"""(?<![\w-])(?=(?:([\w-]+)=|(--?[\w-]+)\s+)(?:'([^']*)'|"([^"]*)"|([^\s'"]+)))""")
# Shorter values, such as "1" or "false", are switches, and masking them would shred a log.
_MIN_SECRET_LENGTH = 6


def secrets_in(*environments: Mapping[str, str]) -> set[str]:
    return {
        value
        for environment in environments
        for name, value in environment.items()
        if _SECRET_NAME.search(name) and len(value) >= _MIN_SECRET_LENGTH
    }


def secrets_in_command(line: str) -> set[str]:
    """Those given as HF_TOKEN=..., --api-key=... or --api-key ..."""
    return secrets_in(
        *({match[1] or match[2]: match[3] or match[4] or match[5] or ""} for match in _ARGUMENT.finditer(line))
    )


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _URL_PASSWORD.sub(MASK, text)
