"""/v1/models for a gateway with several upstreams, aliases or listed modes."""

import asyncio
import dataclasses
import re

from aiohttp import web

from gateway.call import Call
from gateway.config import Config
from gateway.config.settings import Settings, UpstreamSettings
from gateway.upstream.litellm_files import model_table
from gateway.upstream.transport import TRANSPORT_ERRORS, HttpReply, Transport, address, may_spend, read_up_to
from gateway.web.errors import json_response, upstream_failure
from gateway.web.headers import header_text
from gateway.web.identity import check_access
from middleware.cache import MIB
from middleware.codec import Json, loads
from middleware.errors import ClientError, UpstreamError

MODELS_PATH = re.compile(r"(?:/v1)?/models(?:/(.+?))?/?")
_WAIT_SECONDS = 5
_PATTERN = re.compile(r"[*?\[]")


async def list_models(transport: Transport, request: web.BaseRequest, call: Call, wanted: str | None) -> web.Response:
    """Every name that this caller may use, or only the one `wanted`. An upstream that fails costs only its own."""
    config, usable = call.config, _usable_upstreams(call)
    if not usable:
        check_access(request, call)
    asked = [_models_of(transport, call, upstream) for upstream in usable]
    models: dict[str, Json] = {}
    failures = []
    for upstream, found in zip(usable, await asyncio.gather(*asked, return_exceptions=True), strict=True):
        if isinstance(found, UpstreamError):
            failures.append(found)
            found = []
        elif isinstance(found, BaseException):
            raise found
        named = [_entry(name, upstream) for name in upstream.models if not _PATTERN.search(name)]
        models |= {model["id"]: model for model in (*named, *found) if config.upstream_for(model["id"]) is upstream}
    if failures and not models and (failures[0].status == 401 or not config.settings.aliases):
        raise failures[0]
    models |= _derived(call, models)
    if wanted is not None and wanted not in models:
        raise ClientError(f"The model {wanted[:200]!r} is not listed.", "model_not_found", status=404, param="model")
    response = json_response(models[wanted] if wanted else {"object": "list", "data": list(models.values())})
    if failures:
        response.headers["X-Context-Warning"] = header_text(" ".join(map(str, failures)))
    return response


def _derived(call: Call, models: dict[str, Json]) -> dict[str, Json]:
    settings = call.config.settings
    names = {f"{name}:{mode}": name for name in models for mode in settings.listed_modes}
    names |= {name: alias.model for name, alias in settings.aliases.items()}
    upstreams = {name: call.config.upstream_for(model) for name, model in names.items()}
    return {
        name: {**(models.get(model) or _entry(name, upstreams[name])), "id": name}
        for name, model in names.items()
        if may_spend(call, upstreams[name])
    }


def _usable_upstreams(call: Call) -> list[UpstreamSettings]:
    # With a gateway key the caller has none for OpenAI, which is only there because no `upstream` was named.
    unnamed = call.credential_is_ours and call.config.settings.upstream == Settings().upstream
    skipped = call.config.upstreams[-1] if unnamed else None
    return [upstream for upstream in _routed(call.config) if upstream is not skipped and may_spend(call, upstream)]


def _routed(config: Config) -> tuple[UpstreamSettings, ...]:
    """Nothing is routed past an upstream that takes every name."""
    return config.upstreams[: next(at for at, upstream in enumerate(config.upstreams) if "*" in upstream.models) + 1]


async def _models_of(transport: Transport, call: Call, upstream: UpstreamSettings) -> list[Json]:
    if not any(map(_PATTERN.search, upstream.models)):
        return []
    if upstream.litellm is not None:
        return [_entry(name, upstream) for name in _known_to_litellm(upstream.litellm, upstream.models)]
    # Where several upstreams take clients' own keys, nobody knows whose this one is, so none of them sees it.
    alone = sum(other.forward_key and not other.key for other in _routed(call.config)) == 1
    as_routed = dataclasses.replace(call, upstream=upstream)
    url, headers = address(as_routed, upstream, "/v1/models", call.headers if alone else [])
    try:
        async with asyncio.timeout(_WAIT_SECONDS):
            async with transport.session.get(url, headers=headers, allow_redirects=False) as response:
                body = await read_up_to(HttpReply(response), 16 * MIB)
    except TRANSPORT_ERRORS as error:
        raise upstream_failure(upstream.name, error) from None
    try:
        return [model for model in loads(body)["data"] if isinstance(model["id"], str)]
    except (ValueError, KeyError, TypeError, RecursionError):
        problem = f"The upstream {upstream.name} answered {response.status} with no list of models."
        raise UpstreamError(problem, "upstream_refused", status=401 if response.status == 401 else 502) from None


def _known_to_litellm(target: str, patterns: tuple[str, ...]) -> list[str]:
    provider, _, model = target.partition("/")
    if model != "*":
        return [] if "*" in model else [model]
    # The table files a provider's models under names such as bedrock_converse and vertex_ai-language-models.
    family = re.compile(rf"{re.escape(provider)}(?:_converse|-.*models)?")
    names = [name for name, row in model_table().items() if family.fullmatch(row.litellm_provider)]
    prefix = f"{provider}/" if any(pattern.startswith(f"{provider}/") for pattern in patterns) else ""
    return sorted({prefix + name.removeprefix(f"{provider}/") for name in names if "*" not in name})


def _entry(name: str, upstream: UpstreamSettings) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": upstream.name}
