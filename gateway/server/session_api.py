"""Routes under /gateway, for an app and its own tenant: a session's task state, notes and summary."""

from typing import Any, Literal

import msgspec
from aiohttp import web

from gateway.memory.task_slots import slot_problem
from gateway.reports.conversations import Owner
from gateway.store.session_state import SessionState
from gateway.web.api import SERVICES, read_json, tenant_of_app
from gateway.web.errors import json_response
from gateway.web.sessions import Note, session_view, with_note
from gateway.web.summary_routes import add_summary_routes
from middleware.codec import printable
from middleware.errors import ClientError
from middleware.memory.task_state import TaskState

routes = web.RouteTableDef()


class TaskValues(msgspec.Struct, forbid_unknown_fields=True):
    #: A null removes the app's value, and the derived one shows again.
    slots: dict[str, Any] | None = None
    status: Literal["active", "paused", "done", "abandoned"] | None = None


def _owner(request: web.Request) -> tuple[str, str]:
    return tenant_of_app(request), printable(request.match_info["session"])


async def _summarys_owner(request: web.Request) -> Owner:
    return Owner(*_owner(request))


add_summary_routes(routes, "/gateway/sessions/{session}/summary", _summarys_owner)


@routes.get("/gateway/sessions/{session}")
@routes.get("/gateway/sessions/{session}/task")
async def read_session(request: web.Request) -> web.Response:
    return json_response(session_view(await request.app[SERVICES].sessions.newest(*_owner(request))))


@routes.patch("/gateway/sessions/{session}/task")
async def set_task_values(request: web.Request) -> web.Response:
    services, owner = request.app[SERVICES], _owner(request)
    given = await read_json(request, TaskValues)
    if given.slots is None and given.status is None:
        raise ClientError("The request body needs `slots`, `status` or both.", "invalid_body")
    slots = given.slots or {}
    declared = services.config.settings.tasks.declared.values()
    problems = [slot_problem(task, {k: v for k, v in slots.items() if v is not None}) for task in declared]
    if problems and all(problems):
        raise ClientError(f"The values fit no declared task: {problems[0]}.", "invalid_slots", param="slots")

    def change(state: SessionState) -> SessionState:
        state = state.with_values(slots)
        if given.status and (state.current_task() or TaskState()).status == "none":
            raise ClientError(
                "The session has no task whose status could be set.", "no_task", param="status", status=409
            )
        return state.with_status(given.status) if given.status else state

    return json_response(session_view(await services.sessions.change(*owner, change)))


@routes.delete("/gateway/sessions/{session}/task")
async def clear_task_values(request: web.Request) -> web.Response:
    sessions = request.app[SERVICES].sessions
    state = await sessions.change(*_owner(request), SessionState.without_overrides)
    return json_response(session_view(state))


@routes.post("/gateway/sessions/{session}/notes")
async def add_note(request: web.Request) -> web.Response:
    owner, note = _owner(request), await read_json(request, Note)
    state = await request.app[SERVICES].sessions.change(*owner, lambda state: with_note(state, note))
    return json_response(session_view(state))
