"""Turns an OpenAI-shaped body into litellm's arguments.

litellm takes a request's fields and its own settings (api_base, mock_response, ...) in one namespace, so only
the fields listed here get through.
"""

import re
from collections.abc import Iterator
from typing import Any

from gateway.config.settings import UpstreamSettings
from gateway.upstream.providers import binds_thinking, provider_of, upstream_model
from gateway.upstream.thinking import DROP_BLOCK
from middleware.codec import Json, loads
from middleware.errors import ClientError
from middleware.wire import CHAT

CHAT_ROUTE, EMBEDDINGS_ROUTE = "/chat/completions", "/embeddings"
_FIELDS = {
    CHAT_ROUTE: {
        *("messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
        *("max_tokens", "max_completion_tokens", "n", "stop", "seed", "temperature", "top_p", "top_k"),
        *("frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs"),
        *("response_format", "modalities", "audio", "prediction", "verbosity", "web_search_options"),
        *("reasoning_effort", "thinking", "stream", "stream_options", "service_tier", "store"),
        *("cache_control", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
        *("user", "safety_identifier"),
    },
    EMBEDDINGS_ROUTE: {"input", "dimensions", "encoding_format", "user"},
}
# Some providers take the model's name in the URL's path.
_UNSAFE_NAME = re.compile(r"\.\.|[^\w.:@/+-]")
_ADDRESS_FIELDS = ("url", "image_url", "video_url", "file_url", "file_id", "file_data")
_CITATION_FIELDS = ("annotations", "citations", "provider_specific_fields")
# For the others, litellm would download the file on the gateway's host.
_FETCH_MEDIA_THEMSELVES = ("anthropic", "azure", "gemini", "openai", "openrouter")


def route_of(upstream: UpstreamSettings, path: str) -> str:
    path = path.partition("?")[0].rstrip("/")
    if route := next((route for route in _FIELDS if path.endswith(route)), None):
        return route
    problem = f"The upstream {upstream.name} is reached through litellm and has no {path[:200]}"
    raise ClientError(f"{problem}; use /v1/chat/completions or /v1/embeddings.", "unsupported_route", status=404)


def arguments_for(upstream: UpstreamSettings, route: str, body: bytes) -> tuple[Json, list[str]]:
    """The arguments that come from the body, and the names of the fields left out."""
    try:
        fields = loads(body)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ClientError("The request body must be a JSON object.", "invalid_json")
    model = fields.pop("model", None)
    if not isinstance(model, str) or not model or _UNSAFE_NAME.search(model):
        raise ClientError(f"{str(model)[:100]!r} is not a model's name.", "invalid_model", param="model")
    given = {name: value for name, value in fields.items() if value is not None}
    arguments = {name: value for name, value in given.items() if name in _FIELDS[route]}
    arguments["model"] = upstream_model(upstream, model)
    if route == CHAT_ROUTE:
        _check_chat(arguments)
        _let_stale_thinking_drop(arguments)
    elif not arguments.get("input"):
        raise ClientError("'input' must be a text or a list of texts.", "invalid_input", param="input")
    _check_addresses(upstream, arguments.get("messages") or arguments["input"])
    return arguments, [name for name in given if name not in _FIELDS[route]]


def _check_chat(arguments: Json) -> None:
    if not arguments.get("messages"):
        raise ClientError("'messages' must be a list of messages.", "invalid_messages", param="messages")
    for name in ("messages", "tools"):
        entries = arguments.get(name, [])
        if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
            raise ClientError(f"'{name}' must be a list of JSON objects.", f"invalid_{name}", param=name)
    if any(tool.get("type") == "mcp" for tool in arguments.get("tools", ())):
        # litellm can run these itself.
        raise ClientError("Tools of the type 'mcp' are not served through litellm.", "invalid_tools", param="tools")


def _check_addresses(upstream: UpstreamSettings, content: Any) -> None:
    passes_links = provider_of(upstream).name in _FETCH_MEDIA_THEMSELVES
    for address in _addresses(content):
        if not (passes_links and address.startswith("https://")):
            problem = f"The gateway downloads no media for the upstream {upstream.name}; send it as a data: URL."
            raise ClientError(problem, "media_url_not_fetched")


def _addresses(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _addresses(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name in _ADDRESS_FIELDS and isinstance(item, str) and "://" in item:
                yield item
            elif name not in _CITATION_FIELDS:
                yield from _addresses(item)


def _let_stale_thinking_drop(arguments: Json) -> None:
    """Asks Claude to drop the thinking blocks whose earlier history was rewritten, rather than refuse them."""
    if not binds_thinking(arguments["model"]) or not any(map(CHAT.without_thinking, arguments["messages"])):
        return
    default = None if arguments.get("reasoning_effort") == "none" else {"type": "adaptive"}  # these models' own
    thinking = arguments.get("thinking", default)
    if isinstance(thinking, dict) and thinking.get("type") in ("adaptive", "enabled"):
        arguments["thinking"] = DROP_BLOCK | thinking
