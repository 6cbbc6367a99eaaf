"""Keeps secrets out of saved runs and logs."""

import re
from collections.abc import Iterable, Mapping

MASK = "[redacted]"

_SECRET_WORD = (
    r"TOKEN(?!IZER)|SECRET|PASS(?:WORD|WD|PHRASE)?(?![a-z])|CREDENTIAL|KEY(?![a-z])|AUTH(?!OR(?!I[SZ]))|COOKIE"
)
_SECRET_NAME = re.compile(_SECRET_WORD, re.I)
# As in --max-tokens 100000, --tokens 512x128 and --token-budget 1e6.
_COUNTS_TOKENS = re.compile(r"TOKEN(S|[-_].)|(?<![a-z])(MAX|MIN|NUM|PER)[-_].*TOKEN", re.I)
_COUNT = re.compile(r"[0-9][0-9_.,ex]*[kM]?([;&|)].*)?")
_VALUE = r"""(?:'([^']*)'|\\?"([^"\\]*)\\?"|([^\s'"]+))"""
# NAME=value, --name value, a header's Name: value, and JSON's "name": "value".
_ARGUMENT = re.compile(rf"""(?<![\w-])(?=(?:([\w-]+)(?:=|\\?["']?:[ \t]*)|(--?[\w-]+)\s+){_VALUE})""")
# These are secret by their place, whatever they are called. A user's name for SSH is not.
_PLACED = re.compile(
    r"(?i:\b(?:Bearer|Authorization\W{1,4}(?:Basic|Token|ApiKey)) +)([\w.~+/=-]{6,})"
    r"|(?<=://)([^/\s:@]*:[^/\s@]+)(?=@)"
    r"|(?i:\b(?:https?|wss?)://)([^/\s:@]+)(?=@)"
    r"|(?:^|\s)(?:-u|--user)[ =]['\"]?([^\s:'\"]*:(?![0-9]+(?:\s|$))[^\s'\"]+)"
)
# Shorter values, such as "1" or "false", are switches, and masking them would shred a log.
_MIN_SECRET_LENGTH, _MIN_LINE_LENGTH = 6, 4


def secrets_in(*environments: Mapping[str, str]) -> set[str]:
    pairs = [pair for environment in environments for pair in environment.items()]
    named = {value for name, value in pairs if _SECRET_NAME.search(name) and not _is_a_count(name, value)}
    return _long_enough(named.union(*(_placed_in(value) for _, value in pairs)))


def secrets_in_command(line: str) -> set[str]:
    """Those given as HF_TOKEN=..., --api-key ..., in a header or in a URL."""
    arguments = ({match[1] or match[2]: match[3] or match[4] or match[5] or ""} for match in _ARGUMENT.finditer(line))
    # In "Authorization: Bearer ...", the first word only names the scheme.
    found = secrets_in(*arguments, {"": line}) - {"Bearer", "bearer", "ApiKey", "Digest"}
    # The shell or a URL may end one early, and a program then prints only that part.
    return found | _long_enough({re.split(r"[;&|)]", secret)[0] for secret in found})


def redact(text: str, secrets: Iterable[str]) -> str:
    # A message often keeps only one line of a secret that has several.
    lines = {line.strip() for secret in secrets for line in (secret, *secret.splitlines())}
    for line in sorted((line for line in lines if len(line) >= _MIN_LINE_LENGTH), key=len, reverse=True):
        text = text.replace(line, MASK)
    return _PLACED.sub(_masked, text)


def is_placeholder(text: str) -> bool:
    """A lone placeholder or variable only says where a secret will go."""
    return bool(re.fullmatch(r"\$?\{\w+\}|\$\w+", text))


def _is_a_count(name: str, value: str) -> bool:
    return bool(_COUNTS_TOKENS.search(name) and _COUNT.fullmatch(value))


def _placed_in(text: str) -> set[str]:
    found = (match[match.lastindex or 0] for match in _PLACED.finditer(text))
    return {each.rpartition(":")[2] for each in found}


def _masked(match: re.Match[str]) -> str:
    secret = match[match.lastindex or 0]
    return match[0] if is_placeholder(secret.rpartition(":")[2]) else match[0].removesuffix(secret) + MASK


def _long_enough(values: set[str]) -> set[str]:
    return {value for value in values if len(value) >= _MIN_SECRET_LENGTH}
