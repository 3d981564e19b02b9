"""The gateway's own request and response headers, and which of everyone else's pass."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from aiohttp import web

from gateway.call import Call
from gateway.engine.services import Services
from gateway.knowledge.access import is_allowed
from gateway.store.exchange import Exchange
from gateway.upstream.reply import Headers
from gateway.web.identity import check_key_header, identify, is_admin_token
from middleware.codec import printable
from middleware.errors import ClientError
from middleware.layers.decisions import Cited, Source
from middleware.retrieval.filters import Filter, parse_filter

_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
}
#: These describe bytes that the gateway decodes, so it sets its own.
REBUILT = frozenset({*_HOP_BY_HOP, "content-length", "content-encoding", "accept-encoding"})
_SESSION_HEADERS = (
    *("x-openwebui-chat-id", "x-session-affinity", "x-opencode-session", "x-claude-code-session-id"),
    *("thread-id", "session-id", "session_id", "x-conversation-id"),
)
# Claude Code's subagents share its session's id.
_SUBAGENT_HEADER = "x-claude-code-agent-id"
_MAX_SESSION_ID = 256
_MAX_BUDGET = 100_000_000
_MAX_HEADER = 2000
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off", "")
_MODE_PATH = re.compile(r"/m/([^/?]+)(/.*)")
_HEADER_SAFE = "".join(map(chr, range(32, 127)))


def open_call(services: Services, request: web.BaseRequest) -> Call:
    """Who is calling, and where. It cannot fail, so that even a refused request has a log row."""
    call = Call(services.config, services.config.upstreams[-1], path=request.raw_path)
    identify(request, call, services.tenant_secret)
    if call.path.startswith("/m/") and (match := _MODE_PATH.fullmatch(call.path)):
        call.path = match[2]
    return call


def read_options(services: Services, request: web.BaseRequest, call: Call) -> None:
    own: dict[str, str] = {}
    named = {name.strip().lower() for name in request.headers.get("Connection", "").split(",")}
    for name, value in request.headers.items():
        lower = name.lower()
        if lower.startswith("x-context-") or lower in ("x-session-id", _SUBAGENT_HEADER) or lower in _SESSION_HEADERS:
            own[lower] = value.strip()
        if not (lower in REBUILT or lower in named or lower.startswith("x-context-")):
            call.headers.append((name, value))
    if own:
        check_key_header(request, call, services.tenant_secret)
        _read_session(call, own)
        call.dry_run = _flag(own.get("x-context-dry-run", ""))
        call.budget = _budget(own.get("x-context-budget", ""))
        call.is_admin = call.dry_run and is_admin_token(own.get("x-context-admin-token", ""), services.admin_token)
        if collections := own.get("x-context-collection"):
            call.collections = _collections(call, collections)
        if "x-context-filter" in own:
            call.filter = _filter(request.headers.getall("X-Context-Filter"))
    if mode := own.get("x-context-mode"):
        call.mode = call.config.modes[mode].name
    elif call.path != request.raw_path and (match := _MODE_PATH.fullmatch(request.raw_path)):
        call.mode, call.mode_source = call.config.modes[unquote(match[1])].name, "the URL"


def relayed(headers: Iterable[tuple[str, str]], encoded: bool = False) -> Headers:
    """An upstream's headers for the client. `encoded` says that the body goes on as it came."""
    dropped = _HOP_BY_HOP if encoded else REBUILT
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def report(exchange: Exchange) -> Headers:
    call, rewrite = exchange.call, exchange.rewrite
    headers = [("X-Context-Request-Id", call.request_id)]
    if rewrite is not None:
        before, shadow = rewrite.prompt.request.tokens, call.config.settings.shadow and not call.dry_run
        headers += [
            ("X-Context-Mode", "off" if shadow else header_text(rewrite.mode)),
            ("X-Context-Tokens-Before", str(before)),
            ("X-Context-Tokens-After", str(before if shadow else rewrite.prompt.tokens)),
        ]
        if not shadow and (cited := rewrite.decided.find(Cited)) and cited.sources:
            headers.append(("X-Context-Sources", _sources(cited.sources)))
    if call.warnings:
        headers.append(("X-Context-Warning", header_text(call.redact("; ".join(call.warnings)))[:_MAX_HEADER]))
    return headers


def header_text(text: str) -> str:
    """Anything but printable ASCII is percent-encoded."""
    return text if text.isascii() and text.isprintable() else quote(text, _HEADER_SAFE, errors="replace")


def _sources(sources: list[Source]) -> str:
    """Percent-encoded, in the order of their numbers in the prompt. A hidden source goes by its id."""
    room = _MAX_HEADER // len(sources) - 2
    names = [source.source or source.id for source in sources]
    encoded = [quote(name, "/#:", errors="replace") for name in names]
    for index, name in enumerate(names):
        while len(encoded[index]) > room:  # a path's end says the most
            name = name[max(len(name) // 10, 1) :]
            encoded[index] = quote(f"…{name}", "/#:", errors="replace")
    return ", ".join(encoded)


def _read_session(call: Call, own: dict[str, str]) -> None:
    ours = own.get("x-session-id")
    if ours and len(ours) > _MAX_SESSION_ID:
        problem = f"X-Session-Id is limited to {_MAX_SESSION_ID} characters."
        raise ClientError(problem, "invalid_session_id", param="X-Session-Id")
    if session := ours or next(filter(None, map(own.get, _SESSION_HEADERS)), None):
        if not ours and (subagent := own.get(_SUBAGENT_HEADER)):
            session = f"{session}/{subagent}"
        call.session_id, call.session_is_ours = printable(session[:_MAX_SESSION_ID]), bool(ours)


def _collections(call: Call, value: str) -> tuple[str, ...] | None:
    names = tuple(dict.fromkeys(filter(None, (name.strip() for name in printable(unquote(value)).split(",")))))
    for name in names:
        if not is_allowed(call.config.settings, call.tenant, name):
            problem = f"This API key may not search the collection {name[:80]!r}."
            raise ClientError(problem, "collection_not_allowed", param="X-Context-Collection", status=403)
    return names or None


def _filter(values: list[str]) -> Filter:
    try:
        return parse_filter(values)
    except ValueError as error:
        raise ClientError(
            f"X-Context-Filter is not valid: {error}.", "invalid_filter", param="X-Context-Filter"
        ) from None


def _flag(value: str) -> bool:
    if value.lower() not in (*_TRUE, *_FALSE):
        problem = f"X-Context-Dry-Run must be true or false, not {value[:40]!r}."
        raise ClientError(problem, "invalid_dry_run", param="X-Context-Dry-Run")
    return value.lower() in _TRUE


def _budget(value: str) -> int | None:
    if not value:
        return None
    if not (value.isascii() and value.isdigit() and len(value) < 12 and 0 < int(value) <= _MAX_BUDGET):
        problem = f"X-Context-Budget must be a whole number of tokens from 1 to {_MAX_BUDGET}, not {value[:40]!r}."
        raise ClientError(problem, "invalid_budget", param="X-Context-Budget")
    return int(value)
