"""Routes under /gateway, for an app and its own tenant: a session's task state and notes."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from gateway.memory.task_states import slot_problem
from gateway.server.api import SERVICES, read_json, tenant_of_app
from gateway.server.errors import json_response
from gateway.store.sessions import SessionState
from middleware.codec import Json, printable
from middleware.errors import BadRequest
from middleware.task_state import TaskState

routes = web.RouteTableDef()


class TaskValues(msgspec.Struct, forbid_unknown_fields=True):
    #: A null removes the app's value, and the derived one shows again.
    slots: dict[str, Any]


class Note(msgspec.Struct, forbid_unknown_fields=True):
    text: Annotated[str, msgspec.Meta(min_length=1, max_length=2000)]


def session_view(state: SessionState) -> Json:
    task = state.overriding(state.task) or TaskState()
    shown = {name: getattr(task, name) for name in ("task", "status", "slots", "replaced", "missing")}
    return {**shown, "set_by_app": state.task_values, "mode": state.mode, "notes": state.notes}


def with_note(state: SessionState, note: Note) -> SessionState:
    return msgspec.structs.replace(state, notes=tuple(dict.fromkeys((*state.notes, note.text))))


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
        raise BadRequest(f"The values fit no declared task: {problems[0]}.", "invalid_slots", param="slots")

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
