"""Who is calling: the tenant behind a credential, and the admin."""

import hmac
from functools import lru_cache
from hashlib import sha256

from aiohttp import web

from gateway.call import Call
from gateway.config import Config
from gateway.upstream.transport import CREDENTIAL_HEADERS, CREDENTIAL_PARAMETERS, may_spend
from middleware.errors import ClientError

ANONYMOUS = "anonymous"
KEY_HEADER = "X-Context-Key"


def credentials_of(request: web.BaseRequest) -> list[str]:
    """Each distinct one. The upstream may heed any of them."""
    values = [value for name in CREDENTIAL_HEADERS for value in request.headers.getall(name, ())]
    values = [value[7:].strip() if value[:7].lower() == "bearer " else value for value in values]
    if "?" in request.raw_path:
        values += [value for name in CREDENTIAL_PARAMETERS for value in request.query.getall(name, ())]
    return list(dict.fromkeys(filter(None, values)))


@lru_cache(maxsize=1024)  # a header is at most 64 kB, and keys are usually about a hundred bytes
def tenant_of(config: Config, secret: bytes, credential: str) -> tuple[str, bool]:
    """The tenant, and whether the credential is a gateway key."""
    if not credential:
        return ANONYMOUS, False
    given = credential.encode("utf-8", "replace")
    hashed = f"sha256:{sha256(given).hexdigest()}"
    for name, tenant in config.settings.tenants.items():
        if any(hmac.compare_digest(given, key.encode()) for key in tenant.keys):
            return name, True
        if hashed in tenant.provider_keys:
            return name, False
    return "key-" + hmac.new(secret, given, sha256).hexdigest()[:24], False


def identify(request: web.BaseRequest, call: Call, secret: bytes) -> None:
    """A gateway key in its own header outlasts a token that is refreshed. A token's claims are never read."""
    call.credential, *others = credentials_of(request) or [""]
    call.tenant, call.has_gateway_key = tenant_of(call.config, secret, call.credential)
    call.other_credentials = tuple(others)
    if others and not call.has_gateway_key:
        call.tenant = _tenant_of_several(call.config, secret, [call.credential, *others])
    if key := request.headers.get(KEY_HEADER, "").strip():
        tenant, is_gateway_key = tenant_of(call.config, secret, key)
        if is_gateway_key:
            call.separate_key = "" if call.has_gateway_key else key
            call.tenant, call.has_gateway_key = tenant, True


def _tenant_of_several(config: Config, secret: bytes, credentials: list[str]) -> str:
    """One of them may be a placeholder that every client sends, so all count, unless the settings name one."""
    for credential in credentials:
        tenant, is_gateway_key = tenant_of(config, secret, credential)
        if tenant in config.settings.tenants and not is_gateway_key:
            return tenant
    return tenant_of(config, secret, "\n".join(sorted(credentials)))[0]


def check_key_header(request: web.BaseRequest, call: Call, secret: bytes) -> None:
    """Ignoring a wrong key would quietly give its client a new tenant with every token."""
    if (key := request.headers.get(KEY_HEADER, "").strip()) and not tenant_of(call.config, secret, key)[1]:
        problem = f"{KEY_HEADER} is not one of the keys under `tenants`."
        raise ClientError(problem, "invalid_api_key", status=401, param=KEY_HEADER)


def check_access(request: web.BaseRequest, call: Call) -> None:
    """A key that the gateway holds is spent only for its own clients."""
    if call.has_gateway_key or not call.upstream.holds_key:
        return
    if not may_spend(call, call.upstream):
        raise ClientError("This model needs a gateway key as the API key.", "invalid_api_key", status=401)
    if request.headers.get("Origin", "").startswith(("http", "null")):
        # With no key to ask for, any page open in a local browser could spend it.
        raise ClientError("Web pages need a gateway key to use this model.", "invalid_api_key", status=401)


def is_admin_token(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), token.encode())
