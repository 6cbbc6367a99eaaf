"""One streaming request to an OpenAI-compatible server, and its times."""

import hashlib
import time
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, NamedTuple

import aiohttp
import msgspec

from harness.errors import HarnessError
from harness.plan.model import LlmServer
from harness.results.records import Reply
from harness.workloads.prompts import prompt_of

# Two or three tokens, which rounding seldom changes.
_OPENING_CHARACTERS = 12
_QUOTED_CHARACTERS = 300
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY)


class _Choice(msgspec.Struct):
    text: str | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class Completion(NamedTuple):
    reply: Reply
    # By perf_counter_ns: it was begun and sent, its first and its last token came, and its stream ended.
    began_ns: int
    sent_ns: int
    first_ns: int
    last_ns: int
    ended_ns: int
    # Its text did not all arrive at once.
    was_streamed: bool


class _RefusedError(HarnessError):
    """The server did not take the request's fields."""


class Client:
    def __init__(self, url: str, server: LlmServer, seed: int) -> None:
        # A connection that is kept could be closed by the server just as a request begins.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        trace = aiohttp.TraceConfig()
        trace.on_request_chunk_sent.append(_note_sending)
        self._session = aiohttp.ClientSession(
            url, connector=connector, timeout=aiohttp.ClientTimeout(), trace_configs=[trace]
        )
        self._server, self._seed = server, seed
        self._decode = msgspec.json.Decoder(_Chunk).decode
        self._optional_fields: dict[str, object] = {}

    async def is_ready(self) -> bool:
        """Some servers listen while they load, and answer 503 until they are done."""
        try:
            async with self._session.get("/v1/models", allow_redirects=False) as response:
                return response.status != HTTPStatus.SERVICE_UNAVAILABLE
        except aiohttp.ClientError:
            return False

    async def close(self) -> None:
        await self._session.close()

    async def find_fields(self) -> None:
        """Servers differ in whether they take `ignore_eos`, and in whether they must be told their own model."""
        refusal = None
        for model in [{}, *({"model": name} for name in await self._only_model())]:
            for fields in ({"ignore_eos": True}, {}):
                self._optional_fields = {**model, **fields}
                try:
                    await self.complete("first")
                    return
                except _RefusedError as error:
                    refusal = error
        assert refusal
        raise refusal

    async def complete(self, request: str) -> Completion:
        """`request` names its prompt."""
        body = {
            "prompt": prompt_of(request, self._seed, self._server.prompt_tokens),
            "max_tokens": self._server.output_tokens,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        } | self._optional_fields
        moments = [time.perf_counter_ns()]
        try:
            post = self._session.post("/v1/completions", json=body, allow_redirects=False, trace_request_ctx=moments)
            async with post as response:
                if response.status != HTTPStatus.OK:
                    raise _error_of(response.status, await response.content.read(_QUOTED_CHARACTERS))
                return await self._read(response.content, request, *moments[:2])
        except aiohttp.ClientError as error:
            raise HarnessError(f"a request was cut off: {type(error).__name__}: {error}") from error

    async def _read(self, stream: aiohttp.StreamReader, request: str, began_ns: int, sent_ns: int) -> Completion:
        texts: list[str] = []
        first_ns, last_text_ns, last_ns, unfinished = 0, 0, 0, b""
        usage = finish_reason = None
        # The last line may have no end.
        while data := await stream.readany() or (unfinished and b"\n"):
            now_ns = time.perf_counter_ns()
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in (each for each in lines if each.startswith(b"data:") and each[5:].strip() != b"[DONE]"):
                chunk = self._chunk_in(line[5:])
                usage = chunk.usage or usage
                # A token may have no text, so the one that ends the answer counts too.
                for choice in (each for each in chunk.choices or () if each.text or each.finish_reason):
                    first_ns, last_ns = first_ns or now_ns, last_ns if finish_reason else now_ns
                    finish_reason = choice.finish_reason or finish_reason
                    if choice.text:
                        texts.append(choice.text)
                        last_text_ns = now_ns
        usage, text = self._require_whole(finish_reason, usage), "".join(texts)
        digests = (hashlib.sha256(each.encode()).hexdigest()[:8] for each in (text[:_OPENING_CHARACTERS], text))
        reply = Reply(request, usage.prompt_tokens, usage.completion_tokens, *digests)
        return Completion(reply, began_ns, sent_ns, first_ns, last_ns, time.perf_counter_ns(), last_text_ns > first_ns)

    def _chunk_in(self, data: bytes) -> _Chunk:
        try:
            chunk = self._decode(data)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise HarnessError(f"a request was cut off by a chunk that cannot be read: {_quoted(data)}") from error
        if chunk.error:
            raise HarnessError(f"a request ended in an error: {_quoted(msgspec.json.encode(chunk.error))}")
        return chunk

    def _require_whole(self, finish_reason: str | None, usage: _Usage | None) -> _Usage:
        if finish_reason is None:
            raise HarnessError("a request was cut off: its stream ended with no finish_reason")
        if finish_reason not in ("length", "stop"):
            raise HarnessError(f"a request was cut off: its finish_reason is {finish_reason!r:.40}")
        if usage is None or usage.completion_tokens < 0 or usage.prompt_tokens < 0:
            raise HarnessError(
                "an answer did not count its tokens; the server must support stream_options.include_usage"
            )
        if finish_reason == "length" and usage.completion_tokens < self._server.output_tokens:
            raise HarnessError(
                f"a request was cut off after {usage.completion_tokens} of {self._server.output_tokens} tokens; "
                "if the model's context is too short for it, lower --tokens"
            )
        return usage

    async def _only_model(self) -> list[str]:
        try:
            async with self._session.get("/v1/models", allow_redirects=False) as response:
                models = msgspec.json.decode(await response.read(), type=_Models).data
        except (aiohttp.ClientError, msgspec.DecodeError):
            return []
        return [] if models[1:] else [model.id for model in models]


async def _note_sending(session: object, context: SimpleNamespace, details: object) -> None:
    """A request's time starts here, so that it has none of this process's work on it or on the others."""
    if context.trace_request_ctx:
        context.trace_request_ctx.append(time.perf_counter_ns())


def _error_of(status: int, body: bytes) -> HarnessError:
    advice = "; it is on loopback, so start it without a key" * (status == HTTPStatus.UNAUTHORIZED)
    kind = _RefusedError if status in _REFUSALS else HarnessError
    return kind(f"the server answered a request with {status}: {_quoted(body)}{advice}")


def _quoted(data: bytes) -> str:
    return " ".join(data[:_QUOTED_CHARACTERS].decode(errors="replace").split())
