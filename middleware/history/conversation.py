"""A history with its hashes, running totals and legal cuts. Extending one costs only the new messages."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeVar

from middleware.codec import fingerprint
from middleware.history.shelf import Shelf
from middleware.text.language import Language, language
from middleware.text.reminders import is_harness_notice, is_reminder
from middleware.text.text_protocol import is_tool_output
from middleware.text.tokens import Tokenizer
from middleware.wire import Wire
from middleware.wire.message import Message

T = TypeVar("T")
_MAX_NOTES = 16
_LONGEST_REQUEST = 4


@dataclass(slots=True, eq=False)
class Conversation:
    """Never changed once built. Position p lies before message p; lists "by position" have n + 1 entries."""

    wire: Wire
    tokenizer: Tokenizer
    #: By position: hash of the meaning of all that precedes, system text left out. Addresses derived state.
    chain: list[bytes]
    #: By position: hash of the exact bytes that precede, from `lead` on. Addresses the log's copy.
    links: list[bytes]
    #: By position: tokens that precede.
    totals: list[int]
    messages: list[Message] = field(default_factory=list)
    #: The number of leading system messages.
    lead: int = 0
    #: Positions of the user messages that open a turn.
    turns: list[int] = field(default_factory=list)
    #: Positions where a cut is legal: at a turn, after a finished tool exchange, or between two plain replies.
    cuts: list[int] = field(default_factory=list)
    #: Indexes of tool results, native or sent as user messages.
    results: list[int] = field(default_factory=list)
    #: Indexes after `lead` of messages that no mode may drop.
    essential: list[int] = field(default_factory=list)
    client_marked: bool = False
    #: Work that a longer conversation resumes from. Losing it changes no result.
    notes: dict[Hashable, Any] = field(default_factory=dict)
    #: Like `notes`, for large values. Every turn of the conversation has the same one.
    shelf: Shelf = field(default_factory=Shelf)
    size: int = 0
    #: The index of the last message that is no system message.
    previous: int = -1
    _open_calls: int = 0
    #: The replies since the last other message hold an item, such as reasoning, that the later ones depend on.
    _replies_bound: bool = False
    _rested: int = 0

    @classmethod
    def empty(cls, wire: Wire, tokenizer: Tokenizer, tenant: str) -> "Conversation":
        root = fingerprint(tenant.encode())
        return cls(wire, tokenizer, [root], [root], [0])

    def extended(self, messages: Iterable[Message]) -> "Conversation":
        longer = Conversation(
            *(self.wire, self.tokenizer, self.chain.copy(), self.links.copy(), self.totals.copy()),
            *(self.messages.copy(), self.lead, self.turns.copy(), self.cuts.copy(), self.results.copy()),
            *(self.essential.copy(), self.client_marked, self.notes.copy(), self.shelf, self.size),
            *(self.previous, self._open_calls, self._replies_bound, self._rested),
        )
        for message in messages:
            longer._append(message)
        return longer

    def with_lead(self, system: list[Message]) -> "Conversation":
        """With as many other system messages in front."""
        other, old = self.extended(()), self.messages[: self.lead]
        totals = [0, *accumulate([message.tokens for message in system])]
        shift = totals[-1] - self.totals[self.lead]
        other.totals = totals + [total + shift for total in self.totals[self.lead + 1 :]]
        other.messages[: self.lead] = system
        if shift or self.essential:
            other.notes = {}  # the cuts depend on the lead's size, and on whether a later system message repeats it
        other.size += sum([message.size for message in system]) - sum([message.size for message in old])
        other.client_marked = any(message.content.marked for message in other.messages)
        return other

    def rest(self, end: int) -> None:
        """Saves memory on the messages before position `end`, and changes no result."""
        if end > self._rested:
            start, self._rested = max(self._rested, self.lead), end
            self.size -= sum([message.rest() for message in self.messages[start:end]])

    def __len__(self) -> int:
        return len(self.messages)

    def tokens(self, start: int, end: int) -> int:
        return self.totals[end] - self.totals[start]

    @property
    def current_turn(self) -> int:
        """The position of the latest user message that a person wrote."""
        return self.turns[-1] if self.turns else self.lead

    @property
    def has_replies(self) -> bool:
        return len(self.turns) > 1 or bool(self.results)

    @property
    def question(self) -> str:
        return self.request(self.turns[-1]) if self.turns else ""

    def request_at(self, turn: int) -> int:
        """Where the run of user messages that ends with the one at `turn` begins. An app may add a note of its own."""
        found = bisect_right(self.turns, turn) - 1
        if found < 0 or self.turns[found] != turn:
            return turn
        while found and all(m.role == "system" for m in self.messages[self.turns[found - 1] + 1 : self.turns[found]]):
            found -= 1
        return self.turns[found]

    def request(self, turn: int) -> str:
        """What the user asked with the message at `turn` and the few unanswered ones before it."""
        run = self.messages[max(self.request_at(turn), turn - _LONGEST_REQUEST) : turn + 1]
        return "\n".join([message.text for message in run if message.role == "user"])

    def turn_number(self, index: int) -> int:
        """Of the turn that holds message `index`, from 1."""
        return bisect_right(self.turns, index)

    def turn_of(self, index: int) -> int:
        """The position where the turn holding message `index` opens."""
        found = bisect_right(self.turns, index)
        return self.turns[found - 1] if found else self.lead

    def unit_of(self, index: int) -> range:
        """The messages that stay or go together with message `index`."""
        if self.messages[index].role == "system":
            return range(index, index + 1)
        found = bisect_right(self.cuts, index)
        start = self.cuts[found - 1] if found else self.lead
        end = self.cuts[found] if found < len(self.cuts) else len(self)
        if self.opens_turn(start) and not self._calls_open_at(start):
            return range(start, start + 1) if index == start else range(start + 1, end)
        return range(start, end)

    def opens_turn(self, index: int) -> bool:
        found = bisect_right(self.turns, index)
        return found > 0 and self.turns[found - 1] == index

    def is_result(self, index: int) -> bool:
        found = bisect_right(self.results, index)
        return found > 0 and self.results[found - 1] == index

    def speaker(self, index: int) -> str:
        return "tool" if self.is_result(index) else self.messages[index].role

    def name(self, index: int) -> str:
        """The speaker's own name on one line, if the client gave one."""
        message = self.messages[index]
        return "" if message.role == "tool" else " ".join(message.content.name[:64].split())

    def language(self, end: int) -> Language:
        """The language of the last few user messages before position `end`."""
        found = bisect_right(self.turns, end - 1)
        recent = self.turns[max(found - 6, 0) : found]
        return language(" ".join(self.messages[index].text[:300] for index in recent))

    def chains(self) -> list[list[bytes]]:
        """Where to look for stored state: `chain`, and its first form if that differs."""

        def advance(known: list[bytes] | None, start: int) -> list[bytes] | None:
            if known is None and all(message.first_digest == message.digest for message in self.messages[start:]):
                return None
            chain = (known or self.chain)[: start + 1]
            for message in self.messages[start:]:
                chain.append(chain[-1] if message.role == "system" else fingerprint(chain[-1], message.first_digest))
            return chain

        first = self.fold("first chain", None, advance)
        return [self.chain] if first is None else [self.chain, first]

    def remember(self, key: Hashable, value: Any) -> None:
        if len(self.notes) > _MAX_NOTES:
            self.notes = {}
        self.notes[key] = value

    def fold(self, key: Hashable, initial: T, advance: Callable[[T, int], T]) -> T:
        """Carry a value along the conversation: `advance(value, start)` takes in messages from `start` on.

        It must return a new value, and the same one however the conversation was cut into requests.
        """
        start, value = self.notes.get(key, (0, initial))
        if start < len(self):
            value = advance(value, start)
            self.remember(key, (len(self), value))
        result: T = value
        return result

    def _calls_open_at(self, index: int) -> bool:
        return index + 1 < len(self) and self.messages[index + 1].role == "tool"

    def _append(self, message: Message) -> None:
        index, role = len(self.messages), message.role
        leading = role == "system" and index == self.lead
        self.messages.append(message)
        self.totals.append(self.totals[-1] + message.tokens)
        self.links.append(self.links[-1] if leading else fingerprint(self.links[-1], message.id))
        self.chain.append(self.chain[-1] if role == "system" else fingerprint(self.chain[-1], message.digest))
        self.size += message.size
        self.client_marked = self.client_marked or message.content.marked
        if leading:
            self.lead += 1
        elif role == "system" or message.content.essential:
            self.essential.append(index)
        if role != "system" and not self._is_reminder(message):
            self._place(index, message)
            self.previous = index

    def _is_reminder(self, message: Message) -> bool:
        """A client's own note in the midst of a tool loop opens no turn: it stays or goes with the step before it."""
        after_result = bool(self.results) and self.results[-1] == self.previous
        bare = bool(message.content.reminders) and not (message.text or message.content.media)
        return after_result and message.role == "user" and (bare or is_reminder(message.text))

    def _place(self, index: int, message: Message) -> None:
        """The one place that knows where a history may be cut."""
        after_result = bool(self.results) and self.results[-1] == self.previous
        after_reply = bool(self.turns) and self.messages[self.previous].role == "assistant"
        plain = bool(message.text) and not message.content.calls
        self._replies_bound = message.role == "assistant" and (self._replies_bound or not plain)
        if message.role == "assistant":
            follows = after_result or (after_reply and not self._replies_bound)
            if follows and not (self._open_calls or message.content.continues):
                self.cuts.append(index)
            self._open_calls += len(message.content.calls)
        elif message.role == "tool":
            self._open_calls = max(self._open_calls - (len(message.content.results) or 1), 0)
            self.results.append(index)
        elif self._answers_text_command(message):
            self.results.append(index)
        elif self._open_calls:
            self._open_calls = 0  # a result may still follow, so this is no place to cut
            self.turns.append(index)
        else:
            self.turns.append(index)
            self.cuts.append(index)

    def _answers_text_command(self, message: Message) -> bool:
        if not self.turns or self.messages[self.previous].role != "assistant":
            return False
        last = self.results[-1] if self.results else -1
        under_way = last >= 0 and last == self.previous - 1 and self.messages[last].role == "user"
        if under_way and is_harness_notice(message.text):
            return True
        previous = self.messages[last].text if under_way else None
        steps = len(self.results) - bisect_right(self.results, self.turns[-1]) if under_way else 0
        return is_tool_output(self.messages[self.previous].text, message.text, previous, steps)
