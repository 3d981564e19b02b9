"""A task's slots, and the rules by which an extractor's report changes them."""

from typing import Any, Literal

import msgspec

Status = Literal["none", "active", "paused", "done", "abandoned"]
_MAX_REPLACED = 2


class TaskUpdate(msgspec.Struct, frozen=True):
    """What an extractor reports about some new turns. A null value withdraws a slot."""

    status: Status
    task: str | None = None
    slots: dict[str, Any] = {}


class TaskState(msgspec.Struct, frozen=True):
    task: str = ""
    status: Status = "none"
    slots: dict[str, Any] = {}
    #: Earlier values of each slot, oldest first.
    replaced: dict[str, list[Any]] = {}
    #: Required slots that are still empty.
    missing: tuple[str, ...] = ()
    #: The position up to which the state covers the conversation.
    end: int = 0

    @property
    def unfinished(self) -> bool:
        return self.status in ("active", "paused")

    @property
    def ended(self) -> bool:
        return self.status in ("done", "abandoned")

    def updated(self, update: TaskUpdate) -> "TaskState":
        if update.status in ("done", "abandoned"):
            return TaskState(task=self.task, status=update.status)
        about_something_else = update.status == "paused" and update.task not in (None, "", self.task)
        if (update.status == "none" and not update.slots) or (about_something_else and self.unfinished):
            # A turn that is about no task is a side question, not the end of the one under way.
            return msgspec.structs.replace(self, status="paused") if self.unfinished else TaskState()
        task = update.task or (self.task if self.unfinished else "")
        base = self if self.unfinished and self.task in (task, "") else TaskState()
        status: Status = "paused" if update.status == "paused" else "active"
        return msgspec.structs.replace(base.with_values(update.slots), task=task, status=status)

    def with_values(self, values: dict[str, Any]) -> "TaskState":
        slots, replaced = dict(self.slots), dict(self.replaced)
        for name, value in values.items():
            earlier = [*replaced.pop(name, []), *([slots[name]] if name in slots else [])]
            if value is None:
                slots.pop(name, None)
            else:
                slots[name] = value
            if earlier := [old for old in earlier if old != value][-_MAX_REPLACED:]:
                replaced[name] = earlier
        missing = tuple(name for name in self.missing if name not in slots)
        return msgspec.structs.replace(self, slots=slots, replaced=replaced, missing=missing)
