"""The exact facts that a stretch of a conversation holds, by who stated them."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from middleware.history.conversation import Conversation
from middleware.memory.record_pieces import unread_parts
from middleware.text.facts import Fact, find_facts
from middleware.text.standing import corrects, states_a_value

Speaker = Literal["user", "assistant", "tool"]
EVERYONE: tuple[Speaker, ...] = ("user", "assistant", "tool")
# A rule that a user states outranks any id in a reply, and a reply outranks the hundreds of ids in a tool's output.
_SPEAKER_WEIGHT = {"user": 7, "assistant": 0, "tool": -3}
_PER_MESSAGE = {"user": 40, "assistant": 8, "tool": 4}
_POOL = 120
_CORRECTION_WEIGHT, _STATEMENT_WEIGHT = 16, 3
_LONGEST_STATEMENT = 40
# Each newer fact in the same words, such as one more ticket number, makes an older one worth this much less.
_REPEAT_PENALTY = 2
_VARIABLE = re.compile(r"\d+")


class Stated(NamedTuple):
    weight: int
    message: int
    order: int
    speaker: str
    fact: Fact
    #: The speaker's own name, and the fact's kind and words less their numbers.
    name: str
    wording: str


def stated_facts(
    conversation: Conversation, start: int, end: int, speakers: tuple[Speaker, ...] = EVERYONE
) -> list[Stated]:
    found = []
    for index in range(start, end):
        if (speaker := conversation.speaker(index)) not in speakers:
            continue
        message = conversation.messages[index]
        facts = find_facts(message.said, rules=speaker == "user", most=_PER_MESSAGE[speaker])
        facts += _statements(conversation, index, facts) if speaker == "user" else []
        name = conversation.name(index)
        for order, fact in sorted(enumerate(facts), key=lambda item: -item[1].weight)[: _PER_MESSAGE[speaker]]:
            wording = f"{fact.kind} {_VARIABLE.sub('', fact.quote)}"
            found.append(Stated(fact.weight + _SPEAKER_WEIGHT[speaker], index, order, speaker, fact, name, wording))
    return found


def _statements(conversation: Conversation, index: int, known: list[Fact]) -> list[Fact]:
    """What replaces a fact need not look like one, so corrections and the user's other values are quoted too."""
    found = []
    message = conversation.messages[index]
    for part in unread_parts(conversation.tokenizer, message.text.strip(), message.tokens):
        if part.standing is None or part.tokens > _LONGEST_STATEMENT or not states_a_value(part.text):
            continue
        quote = " ".join(part.text.split())
        if not any(fact.quote in quote for fact in known):
            weight = _CORRECTION_WEIGHT if corrects(quote) else _STATEMENT_WEIGHT
            found.append(Fact("statement", quote, quote, weight))
    return found


def strongest(
    facts: list[Stated], by_name: bool = False, penalty: Callable[[Stated], int] | None = None
) -> list[Stated]:
    """Best first, newer before older. Each value comes once, or with `by_name` once for each named speaker."""
    unique: dict[tuple[str, str], Stated] = {}
    for stated in sorted(facts, reverse=True):
        unique.setdefault((stated.fact.value, stated.name if by_name else ""), stated)
    seen: dict[str, int] = {}
    ranked = []
    for place, stated in enumerate(unique.values()):
        repeats = seen[stated.wording] = seen.get(stated.wording, -1) + 1
        ranked.append((_REPEAT_PENALTY * repeats + (penalty(stated) if penalty else 0) - stated.weight, place, stated))
    return [stated for _, _, stated in sorted(ranked)[:_POOL]]
