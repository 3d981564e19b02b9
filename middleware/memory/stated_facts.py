"""The exact facts that a stretch of a conversation holds, by who stated them."""

from typing import Literal, NamedTuple

from middleware.history.conversation import Conversation
from middleware.text.facts import Fact, find_facts

Speaker = Literal["user", "assistant", "tool"]
EVERYONE: tuple[Speaker, ...] = ("user", "assistant", "tool")
# What a user says outranks the hundreds of ids in a tool's output.
_SPEAKER_WEIGHT = {"user": 4, "assistant": 0, "tool": -3}
_PER_MESSAGE = {"user": 40, "assistant": 8, "tool": 4}
_POOL = 120


class Stated(NamedTuple):
    weight: int
    message: int
    order: int
    speaker: str
    fact: Fact


def stated_facts(
    conversation: Conversation, start: int, end: int, speakers: tuple[Speaker, ...] = EVERYONE
) -> list[Stated]:
    found = []
    for index in range(start, end):
        if (speaker := conversation.speaker(index)) not in speakers:
            continue
        message = conversation.messages[index]
        if (key := ("facts", speaker)) not in message.derived:
            facts = list(enumerate(find_facts(message.text, rules=speaker == "user")))
            message.derived[key] = sorted(facts, key=lambda item: -item[1].weight)[: _PER_MESSAGE[speaker]]
        for order, fact in message.derived[key]:
            found.append(Stated(fact.weight + _SPEAKER_WEIGHT[speaker], index, order, speaker, fact))
    return found


def strongest(facts: list[Stated]) -> list[Stated]:
    """Best first, newer before older, each value once."""
    unique: dict[str, Stated] = {}
    for stated in sorted(facts, reverse=True):
        unique.setdefault(stated.fact.value, stated)
    return list(unique.values())[:_POOL]
