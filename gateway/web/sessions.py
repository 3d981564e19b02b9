"""A session as the app's routes and the operator's both show and change it."""

from typing import Annotated

import msgspec

from gateway.store.session_state import SessionState
from middleware.codec import Json
from middleware.memory.task_state import TaskState


class Note(msgspec.Struct, forbid_unknown_fields=True):
    text: Annotated[str, msgspec.Meta(min_length=1, max_length=2000)]


def session_view(state: SessionState) -> Json:
    task = state.current_task() or TaskState()
    shown = {name: getattr(task, name) for name in ("task", "status", "slots", "replaced", "missing", "refused")}
    return {
        **shown,
        "updating": state.awaited is not None,
        "set_by_app": state.task_values,
        "mode": state.mode,
        "notes": state.notes,
    }


def with_note(state: SessionState, note: Note) -> SessionState:
    return msgspec.structs.replace(state, notes=tuple(dict.fromkeys((*state.notes, note.text))))
