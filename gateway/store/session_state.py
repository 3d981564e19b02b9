"""What a session holds, and how an app's word on a task overrides the extractor's."""

from typing import Any

import msgspec
from msgspec.structs import replace

from middleware.memory.task_state import Status, TaskState


class Awaited(msgspec.Struct, frozen=True):
    """Where the task states that a request went without will be stored."""

    variant: str
    #: The key of each with the position that it covers, newest first.
    keys: tuple[tuple[bytes, int], ...]


class SetStatus(msgspec.Struct, frozen=True):
    status: Status
    #: It holds until a turn after this one moves the task on.
    moved_at: int


class Settled(msgspec.Struct, frozen=True):
    """The app's values that a task was finished with. Each holds until the user changes that slot."""

    number: int
    values: dict[str, Any]
    #: The extractor's values at the time.
    derived: dict[str, Any]


class SessionState(msgspec.Struct, frozen=True, omit_defaults=True):
    mode: str | None = None
    notes: tuple[str, ...] = ()
    #: Slot values that override the derived ones.
    task_values: dict[str, Any] = {}
    #: The derived state that the session's latest request saw, kept only so that the app can read it.
    task: TaskState | None = None
    awaited: Awaited | None = None
    task_status: SetStatus | None = None
    settled: Settled | None = None

    @property
    def tracks_task(self) -> bool:
        return bool(self.task_values or self.task_status or self.settled)

    @property
    def reopened(self) -> bool:
        return self.task_status is not None and self.task_status.status in ("active", "paused")

    def seeing(self, derived: TaskState | None) -> "SessionState":
        """With `derived` as the latest state. What the app set for a task ends with that task."""
        state = replace(self, task=derived)
        if derived is None:
            return state
        if self.task_status and derived.moved_at > self.task_status.moved_at:
            state = replace(state, task_status=None)
        if self.settled and derived.number > self.settled.number:
            state = replace(state, settled=None)
        was = self.task or TaskState()
        has_just_ended = derived.ended and (derived.status, derived.moved_at) != (was.status, was.moved_at)
        return state._ending(derived.status) if has_just_ended else state

    def with_status(self, status: Status) -> "SessionState":
        state = replace(self, task_status=SetStatus(status, self.task.moved_at if self.task else 0))
        return state._ending(status) if status in ("done", "abandoned") else state

    def with_values(self, values: dict[str, Any]) -> "SessionState":
        """A null removes the app's value."""
        own = {name: value for name, value in (self.task_values | values).items() if value is not None}
        left = {name: value for name, value in self._settled_values().items() if name not in values}
        return replace(self, task_values=own, settled=self.settled and replace(self.settled, values=left))

    def without_overrides(self) -> "SessionState":
        return replace(self, task_values={}, task_status=None, settled=None)

    def current_task(self) -> TaskState | None:
        """The derived state with the app's status and values in place. Values alone revive no task that has ended."""
        if not self.tracks_task:
            return self.task
        state = self.task or TaskState()
        status = self.task_status.status if self.task_status else state.status
        if status == "abandoned":
            return replace(state, status=status, slots={}, replaced={}, missing=())
        values = self._settled_values() | self.task_values
        return replace(state.with_values(values), status="active" if status == "none" and values else status)

    def _settled_values(self) -> dict[str, Any]:
        settled, slots = self.settled, self.task.slots if self.task else {}
        if settled is None:
            return {}
        return {name: value for name, value in settled.values.items() if slots.get(name) == settled.derived.get(name)}

    def _ending(self, status: Status) -> "SessionState":
        task, values = self.task or TaskState(), self._settled_values() | self.task_values
        settled = Settled(task.number, values, task.slots) if values and status == "done" else None
        return replace(self, task_values={}, settled=settled)
