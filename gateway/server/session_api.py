"""Routes under /gateway, for an app and its own tenant: a session's task state and notes."""

from typing import Any

import msgspec
from aiohttp import web

from gateway.memory.task_states import slot_problem
from gateway.store.sessions import SessionState
from gateway.web.api import SERVICES, read_json, tenant_of_app
from gateway.web.errors import json_response
from gateway.web.sessions import Note, session_view, with_note
from middleware.codec import printable
from middleware.errors import ClientError

routes = web.RouteTableDef()


class TaskValues(msgspec.Struct, forbid_unknown_fields=True):
    #: A null removes the app's value, and the derived one shows again.
    slots: dict[str, Any]


def _owner(request: web.Request) -> tuple[str, str]:
    return tenant_of_app(request), printable(request.match_info["session"])


@routes.get("/gateway/sessions/{session}")
@routes.get("/gateway/sessions/{session}/task")
async def read_session(request: web.Request) -> web.Response:
    return json_response(session_view(await request.app[SERVICES].sessions.get(*_owner(request))))


@routes.patch("/gateway/sessions/{session}/task")
async def set_task_values(request: web.Request) -> web.Response:
    services, owner = request.app[SERVICES], _owner(request)
    slots = (await read_json(request, TaskValues)).slots
    declared = services.config.settings.tasks.declared.values()
    problems = [slot_problem(task, {k: v for k, v in slots.items() if v is not None}) for task in declared]
    if problems and all(problems):
        raise ClientError(f"The values fit no declared task: {problems[0]}.", "invalid_slots", param="slots")

    def change(state: SessionState) -> SessionState:
        values = {name: value for name, value in {**state.task_values, **slots}.items() if value is not None}
        return msgspec.structs.replace(state, task_values=values)

    return json_response(session_view(await services.sessions.change(*owner, change)))


@routes.delete("/gateway/sessions/{session}/task")
async def clear_task_values(request: web.Request) -> web.Response:
    sessions = request.app[SERVICES].sessions
    state = await sessions.change(*_owner(request), lambda state: msgspec.structs.replace(state, task_values={}))
    return json_response(session_view(state))


@routes.post("/gateway/sessions/{session}/notes")
async def add_note(request: web.Request) -> web.Response:
    owner, note = _owner(request), await read_json(request, Note)
    state = await request.app[SERVICES].sessions.change(*owner, lambda state: with_note(state, note))
    return json_response(session_view(state))
