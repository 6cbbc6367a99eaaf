"""Resolves the workloads that are whole programs: `--command`, `--llm-server` and the shipped server."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from harness.errors import UsageError
from harness.plan.measures import LATENCY, OF_SERVING, Measure, at_concurrency
from harness.plan.model import Command, DType, LlmServer, Scenario, Size, Workload
from harness.plan.options import Options, split_list
from harness.plan.patterns import WALL_TIME, groups_in
from harness.plan.user_files import digest_of, local_imports

SHIPPED_SERVER, USERS_SERVER = "llm-serve", "llm-server"
MAX_CONCURRENCY, MAX_PROMPT_TOKENS, MAX_OUTPUT_TOKENS = 512, 131_072, 8192
# The shipped model's context.
SHIPPED_CONTEXT = 8192

_SCRIPT = re.compile(r"(?<![\w./-])[\w./-]+\.(?:py|sh)\b")
# Unless it is told otherwise, vLLM listens on every interface.
_VLLM_WITHOUT_HOST = re.compile(
    r"^(?!.*--host\b)(?!.*\bdocker\b)(.*(?:\bvllm\s+serve\s|\s-m\s+vllm\.).*?)(?=--port\b)", re.DOTALL
)


def filled(line: str, **values: object) -> str:
    """A shell's own ${name} stays."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), line)


def command_workloads(options: Options) -> Iterator[Workload]:
    lines, patterns = options.command or (), options.pattern or ()
    measures = tuple(Measure(group.metric) for group in groups_in(patterns))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            raise UsageError("--command is empty; give the program to time, in quotes")
        yield Workload(
            f"command {number}" if lines[1:] else "command",
            None,
            Command(line, _directory(options), patterns),
            measures[0].metric if measures else WALL_TIME,
            method="command",
            identity={"command": line, "--pattern": " ".join(patterns) or "none"} | _scripts_in(line, options),
            measures=measures if measures[1:] else (),
        )


def server_workloads(name: str, options: Options, dtype: DType | None, size: Size) -> Iterator[Workload]:
    """One for each concurrency. They share a server."""
    line = _servers_line(options) if name == USERS_SERVER else None
    usual_tokens = "512x128" if line else "512x32" if size == "full" else "64x16"
    prompt_tokens, output_tokens = _tokens(usual_tokens if options.tokens is None else options.tokens)
    if not line and prompt_tokens + output_tokens > SHIPPED_CONTEXT:
        raise UsageError(f"{name} takes {SHIPPED_CONTEXT} tokens in all; lower --tokens")
    identity = {"--tokens": f"{prompt_tokens}x{output_tokens}"}
    identity |= {"command": line} | _scripts_in(line, options) if line else {}
    server = LlmServer(name, line, _directory(options) if line else ".", prompt_tokens, output_tokens)
    # The shipped server answers one request at a time.
    for concurrency in _concurrencies(options, usual=[1, 8] if line and options.tenants is None else [1]):
        yield Workload(
            at_concurrency(name, concurrency),
            None if line else dtype,
            replace(server, concurrency=concurrency),
            LATENCY,
            method="serving",
            identity=identity,
            measures=OF_SERVING,
        )


def check_programs(options: Options, workloads: tuple[Workload, ...], scenarios: tuple[Scenario, ...]) -> None:
    servers = {each.source.name for each in workloads if isinstance(each.source, LlmServer)}
    if not servers and (options.concurrency, options.tokens) != (None, None):
        raise UsageError(f"--concurrency and --tokens are for a server; add --llm-server, or name {SHIPPED_SERVER}")
    if options.llm_server is not None and USERS_SERVER not in servers:
        raise UsageError(f"no tenant is the --llm-server; name it in --tenants as {USERS_SERVER}")
    lines = (each.source.line for each in workloads if isinstance(each.source, Command | LlmServer))
    if all(filled(line, device="") != line for line in lines if line):
        return
    for layer in (each.layer for each in scenarios if each.layer and each.has_own_device):
        raise UsageError(
            f"{layer.product} has a torch device of its own, which a Python program has to be told to use; "
            "put {device} in its arguments, or choose another --vgpu"
        )
    if options.llm_server and re.fullmatch(r"cuda:[1-9]\d*", options.device or ""):
        raise UsageError(f"--llm-server would not know of {options.device}; put {{device}} in its arguments")


def _servers_line(options: Options) -> str:
    if options.llm_server is None:
        raise UsageError(f"{USERS_SERVER} stands for your own server; give its command with --llm-server")
    if filled(options.llm_server, port="") == options.llm_server:
        raise UsageError("--llm-server needs {port} where its port goes, as in 'vllm serve MODEL --port {port}'")
    return _VLLM_WITHOUT_HOST.sub(r"\1--host 127.0.0.1 ", options.llm_server)


def _tokens(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})[x×]([0-9]{1,9})", text.strip().lower())
    if not (match and 1 <= int(match[1]) <= MAX_PROMPT_TOKENS and 2 <= int(match[2]) <= MAX_OUTPUT_TOKENS):
        raise UsageError(
            f"--tokens takes a prompt's length (1 to {MAX_PROMPT_TOKENS}) and an answer's (2 to {MAX_OUTPUT_TOKENS}), "
            f"as in 512x128, not {text!r}"
        )
    return int(match[1]), int(match[2])


def _concurrencies(options: Options, usual: list[int]) -> list[int]:
    items = split_list(options.concurrency, "--concurrency")
    for item in (item for item in items if not re.fullmatch(r"[1-9][0-9]{0,8}", item) or int(item) > MAX_CONCURRENCY):
        raise UsageError(f"--concurrency takes numbers from 1 to {MAX_CONCURRENCY}, as in 1,8, not {item!r}")
    if options.tenants is not None and items[1:]:
        raise UsageError("a tenant has one --concurrency; measure each in a run of its own")
    return sorted({*map(int, items)}) or usual


def _directory(options: Options) -> str:
    """On another host a program starts where a login does."""
    return str(Path.cwd()) if options.runs_here else "."


def _scripts_in(line: str, options: Options) -> dict[str, str]:
    named = (Path(word) for word in _SCRIPT.findall(line) if options.runs_here and os.access(word, os.R_OK))
    files = {
        f"{each}:{name}": path for each in filter(Path.is_file, named) for name, path in local_imports(each).items()
    }
    return {"scripts": digest_of(files)} if files else {}
