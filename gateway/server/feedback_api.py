"""POST /gateway/feedback, for an app and the requests of its own tenant."""

from typing import Annotated

import msgspec
from aiohttp import web

from gateway.store.feedback import BAD, GOOD, save_feedback
from gateway.web.api import SERVICES, read_json, tenant_of_app
from gateway.web.errors import json_response
from gateway.web.headers import open_call
from middleware.codec import printable
from middleware.errors import ClientError

routes = web.RouteTableDef()
_RATINGS = dict.fromkeys(("1", "+1", "true", "good", "up"), GOOD) | dict.fromkeys(
    ("-1", "0", "false", "bad", "down"), BAD
)


class Feedback(msgspec.Struct, forbid_unknown_fields=True):
    request_id: str
    rating: int | str | bool
    comment: Annotated[str, msgspec.Meta(max_length=4000)] | None = None


@routes.post("/gateway/feedback")
async def post_feedback(request: web.Request) -> web.Response:
    services, tenant = request.app[SERVICES], tenant_of_app(request)
    given = await read_json(request, Feedback)
    if (rating := _RATINGS.get(str(given.rating).strip().lower())) is None:
        problem = f'The rating must be 1 or "good", or -1 or "bad", not {str(given.rating)[:40]!r}.'
        raise ClientError(problem, "invalid_rating", param="rating")
    comment = printable(open_call(services, request).redact(given.comment or "")).strip() or None
    request_id = given.request_id.strip()
    await services.writer.flush()
    state = await save_feedback(services.database, tenant, request_id, rating, comment)
    if state == "unknown":
        problem = f"This API key made no request {request_id[:80]!r}. The id is in the X-Context-Request-Id header."
        raise ClientError(problem, "request_not_found", param="request_id", status=404)
    answer = {"request_id": request_id, "rating": rating, "comment": comment, "state": state}
    return json_response(answer, 200 if state == "saved" else 202)
