"""Stores prompts so that storage grows linearly with a conversation, and reads them back whole.

A request points at two linked lists of messages. `history` is what the client sent after its system messages.
`frame` is the rest: large fields such as tools, the system messages, and the messages that the gateway changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import literal, select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.background import compute
from gateway.call import Call
from gateway.store.database import Database, Statement
from gateway.store.schema import details, links, messages
from middleware.cache import ByteCache
from middleware.codec import Json, fingerprint
from middleware.rewrite.prompt import Prompt

_LARGE_FIELD = 256
_KEYS_PER_QUERY = 5000


class Outline(msgspec.Struct, omit_defaults=True):
    """How to rebuild the forwarded prompt from the original messages, and why it differs."""

    wire: str
    lead: int
    start: int
    cause: str = ""
    #: Each request field as JSON text, or None for one that is stored in the frame.
    fields: dict[str, str | None] = {}
    added_fields: Json = {}
    #: Indexes by reason.
    carried: dict[str, list[int]] = {}
    edited: dict[str, list[int]] = {}
    merged: dict[str, list[int]] = {}
    #: By layer, the dropped messages that it quotes.
    quoted: dict[str, tuple[int, ...]] = {}
    decisions: Json = {}


def outline_of(prompt: Prompt, decisions: Json) -> Outline:
    envelope = prompt.request.envelope
    outline = Outline(envelope.wire.name, prompt.request.conversation.lead, prompt.start, prompt.cause)
    outline.added_fields, outline.decisions = prompt.set_fields, decisions
    for name, raw in envelope.fields.items():
        outline.fields[name] = None if len(raw) > _LARGE_FIELD else raw.decode("utf-8", "replace")
    for index, reason in prompt.carried.items():
        outline.carried.setdefault(reason, []).append(index)
    for index, edit in prompt.edits.items():
        (outline.edited if edit.message else outline.merged).setdefault(edit.reason, []).append(index)
    outline.quoted = {block.layer: block.sources for block in prompt.blocks if block.sources}
    return outline


class Stored(NamedTuple):
    raw: bytes
    tokens: int
    id: bytes = b""


@dataclass(slots=True)
class Chain:
    """A list to store. `hashes[i + 1]` is the link for `items[i]`; those before `stored` should exist already."""

    call: Call
    items: Sequence[Any]
    hashes: Sequence[bytes]
    first: int
    stored: int

    @property
    def head(self) -> bytes | None:
        return self.hashes[-1] if len(self.items) > self.first else None

    @property
    def size(self) -> int:
        return 16 * len(self.items) + sum([len(item.raw) + 300 for item in self.items[self.stored :]])


class Transcripts:
    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database = database
        self._queued: ByteCache[bytes, bool] = ByteCache(max_bytes)

    def chains(self, call: Call, prompt: Prompt) -> tuple[Chain, Chain]:
        """The history and the frame."""
        conversation = prompt.request.conversation
        large = [raw for raw in prompt.request.envelope.fields.values() if len(raw) > _LARGE_FIELD]
        frame: list[Any] = [Stored(raw, 0, fingerprint(raw)) for raw in large]
        frame += conversation.messages[: conversation.lead]
        frame += [edit.message for _, edit in sorted(prompt.edits.items()) if edit.message]
        hashes = [conversation.links[0]]
        for item in frame:
            hashes.append(fingerprint(hashes[-1], item.id))
        # This turn's own changes come last, and the next request shares the links before them.
        framed = self._chain(call, frame, hashes, 0, noted=4)
        return self._chain(call, conversation.messages, conversation.links, conversation.lead, noted=1), framed

    def _chain(self, call: Call, items: Sequence[Any], hashes: Sequence[bytes], first: int, noted: int) -> Chain:
        stored = len(items)
        while stored > first and not self._queued.get(hashes[stored]):
            stored -= 1
        for link in hashes[max(stored + 1, len(hashes) - noted) :]:
            self._queued.put(link, True)
        return Chain(call, items, hashes, first, stored)

    async def inserts(self, connection: AsyncConnection, chains: list[Chain]) -> list[Statement]:
        """What was queued may since have been dropped or deleted, so each list's footing is checked."""
        assumed: set[bytes] = set()
        promised: set[bytes] = set()
        for chain in chains:
            if chain.stored > chain.first and chain.hashes[chain.stored] not in promised:
                assumed.add(chain.hashes[chain.stored])
            promised.update(chain.hashes[chain.stored + 1 :])
        footings = list(assumed)
        present: set[bytes] = set()
        for start in range(0, len(footings), _KEYS_PER_QUERY):
            among = links.c.hash.in_(footings[start : start + _KEYS_PER_QUERY])
            present.update(await connection.scalars(select(links.c.hash).where(among)))
        heavy = any(chain.call.heavy for chain in chains)
        message_rows, link_rows = await compute(heavy, _new_rows, chains, present)
        return self._database.inserts(messages, message_rows) + self._database.inserts(links, link_rows)


def _new_rows(chains: list[Chain], present: set[bytes]) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]:
    message_rows, link_rows = {}, {}
    for chain in chains:
        hashes, root = chain.hashes, chain.hashes[0]
        for index in range(chain.stored if hashes[chain.stored] in present else chain.first, len(chain.items)):
            if (link := hashes[index + 1]) in present:
                continue
            item = chain.items[index]
            key = fingerprint(root, item.id)
            present.add(link)
            link_rows[link] = (link, hashes[index] if index > chain.first else None, key)
            if key not in message_rows:
                message_rows[key] = (key, item.tokens, chain.call.redact(item.raw.decode("utf-8", "replace")))
    # One order of keys in every process, so that PostgreSQL writers cannot deadlock.
    return [message_rows[key] for key in sorted(message_rows)], [link_rows[key] for key in sorted(link_rows)]


@dataclass(frozen=True)
class Transcript:
    outline: Outline
    fields: dict[str, bytes]
    original: list[Stored]
    changed: dict[int, Stored]


def transcript_of(prompt: Prompt, decisions: Json) -> Transcript:
    """The same form for a prompt that is not in the log."""
    request = prompt.request
    original = [Stored(message.raw, message.tokens) for message in request.conversation.messages]
    changed = {i: Stored(edit.message.raw, edit.message.tokens) for i, edit in prompt.edits.items() if edit.message}
    return Transcript(outline_of(prompt, decisions), request.envelope.fields, original, changed)


async def read_transcript(database: Database, request_id: str) -> tuple[Transcript, str | None] | None:
    """The prompts and the answer, unless the log keeps only metadata for this request."""
    if not (found := await database.rows(select(details).where(details.c.request_id == request_id))):
        return None
    row = found[0]
    outline = msgspec.json.decode(row.plan, type=Outline)
    frame = iter(await _read_chain(database, row.frame))
    fields = {name: next(frame).raw if text is None else text.encode() for name, text in outline.fields.items()}
    original = [next(frame) for _ in range(outline.lead)] + await _read_chain(database, row.history)
    edited = sorted(index for indexes in outline.edited.values() for index in indexes)
    return Transcript(outline, fields, original, dict(zip(edited, frame, strict=True))), row.answer


async def _read_chain(database: Database, head: bytes | None) -> list[Stored]:
    if head is None:
        return []
    start = select(links.c.parent, links.c.message, literal(0).label("depth")).where(links.c.hash == head)
    walk = start.cte(recursive=True)
    step = select(links.c.parent, links.c.message, walk.c.depth + 1).where(links.c.hash == walk.c.parent)
    walk = walk.union_all(step)
    query = select(messages.c.body, messages.c.tokens).join(walk, walk.c.message == messages.c.hash)
    return [Stored(body.encode(), tokens) for body, tokens in await database.rows(query.order_by(walk.c.depth.desc()))]
