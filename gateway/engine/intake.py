"""From a body's bytes to a request with its model, upstream and profile."""

from gateway.background import compute
from gateway.call import Call
from gateway.config.aliases import resolve_alias
from gateway.upstream.catalog import Catalog, Profile
from middleware.errors import ClientError
from middleware.history.request import Envelope, Reader, Request
from middleware.wire import Wire

_HEAVY_NEW_BYTES = 64 * 1024
_HEAVY_BYTES = 1024 * 1024
_MAX_MODEL_NAME = 1000


async def open_envelope(reader: Reader, call: Call, body: bytes, wire: Wire) -> Envelope:
    """Also settles `call.model` and `call.upstream`, and the mode if the model's name carries one."""
    call.api = wire.name
    known = reader.find(body, wire, call.tenant)
    call.heavy = len(body) > _HEAVY_BYTES or len(body) - (known.end if known else 0) > _HEAVY_NEW_BYTES
    envelope = await compute(call.heavy, reader.open, body, wire, call.tenant, known)
    named = envelope.model
    if len(named) > _MAX_MODEL_NAME:
        raise ClientError(f"A model's name is limited to {_MAX_MODEL_NAME} characters.", "invalid_model", param="model")
    call.model, mode = resolve_alias(call.config, named)
    if call.model != named:
        envelope.replace("model", call.model)
    if not named and "/deployments/" in call.path:
        call.model = call.path.split("/deployments/")[1].partition("/")[0]
    if mode and not call.mode:
        call.mode, call.mode_source = mode, "the model's name"
    call.upstream = call.config.upstream_for(call.model)
    return envelope


async def read_request(reader: Reader, catalog: Catalog, call: Call, envelope: Envelope) -> tuple[Request, Profile]:
    profile = await catalog.profile(call, call.upstream, call.model)
    return await compute(call.heavy, reader.read, envelope, profile.tokenizer), profile
