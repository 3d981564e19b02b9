"""Serves the needs that routing and the layers declare: concurrently, under one deadline, and failing open."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from gateway.background import describe, logger
from gateway.call import Call
from gateway.knowledge.service import Knowledge
from gateway.memory.classifier import classify
from gateway.memory.jobs import Jobs
from gateway.memory.permit import Permit, Shared
from gateway.memory.summaries import find_summary
from gateway.memory.task_states import TaskStates
from gateway.memory.users import Users, Visit
from gateway.store.database import STORE_ERRORS
from gateway.store.session_state import SessionState
from gateway.store.sessions import EMPTY, Sessions
from gateway.upstream.model_calls import Models
from middleware.history.request import Request
from middleware.layers.decisions import Decision
from middleware.layers.needs import (
    ChoiceNeed,
    Gathered,
    Need,
    PassagesNeed,
    RememberNeed,
    SessionNeed,
    SimilarityNeed,
    Summary,
    SummaryNeed,
    TaskNeed,
    UserNeed,
)
from middleware.rewrite.assemble import opening
from middleware.rewrite.plan import Plan
from middleware.rewrite.prompt import Prompt

#: All the waiting of one request. The waits for models, which the settings hold below this, end by themselves.
DEADLINE_SECONDS = 2.0
_FAILURES: dict[type[Need], str] = {
    SessionNeed: "the session's state could not be read",
    UserNeed: "the user's memory could not be read",
    RememberNeed: "the user's memory could not be saved",
    PassagesNeed: "the knowledge base could not be searched",
    TaskNeed: "the task state could not be read",
    ChoiceNeed: "the classifier could not be asked",
    SummaryNeed: "the summary could not be read",
    SimilarityNeed: "old turns were recalled by words alone",
}
_NOTHING = Gathered()


class Sources(NamedTuple):
    jobs: Jobs
    models: Models
    knowledge: Knowledge
    sessions: Sessions | None = None
    #: None for commands, which wait as long as it takes.
    deadline: float | None = DEADLINE_SECONDS
    users: Users | None = None
    shared: Shared | None = None


class _Served(NamedTuple):
    #: Of `Gathered`.
    fields: dict[str, Any]
    decision: Decision | None = None


@dataclass(slots=True)
class Gatherer:
    """For one request. A need that comes up again is not served again."""

    sources: Sources
    call: Call
    request: Request
    #: The request's decisions so far, to which the account of each fetch is added.
    decisions: list[Decision]
    #: The session's state is read, and not changed.
    leaves_session: bool = False
    #: Set once the cut is placed.
    plan: Plan | None = None
    permit: Permit = field(init=False)
    _session: SessionState = EMPTY
    _visit: Visit | None = None
    _served: list[Need] = field(default_factory=list)
    _waited: float = 0

    def __post_init__(self) -> None:
        self.permit = Permit(self.call, self.request, self.sources.shared)

    async def serve(self, needs: Iterable[Need], gathered: Gathered = _NOTHING) -> Gathered:
        """`gathered`, with the answers to `needs` added."""
        first = len(self._served)
        for need in needs:
            if need not in self._served:
                self._served.append(need)
        if not (new := self._served[first:]):
            return gathered
        if any(isinstance(need, PassagesNeed | SimilarityNeed) for need in new):
            await self.sources.knowledge.retrieval()  # its first import is no part of the deadline
        started = time.perf_counter()
        # A lone need, which is the usual case, is spared the cost of a task.
        answers = [await self._attempt(new[0])] if len(new) == 1 else await asyncio.gather(*map(self._attempt, new))
        self._waited += time.perf_counter() - started
        for fields, decision in answers:
            gathered = replace(gathered, **fields)
            if decision is not None:
                self.decisions.append(decision)
        return gathered

    async def _attempt(self, need: Need) -> _Served:
        deadline = self.sources.deadline
        try:
            async with asyncio.timeout(deadline and deadline - self._waited):
                return await self._fetch(need)
        except Exception as error:
            if not isinstance(error, STORE_ERRORS):
                logger.exception("Request %s: %s", self.call.request_id, _FAILURES[type(need)])
            late = isinstance(error, TimeoutError) and deadline
            self.call.warn(f"{_FAILURES[type(need)]}: {f'no answer in {deadline:g} s' if late else describe(error)}")
            # The room reserved for passages stays, or the cuts would move.
            return _Served({"collections": need.collections} if isinstance(need, PassagesNeed) else {})

    async def _fetch(self, need: Need) -> _Served:
        call, conversation = self.call, self.request.conversation
        sources = self.sources
        jobs, models, knowledge, users = sources.jobs, sources.models, sources.knowledge, sources.users
        match need:
            case SessionNeed():
                return await self._read_session(need)
            case UserNeed() if not call.config.settings.log.derived:
                call.warn("users are not remembered while `log.derived` is off")
                return _Served({})
            case UserNeed():
                self._visit = await users.visit(call, conversation, need.user_id) if users else None
                return _Served({"user": self._visit and self._visit.known})
            case RememberNeed():
                if users and self._visit and not (call.calls_nothing or self.leaves_session):
                    await users.remember(call, self._visit, need.cut)
                return _Served({})
            case PassagesNeed():
                passages, searched = await (await knowledge.retrieval()).passages(call, conversation, need.collections)
                return _Served({"collections": need.collections, "passages": passages}, searched)
            case TaskNeed():
                return await self._read_task(need)
            case ChoiceNeed():
                return _Served({"choice": await classify(jobs, models, self.permit, need.candidates)})
            case SummaryNeed():
                summary, lookup = await find_summary(jobs, models, self.permit, need, self._opening)
                return _Served({"summary": summary}, lookup)
            case SimilarityNeed():
                return _Served({"similarities": await (await knowledge.retrieval()).similarities(call, need)})

    def _opening(self, end: int, summary: Summary | None) -> Prompt | None:
        return opening(self.plan, end, summary) if self.plan else None

    async def _read_session(self, need: SessionNeed) -> _Served:
        call, sessions = self.call, self.sources.sessions
        if sessions is None:
            return _Served({})
        session = self._session = await sessions.for_request(call, need.session_id)
        if call.mode and call.mode != session.mode and not (call.dry_run or self.leaves_session):
            if not call.config.modes[call.mode].definition.untouched:
                await sessions.remember(call, need.session_id, mode=call.mode)
        known = {"session_mode": session.mode, "notes": session.notes, "has_task_values": session.tracks_task}
        return _Served(known)

    async def _read_task(self, need: TaskNeed) -> _Served:
        call, session = self.call, self._session
        if self.request.envelope.history_is_upstream:
            return _Served({"task": replace(session, task=None).current_task()})
        sessions = None if call.calls_nothing or self.leaves_session else self.sources.sessions
        states = TaskStates(self.sources.jobs, self.sources.models, self.permit)
        task = await states.for_session(call, self.request.conversation, need.always, session, sessions)
        return _Served({"task": task})
