"""A Messages request for an `anthropic/...` upstream needs no translation, so it goes to Anthropic without litellm."""

import os

import msgspec

from gateway.config.settings import UpstreamSettings
from gateway.upstream.providers import ANTHROPIC_HOST, provider_of, upstream_model
from middleware.codec import dumps, join_object, loads, split_object
from middleware.wire import MESSAGES, wire_at


def takes_natively(upstream: UpstreamSettings, path: str) -> bool:
    return provider_of(upstream).name == "anthropic" and wire_at(path.partition("?")[0]) is MESSAGES


def over_http(upstream: UpstreamSettings, forwards_credential: bool) -> UpstreamSettings:
    """With the address and the key that litellm would use."""
    base = upstream.litellm_options.get("api_base") or upstream.url or os.environ.get("ANTHROPIC_API_BASE")
    url = (base or f"https://{ANTHROPIC_HOST}").rstrip("/").removesuffix("/messages").removesuffix("/v1") + "/v1"
    key = None if forwards_credential else upstream.key or os.environ.get("ANTHROPIC_API_KEY")
    return msgspec.structs.replace(upstream, url=url, key=key, litellm=None, forward_key=forwards_credential)


def with_upstream_model(upstream: UpstreamSettings, body: bytes) -> bytes:
    fields = split_object(body)
    if not isinstance(named := loads(fields.get("model", b"null")), str):
        return body
    model = upstream_model(upstream, named).partition("/")[2]
    return body if model == named else join_object({**fields, "model": dumps(model)})
