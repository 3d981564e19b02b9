"""The one module that imports litellm. Importing it takes seconds, so only litellm_bridge does, on its thread."""

import gc
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import aiohttp

from gateway.call import REDACTED
from gateway.upstream.litellm_request import EMBEDDINGS_ROUTE
from gateway.upstream.reply import Emit, Head
from middleware.codec import Json, dumps

# litellm reads these as it is imported. Without them it downloads its tables, fetches clients' image URLs
# and loads any .env file that it finds.
_LOCAL_TABLES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
os.environ.update({f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL_TABLES})
os.environ.update(LITELLM_TELEMETRY_DISABLED="true", LITELLM_MODE="PRODUCTION", MAX_IMAGE_URL_DOWNLOAD_SIZE_MB="0")

import httpx  # noqa: E402
import litellm  # noqa: E402

litellm.suppress_debug_info = True
litellm.disable_hf_tokenizer_download = True
litellm.disable_token_counter = True  # its estimates would pass for the provider's usage
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # its errors quote prompts, and reach the client anyway
gc.freeze()  # or every full collection would stop all requests to walk litellm's objects

_RELAYED = ("retry-after", "x-should-retry", "x-request-id", "request-id", "x-ratelimit-", "anthropic-ratelimit-")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


async def call(route: str, arguments: Json, emit: Emit) -> None:
    """Emits the answer's head, then its body as OpenAI would send it."""
    arguments = {"drop_params": True, "num_retries": 0, "max_retries": 0, **arguments}
    try:
        if route == EMBEDDINGS_ROUTE:
            answer = await litellm.aembedding(**arguments)
        elif arguments.get("stream"):
            await _stream(arguments, emit)
            return
        else:
            answer = await litellm.acompletion(**arguments)
        status, headers, body = 200, _provider_headers(answer), _plain(answer)
    except aiohttp.ClientPayloadError:
        raise
    except Exception as error:
        status, headers, body = _failure(error, arguments)
    data = dumps(body)
    await emit(Head(status, [("Content-Type", "application/json"), *headers], len(data)))
    await emit(data)


async def _stream(arguments: Json, emit: Emit) -> None:
    options = arguments.get("stream_options")
    wants_usage = isinstance(options, dict) and bool(options.get("include_usage"))
    stream = await litellm.acompletion(**{**arguments, "stream_options": {"include_usage": True}})
    try:
        events = _events(stream, wants_usage)
        first = await anext(events)  # some providers are only called now, and an error still needs its status
        await emit(Head(200, [("Content-Type", "text/event-stream"), *_provider_headers(stream)], None))
        await emit(first)
        try:
            async for event in events:
                await emit(event)
        except Exception as error:
            if _is_broken_connection(error):
                raise aiohttp.ClientPayloadError from None
            await emit(_event(_failure(error, arguments)[2]))
    finally:
        await stream.aclose()


async def _events(stream: Any, wants_usage: bool) -> AsyncIterator[bytes]:
    """The log needs the usage. For a client that did not ask, it rides on the last chunk rather than in a new one."""
    last: Json | None = None
    usage = None
    async for piece in stream:
        chunk = _plain(piece)
        if (counted := chunk.pop("usage", {})).get("total_tokens"):  # zeros mean that the provider told nothing
            usage = counted
        if not any(choice.get("delta") or choice.get("finish_reason") for choice in chunk["choices"]):
            continue
        if last:
            yield _event(last)
        last = chunk if any(choice.get("finish_reason") for choice in chunk["choices"]) else None
        if last is None:
            yield _event(chunk)
    if not (stream.received_finish_reason or stream.intermittent_finish_reason or stream.received_any_finish_reason):
        raise httpx.RemoteProtocolError("the stream ended early")  # litellm would make up a "stop"
    if last:
        yield _event({**last, "usage": usage} if usage and not wants_usage else last)
        if usage and wants_usage:
            yield _event({**last, "choices": [], "usage": usage})
    yield b"data: [DONE]\n\n"


def _event(value: Json) -> bytes:
    return b"data: %b\n\n" % dumps(value)


def _plain(answer: Any) -> Json:
    """Without litellm's many empty fields, but with the nulls that OpenAI always sends."""
    data: Json = answer.model_dump(exclude_none=True, warnings=False)
    for choice in data.get("choices", ()):
        choice.setdefault("finish_reason", None)
        if message := choice.get("message"):
            message.setdefault("content", None)
            if not any((message.get("provider_specific_fields") or {}).values()):
                message.pop("provider_specific_fields", None)  # clients send it back, and strict providers refuse it
    return data


def _provider_headers(answer: Any) -> list[tuple[str, str]]:
    return _relayed(answer._hidden_params.get("additional_headers") or {})


def _relayed(headers: Mapping[str, Any]) -> list[tuple[str, str]]:
    named = {name.lower().removeprefix("llm_provider-"): str(value) for name, value in headers.items()}
    return [(name, value) for name, value in named.items() if name.startswith(_RELAYED)]


def _failure(error: Exception, arguments: Json) -> tuple[int, list[tuple[str, str]], Json]:
    """Raises as the HTTP transport does if no answer came. Otherwise the provider's own status counts."""
    causes = list(_causes(error))
    if any(isinstance(cause, httpx.TimeoutException | TimeoutError) for cause in causes):
        raise TimeoutError from None
    if _is_broken_connection(error):
        raise next((cause for cause in causes if isinstance(cause, aiohttp.ClientError)), aiohttp.ClientOSError())
    answered = next((cause.response for cause in causes if isinstance(cause, httpx.HTTPStatusError)), None)
    status = answered.status_code if answered is not None else getattr(error, "status_code", 500)
    status = status if isinstance(status, int) and 400 <= status < 600 else 502
    headers = answered.headers if answered is not None else getattr(error, "litellm_response_headers", None)
    message = str(getattr(error, "message", error)).partition("Traceback (most recent")[0].strip()
    if len(key := arguments.get("api_key") or "") > 8:
        message = message.replace(key, REDACTED)
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    code = "context_length_exceeded" if isinstance(error, litellm.exceptions.ContextWindowExceededError) else None
    return status, _relayed(headers or {}), {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _is_broken_connection(error: Exception) -> bool:
    return any(isinstance(cause, httpx.TransportError | aiohttp.ClientError) for cause in _causes(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """litellm wraps an error several times over."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = getattr(error, "original_exception", None) or error.__cause__ or error.__context__
