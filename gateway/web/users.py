"""Reads which user a request is for, and whether its history is to be restored."""

from aiohttp import web

from gateway.call import Call
from middleware.codec import printable
from middleware.errors import ClientError
from middleware.history.request import Envelope

USER_HEADER, HISTORY_HEADER = "X-Context-User", "X-Context-History"
_MAX_USER_ID = 256


def read_user_options(request: web.BaseRequest, call: Call, envelope: Envelope) -> None:
    settings, headers = call.config.settings, request.headers
    name = USER_HEADER if USER_HEADER in headers else settings.users.header
    if name and (given := {value.strip() for value in headers.getall(name, ())} - {""}):
        if len(given) > 1:
            raise ClientError(f"{name} was sent twice, with different ids.", "invalid_user_id", param=name)
        call.user_id = checked_user_id(_decoded(given.pop()), name)
    elif settings.users.from_body and (in_body := _in_the_body(envelope)):
        call.user_id = checked_user_id(in_body, "user")

    if not (asked := headers.get(HISTORY_HEADER, "").strip().lower()):
        call.restores_history = settings.history == "matched" or (
            settings.history == "stored" and bool(call.session_id)
        )
    elif asked not in ("stored", "sent"):
        problem = f"{HISTORY_HEADER} must be stored or sent, not {asked[:40]!r}."
        raise ClientError(problem, "invalid_history", param=HISTORY_HEADER)
    elif asked == "stored" and not call.session_id:
        raise ClientError(f"{HISTORY_HEADER}: stored needs X-Session-Id.", "missing_session_id", param="X-Session-Id")
    else:
        call.restores_history = asked == "stored"


def checked_user_id(user_id: str, where: str) -> str:
    """Shortening or cleaning an id could make two users one."""
    if not 0 < len(user_id) <= _MAX_USER_ID or printable(user_id) != user_id:
        raise ClientError(f"{where} must be text of 1 to {_MAX_USER_ID} characters.", "invalid_user_id", param=where)
    return user_id


def _decoded(value: str) -> str:
    """Browsers and Node send a header as Latin-1."""
    return value if printable(value) == value else value.encode("utf-8", "surrogateescape").decode("latin-1")


def _in_the_body(envelope: Envelope) -> str:
    metadata = envelope.get("metadata")
    named = metadata.get("user_id") if isinstance(metadata, dict) else None
    given = envelope.get("user") or envelope.get("safety_identifier") or named
    return str(given).strip() if isinstance(given, str | int) else ""
