"""Whether a request may start a model call. It is asked only when one is due, so others never touch the database."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from gateway.background import Tasks, compute
from gateway.call import Call
from gateway.memory.ceiling import Ceiling
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.spending import find_marks, leave_marks
from middleware.history.continuity import Continuity, Habits, habits_of, marks_left, marks_sought
from middleware.history.drift import rewrites_shown, settled_marks
from middleware.history.request import Request

TRIMS = (
    "the client trims its own history, which defeats the prefix cache and summaries; "
    "X-Context-History: stored, or the setting `history`, restores it"
)
CEILING = "the gateway's own model calls have reached the ceiling in `own_calls`, so the mode goes on without them"
_WRITE_WAIT = 0.1


class Shared(NamedTuple):
    """What a served request has, and an offline command lacks."""

    ceiling: Ceiling
    database: Database
    tasks: Tasks


@dataclass(slots=True)
class Permit:
    """For one request. A refusal comes with a warning."""

    call: Call
    request: Request
    shared: Shared | None
    habits: Habits = Habits()
    _continuity: Continuity | None = None
    _has_compared: bool = False

    def observe(self, continuity: Continuity) -> None:
        self._continuity = continuity
        request = self.request
        self.habits = continuity.observe(request.conversation, request.head_tokens, remember=not self.call.dry_run)
        if self.habits.changed and self.habits.trims:
            self.call.warn(TRIMS)

    async def to_read_history(self) -> bool:
        """For a call that reads old turns, which is wasted if the next request's history will begin differently."""
        if self.shared and not self._has_compared:
            self._has_compared = True
            with suppress(*STORE_ERRORS):
                await self._compare_with_earlier_readings(self.shared)
        if self.habits.trims:
            self.call.warn(TRIMS)
            return False
        return await self.to_call()

    async def to_call(self) -> bool:
        if self.shared and await self.shared.ceiling.is_reached(self.call):
            self.call.warn(CEILING)
            return False
        return True

    async def _compare_with_earlier_readings(self, shared: Shared) -> None:
        """Those of every process."""
        conversation = self.request.conversation
        settled = await compute(self.call.heavy, settled_marks, conversation)
        sought = marks_sought(conversation) + [key for mark in settled[1:] for key in (mark.past, mark.wording)]
        find = (await find_marks(shared.database, sought)).get
        habits = self.habits.joined(habits_of(conversation, self.request.head_tokens, find))
        rewrites = rewrites_shown(settled, find)
        self.habits = habits = habits.joined(Habits(habits.anchor, rewrites=rewrites, changed=True))
        if self._continuity:
            self._continuity.remember(conversation, habits)
        left = dict.fromkeys(marks_left(conversation, habits.anchor), habits)
        if settled:
            mark = settled[0]
            left |= dict.fromkeys((mark.past, mark.wording), Habits(mark.position, rewrites=rewrites))
        await shared.tasks.within(_WRITE_WAIT, leave_marks(shared.database, left))
