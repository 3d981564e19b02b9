"""Reads a user's memory for a request, and remembers the request's messages."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gateway.background import Tasks, compute, describe
from gateway.call import Call
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.erasures import Erased
from gateway.store.users import Origin, Saying, Standing, User, changing, note_turn, read_items, read_standing
from gateway.upstream.tokenizers import load_tokenizer
from middleware.cache import DEFAULT_SIZES, ByteCache, CacheSizes
from middleware.codec import fingerprint
from middleware.history.conversation import Conversation
from middleware.layers.needs import KnownUser, Reach
from middleware.memory.user_items import Item, item_key, item_text, own_keys

if TYPE_CHECKING:
    from middleware.memory.user_memory import Read, Remembered

_TURNS_SEARCHED = 4
_WRITE_WAIT = 0.75
_HEAVY_ITEMS = 100
# Two conversations may well open with the same greeting, but not with this many tokens of the user's.
_TELLS_A_CONVERSATION = 12
_BYTES_A_TOKEN, _BYTES_AN_ITEM = 45, 700


@dataclass(slots=True)
class _Held:
    """One user's items, as far as this process has read them."""

    edition: str = ""
    last_number: int = 0
    items: list[Item] = field(default_factory=list)
    keys: set[bytes] = field(default_factory=set)
    size: int = 0
    #: It lacks the latest items, which no other conversation has needed yet, and may be of an older edition.
    memory: Remembered | None = None
    #: The latest write, which its own request may not have waited for.
    saving: asyncio.Task[None] | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Visit(NamedTuple):
    """One request's reading of the memory, and what it has to add."""

    user: User
    known: KnownUser
    turn_key: bytes
    stored: Reach | None
    sayings: list[Saying]


class Users:
    def __init__(self, database: Database, tasks: Tasks, sizes: CacheSizes = DEFAULT_SIZES) -> None:
        self._database = database
        self._tasks = tasks
        self._held: ByteCache[bytes, _Held] = ByteCache(sizes.users)
        # Reading a large memory anew on every turn would be worse than going over the limit for it.
        self._most_counted = sizes.users * 3 // 4

    def forget(self) -> None:
        self._held.clear()

    async def visit(self, call: Call, conversation: Conversation, user_id: str) -> Visit:
        """A large memory may take longer to read than one request can wait. The next finds it ready."""
        return await asyncio.shield(self._tasks.spawn(self._visit(call, conversation, User(call.tenant, user_id))))

    async def remember(self, call: Call, visit: Visit, cut: int) -> None:
        try:
            saving = self._tasks.spawn(self._save(call, visit, visit.known.reach.at(cut)))
            if held := self._held.get(visit.user.key):
                held.saving = saving
            await asyncio.wait_for(asyncio.shield(saving), _WRITE_WAIT)
        except Erased:
            return
        except TimeoutError:
            call.warn("the user's memory is not saved yet: the database is busy")
        except STORE_ERRORS as error:
            call.warn(f"the user's memory could not be saved: {describe(error)}")

    async def _save(self, call: Call, visit: Visit, reach: Reach) -> None:
        if visit.sayings:
            async with changing(self._database, visit.user, call) as changes:
                origin = Origin(call.session_id, call.request_id)
                await changes.remember(visit.sayings, origin, call.config.settings.users.max_items)
        # Last, since a known turn means that the messages up to it are remembered.
        if reach != visit.stored:
            await note_turn(self._database, visit.user.key, visit.turn_key, reach)

    async def _visit(self, call: Call, conversation: Conversation, user: User) -> Visit:
        key, session = user.key, (call.session_id or "").encode()
        ends = [turn + 1 for turn in conversation.turns[: -_TURNS_SEARCHED - 1 : -1]] or [len(conversation)]
        turn_keys = [fingerprint(key, conversation.chain[end], session) for end in ends]
        own = await compute(call.heavy, own_keys, conversation, key)
        if (held := self._held.get(key)) is None:
            self._held.put(key, held := _Held())
        if held.saving and not held.saving.done():
            await asyncio.wait([held.saving], timeout=_WRITE_WAIT)
        async with held.lock:
            standing = await read_standing(self._database, key, turn_keys)
            await self._catch_up(held, key, standing)
            reaches = [standing.turns.get(turn_key) for turn_key in turn_keys]
            latest = next((item.number for item in reversed(held.items) if item.by_app or item.key not in own), 0)
            reach = _reach(conversation, reaches, latest)
            memory = await _indexed(held, key, reach.searched)
            sayings = await compute(call.heavy, _sayings, call, conversation, key, reaches, held.keys)
        return Visit(user, KnownUser(memory, reach, own), turn_keys[0], reaches[0], sayings)

    async def _catch_up(self, held: _Held, key: bytes, standing: Standing) -> None:
        same = standing.edition == held.edition
        if same and standing.last_number == held.last_number:
            return
        new = await read_items(self._database, key, held.last_number if same else 0, standing.last_number)
        if not same:
            held.edition, held.items, held.keys, held.size = standing.edition, [], set(), 0
        held.last_number = standing.last_number
        held.items += new
        held.keys.update([item.key for item in new])
        held.size += sum([_BYTES_AN_ITEM + _BYTES_A_TOKEN * item.tokens for item in new])
        self._held.put(key, held, min(held.size, self._most_counted))


async def _indexed(held: _Held, key: bytes, number: int) -> Remembered:
    from middleware.memory.user_memory import Remembered

    older, edition = held.memory, (key, held.edition)
    memory = older if older and older.edition == edition else Remembered(edition)
    if new := [item for item in held.items[len(memory.reads) :] if item.number <= number]:
        spare = older.reads if older and older is not memory else []
        heavy = len(new) > _HEAVY_ITEMS or sum([item.tokens for item in new]) > 50 * _HEAVY_ITEMS
        memory = await compute(heavy, _extended, memory, new, spare)
    held.memory = memory
    return memory.up_to(number)


def _extended(memory: Remembered, items: list[Item], spare: list[Read]) -> Remembered:
    from middleware.memory.user_memory import Read

    tokenizer, done = load_tokenizer(), {read.item: read for read in spare}
    return memory.extended([done.get(item) or Read.of(item, tokenizer) for item in items])


def _reach(conversation: Conversation, reaches: list[Reach | None], latest: int) -> Reach:
    """`reaches` are those stored for the last turns, newest first."""
    current, earlier = reaches[0], next(filter(None, reaches[1:]), None)
    if current and conversation.previous > conversation.current_turn:
        return current  # a tool loop is under way
    # An opening turn that is known may still open another conversation, on another day.
    base = earlier or (current if conversation.request_at(conversation.current_turn) > conversation.cuts[0] else None)
    return base._replace(searched=max(latest, base.opening)) if base else Reach(latest, latest, 0, latest)


def _sayings(
    call: Call, conversation: Conversation, user: bytes, reaches: list[Reach | None], held: set[bytes]
) -> list[Saying]:
    """The messages that may be new. The last two always may, since a client can go back to one that it had edited."""
    turns, limit = conversation.turns, call.config.settings.users.max_items
    unseen = next((back for back, reach in enumerate(reaches) if reach), limit)
    sayings = []
    for turn in turns[-max(unseen, 2) :]:
        message, is_last = conversation.messages[turn], turn == conversation.previous
        key, is_fresh = item_key(user, message.text), is_last and reaches[0] is None
        if (text := item_text(call.redact(message.text))) and (is_fresh or key not in held):
            opens = turn == turns[0]
            tokens = max(round((message.tokens - 4) * len(text) / len(message.text)), 1)
            tokens = conversation.tokenizer.count(text) if message.content.media or message.content.hidden else tokens
            before = sum([conversation.messages[earlier].tokens - 4 for earlier in turns[-9:-1]]) if is_last else 0
            edits = is_last and not opens and (call.session_id is not None or before >= _TELLS_A_CONVERSATION)
            sayings.append(Saying(key, text, tokens, b"" if opens else conversation.chain[turn], is_fresh, edits))
    return sayings
