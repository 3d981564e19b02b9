"""A task's slots, and the rules by which an extractor's report changes them."""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

Status = Literal["none", "active", "paused", "done", "abandoned"]
_MAX_REPLACED = 2


class TaskUpdate(msgspec.Struct, frozen=True):
    """What an extractor reports about some new turns. A null value withdraws a slot."""

    status: Status
    task: str | None = None
    slots: dict[str, Any] = {}
    #: After a finished task: this is another of the same kind, and no change to that one.
    new: bool | None = None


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
    #: Why each value that the latest update left out was refused.
    refused: dict[str, str] = {}
    #: Tells the tasks of one conversation apart. A task that is reopened keeps its number.
    number: int = 0
    #: The last turn that moved the task on.
    moved_at: int = 0

    @property
    def unfinished(self) -> bool:
        return self.status in ("active", "paused")

    @property
    def ended(self) -> bool:
        return self.status in ("done", "abandoned")

    def updated(self, update: TaskUpdate, turn: int = 0) -> "TaskState":
        same_kind = not update.task or self.task in (update.task, "")
        about_no_task = update.status == "none" and not (update.slots and not self.ended)
        if about_no_task or (update.status == "paused" and (self.ended or (self.unfinished and not same_kind))):
            # A turn that is about no task is a side question, not the end of the one under way.
            return replace(self, status="paused" if self.unfinished else self.status, refused={})
        goes_on = same_kind and (self.unfinished or (self.status == "done" and not update.new))
        base = self if goes_on else TaskState(number=self.number + 1)
        task, status = update.task or base.task, "active" if update.status == "none" else update.status
        if status == "abandoned":
            return TaskState(task or self.task, status, number=base.number, moved_at=turn)
        state = base.with_values(update.slots)
        stands = state.slots == base.slots and (status == "paused" or status == base.status == "done")
        return replace(state, task=task, status=status, refused={}, moved_at=base.moved_at if stands else turn)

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
        return replace(self, slots=slots, replaced=replaced, missing=missing)
