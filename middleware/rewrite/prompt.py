"""A rewritten prompt, held as its differences from the conversation that came."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from middleware.codec import dumps, join_object
from middleware.history.request import Request
from middleware.layers.base import Block
from middleware.wire.message import Message


class Edit(NamedTuple):
    #: None when the message was merged into the next one.
    message: Message | None
    reason: str


@dataclass(slots=True)
class Prompt:
    request: Request
    #: Messages from the leading system messages up to here are dropped, unless carried.
    start: int
    tokens: int
    cause: str = ""
    carried: dict[int, str] = field(default_factory=dict)
    edits: dict[int, Edit] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    #: Request fields that the gateway sets.
    fields: dict[str, Any] = field(default_factory=dict)
    #: The message that holds this turn's additions, which the next turn will not repeat.
    volatile: int | None = None
    #: The message that holds the record, and its content part where the record ends.
    record_end: tuple[int, int] | None = None
    #: Equal for two requests of one conversation exactly when the prefix did not move between them.
    shape: str = ""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def untouched(cls, request: Request) -> "Prompt":
        return cls(request, request.conversation.lead, request.tokens)

    @property
    def rewritten(self) -> bool:
        return bool(self.edits) or self.start - self.request.conversation.lead > len(self.carried)

    @property
    def set_fields(self) -> dict[str, Any]:
        replaced = self.request.envelope.replaced
        return {**replaced, **self.fields} if replaced else self.fields

    def indexes(self) -> list[int]:
        conversation = self.request.conversation
        kept = [*range(conversation.lead), *self.carried, *range(self.start, len(conversation))]
        if any(edit.message is None for edit in self.edits.values()):
            return [index for index in kept if index not in self.edits or self.edits[index].message]
        return kept

    def message(self, index: int) -> Message:
        edit = self.edits.get(index)
        return (edit and edit.message) or self.request.conversation.messages[index]

    def messages(self) -> list[Message]:
        original, edits = self.request.conversation.messages, self.edits
        return [self.message(index) if index in edits else original[index] for index in self.indexes()]

    @property
    def count(self) -> int:
        conversation = self.request.conversation
        merged = sum(edit.message is None for edit in self.edits.values())
        return conversation.lead + len(self.carried) + len(conversation) - self.start - merged

    @property
    def stable_tokens(self) -> int:
        """Tokens that the next turn's request will open with, if it brings no cut."""
        if self.volatile is None:
            return self.tokens
        later = range(self.volatile, len(self.request.conversation))
        kept = (index for index in later if index >= self.start or index in self.carried)
        return self.tokens - sum(self.message(index).tokens for index in kept)

    def edit(self, index: int, message: Message | None, reason: str) -> None:
        self.tokens += (message.tokens if message else 0) - self.message(index).tokens
        earlier = self.edits.get(index)
        self.edits[index] = Edit(message, f"{earlier.reason}; {reason}" if earlier else reason)

    def body(self) -> bytes:
        envelope = self.request.envelope
        if not (self.rewritten or self.fields):
            return envelope.passed_on()
        lead = self.request.conversation.lead
        carried = range(lead, self.count - (len(self.request.conversation) - self.start))
        history = envelope.wire.history_fields([message.raw for message in self.messages()], carried)
        added = {name: dumps(value) for name, value in self.set_fields.items()}
        return join_object({**envelope.fields, **history, **added})
