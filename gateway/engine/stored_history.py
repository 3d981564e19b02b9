"""Restores what a client left out of its history, and keeps what it sent for the next request."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gateway.background import Tasks, compute, describe
from gateway.call import Call
from gateway.engine.defaults import named_mode
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.histories import Asked, Keeper, Node, StoredHistory, hashes_after
from middleware.codec import dumps, fingerprint, join_array, join_object, loads, split_array
from middleware.history.asides import aside_of
from middleware.history.joining import Step, is_evidence, overlap_with_the_end, replies_end, steps_of
from middleware.history.request import MAX_MESSAGES, Reader, Request
from middleware.memory.user_items import item_key, user_key
from middleware.rewrite.result import Rewrite
from middleware.wire.message import Message
from middleware.wire.replies import reply_messages

_SECONDS = 1.5
# A client can send its next request a moment before the worker that answered the last one has stored the answer.
_ANSWER_WAIT, _POLL = 0.75, 0.01
# With no id to go by, so many messages must match.
_MATCH_WITHOUT_AN_ID = 3
_HEAVY_BYTES = 256 * 1024
_MAX_ANSWER_BYTES = 32 * 1024 * 1024
_NO_REPLY = "[no reply]"
_WENT_AS_IT_CAME = "so only the messages that came are used"


class _Place(NamedTuple):
    #: What comes before the client's messages.
    path: list[Node]
    #: The logged answer that goes between the two.
    answer: Sequence[Step] = ()
    #: How many of the client's messages are stored already, where that is known.
    known: Sequence[Node] = ()


@dataclass(slots=True)
class Continued:
    """A request with its whole history, which awaits its answer."""

    request: Request
    restored: int = 0
    #: Those that were given before the rewrite.
    warnings: Sequence[str] = ()
    _store: StoredHistory | None = None
    _end: bytes = b""
    _answer: bytearray = field(default_factory=bytearray)

    def noted(self, call: Call, rewrite: Rewrite) -> Rewrite:
        """With what became of the history, which each retry's rewrite has to tell again."""
        call.warnings[:] = dict.fromkeys((*self.warnings, *call.warnings))
        if not self.restored:
            return rewrite
        restored = f"{self.restored:,} messages were restored from the stored history"
        return replace(rewrite, reason=f"{rewrite.reason}; {restored}")

    def listening(self, other: Callable[[bytes], None]) -> Callable[[bytes], None]:
        """Takes the answer's bytes, and hands them on."""

        def feed(chunk: bytes) -> None:
            if self._store and len(self._answer) < _MAX_ANSWER_BYTES:
                self._answer += chunk
            other(chunk)

        return feed

    async def finish(self, call: Call, streamed: bool) -> None:
        """An answer that was cut short is kept as far as the client saw it."""
        if self._store:
            wire, data = self.request.conversation.wire, bytes(self._answer)
            replies = await compute(len(data) > _HEAVY_BYTES, reply_messages, wire, data, streamed)
            await self._store.answer(self._end, call.redact(dumps(replies).decode()) if replies else None)


class Histories:
    def __init__(self, database: Database, tasks: Tasks, reader: Reader) -> None:
        self._database = database
        self._tasks = tasks
        self._reader = reader

    async def continued(self, call: Call, request: Request, stores: bool) -> Continued:
        """Fails open, with the request as it came."""
        conversation, envelope = request.conversation, request.envelope
        if named_mode(call, None)[0].definition.untouched or aside_of(conversation, call.headers):
            return Continued(request)
        if envelope.history_is_upstream or envelope.wire.why_untouchable(envelope.get):
            return Continued(request)
        if not (steps := await compute(call.heavy, steps_of, conversation.messages[conversation.lead :])):
            return Continued(request)
        if not call.config.settings.log.derived:
            call.warn(f"no history is stored while `log.derived` is off, {_WENT_AS_IT_CAME}")
            return Continued(request)
        user = user_key(call.tenant, call.user_id) if call.user_id else None
        scope = fingerprint(dumps([call.tenant, call.session_id, call.user_id, conversation.wire.name]))
        store = StoredHistory(self._database, scope, Keeper(call.tenant, call.session_id, user))
        try:
            return await self._tasks.within(_SECONDS, self._join(call, request, store, steps, stores))
        except STORE_ERRORS as error:
            call.warn(f"the stored history could not be read ({describe(error)}), {_WENT_AS_IT_CAME}")
            return Continued(request)

    async def _join(
        self, call: Call, request: Request, store: StoredHistory, steps: list[Step], stores: bool
    ) -> Continued:
        if call.session_id:
            place = await _in_the_session(store, request, steps)
        else:
            place = await _by_content(store, steps) or _Place([])
        if place is None:
            call.warn(f"the request does not continue the stored history, {_WENT_AS_IT_CAME}")
            place = _Place([])
        size = len(request.envelope.body) + sum([len(node.body) for node in place.path])
        if size > call.config.settings.max_body_bytes or len(place.path) + len(steps) > MAX_MESSAGES // 2:
            call.warn(f"the stored history has outgrown the limits of a request, {_WENT_AS_IT_CAME}")
            place = _Place([])
        whole = request
        if place.path:
            call.heavy = call.heavy or size > _HEAVY_BYTES
            whole = await compute(call.heavy, self._whole, request, place)
        continued = Continued(whole, len(whole.conversation) - len(request.conversation))
        if stores and not call.calls_nothing:
            stored = [*place.path, *place.known]
            new = [*place.answer, *steps[len(place.known) :]]
            nodes = await compute(call.heavy, _nodes, call, store, stored, new)
            await store.ask(stored, nodes, call)
            continued._store, continued._end = store, nodes[-1][0].hash if nodes else stored[-1].hash
        return continued

    def _whole(self, request: Request, place: _Place) -> Request:
        """Read as if the client had sent it, so that it is cut and cached alike."""
        conversation, came = request.conversation, request.envelope
        raws = [message.raw for message in conversation.messages]
        restored = [raw for node in place.path for raw in node.raws]
        restored += [raw for step in place.answer for raw in step.stored()]
        raws[conversation.lead : conversation.lead] = restored
        fields = {name: dumps(value) for name, value in (came.replaced or {}).items()}
        body = join_object({**came.fields, **fields, **came.wire.history_fields(raws)})
        known = self._reader.find(body, came.wire, came.tenant)
        return self._reader.read(self._reader.open(body, came.wire, came.tenant, known), conversation.tokenizer)


async def _in_the_session(store: StoredHistory, request: Request, steps: list[Step]) -> _Place | None:
    if (asked := await store.last_asked()) is None:
        return _Place([])
    if not any(step.is_reply for step in steps):
        return await _after_the_answer(store, request, steps, asked)
    path = await store.path(asked.hash)
    digests, replies = [node.digest for node in path], replies_end(steps, 0)
    overlap = overlap_with_the_end(digests, steps)
    only_the_last_reply = replies and not any(step.is_reply for step in steps[replies:])
    if overlap and replies_end(steps, overlap) >= len(steps) - 1:
        return _Place(path[:-overlap], known=path[-overlap:])
    if only_the_last_reply:
        logged = _logged(request, await _answered(store, asked) or asked)
        if [step.digest for step in logged] == [step.digest for step in steps[:replies]]:
            return _Place(path)
    elsewhere = await _longest_match(store, steps)
    if overlap and (elsewhere is None or elsewhere.end <= replies_end(steps, overlap)):
        return _Place(path[:-overlap], known=path[-overlap:])
    if elsewhere:
        return await _before(store, elsewhere)
    return _Place(path) if only_the_last_reply else None


async def _by_content(store: StoredHistory, steps: list[Step]) -> _Place | None:
    found = await _longest_match(store, steps)
    return await _before(store, found) if found and found.end - found.start >= _MATCH_WITHOUT_AN_ID else None


class _Match(NamedTuple):
    #: The client's steps that are stored, and the node before them.
    start: int
    end: int
    parent: bytes | None


async def _longest_match(store: StoredHistory, steps: list[Step]) -> _Match | None:
    """Of equals, the latest. The client may have changed the reply that it opens with."""
    for start in dict.fromkeys((0, replies_end(steps, 0))):
        if not (digests := [step.digest for step in steps[start:]]):
            break
        chains = {parent: hashes_after(parent or store.scope, digests) for parent in await store.parents_of(digests[0])}
        present = await store.present([link for chain in chains.values() for link in chain])
        matches = [_Match(start, start + len(present.intersection(chain)), parent) for parent, chain in chains.items()]
        if (best := max(matches, key=lambda match: match.end, default=None)) and is_evidence(steps, start, best.end):
            return best
    return None


async def _before(store: StoredHistory, match: _Match) -> _Place:
    path = await store.path(match.parent)
    while match.start and path and Step(path[-1].digest, ()).is_reply:
        path.pop()
    return _Place(path)


async def _after_the_answer(store: StoredHistory, request: Request, steps: list[Step], last: Asked) -> _Place | None:
    """For a client that sends only what is new."""
    if (asked := await _answered(store, last)) is None:
        return _Place([])
    path, count = await store.path(asked.hash), len(steps)
    answer = _logged(request, asked)
    awaits_results = any(message.content.calls for step in answer for message in step.messages)
    brings_results = steps[0].messages[-1].role == "tool"
    is_repeated = [node.digest for node in path[-count:]] == [step.digest for step in steps]
    # Later in a chat the same words may well be said twice: "go on".
    if is_repeated and (count == len(path) or count > 1 or brings_results or not answer):
        return _Place(path[:-count], known=path[-count:])
    if brings_results:
        return _Place(path, answer) if awaits_results else None
    if awaits_results or not answer:
        # A call that gets no result may not stay, and roles must still alternate.
        said = "".join(message.text for step in answer for message in step.messages)
        answer = _logged(
            request, asked._replace(answer=dumps([{"role": "assistant", "content": said or _NO_REPLY}]).decode())
        )
    return _Place(path, answer)


async def _answered(store: StoredHistory, asked: Asked | None) -> Asked | None:
    give_up = time.monotonic() + _ANSWER_WAIT
    while asked and asked.answer is None and time.monotonic() < give_up:
        await asyncio.sleep(_POLL)
        asked = await store.last_asked()
    return asked


def _logged(request: Request, asked: Asked) -> list[Step]:
    wire, tokenizer = request.conversation.wire, request.conversation.tokenizer
    raws = split_array((asked.answer or "[]").encode())
    return steps_of([Message.of(raw, wire.read(loads(raw)), tokenizer, tokens=0) for raw in raws])


def _nodes(call: Call, store: StoredHistory, path: list[Node], steps: list[Step]) -> list[tuple[Node, bytes | None]]:
    hashes = hashes_after(path[-1].hash if path else store.scope, [step.digest for step in steps])
    user = store.keeper.user_key
    return [
        (
            Node(link, step.digest, call.redact(join_array(step.stored()).decode("utf-8", "replace"))),
            item_key(user, step.messages[-1].text) if user and step.messages[-1].role == "user" else None,
        )
        for link, step in zip(hashes, steps, strict=True)
    ]
