"""Where a conversation changes its subject."""

from bisect import bisect_left

from msgspec.structs import replace

from middleware.history.conversation import Conversation
from middleware.layers.needs import Gathered
from middleware.text.topics import Relation, relation


def with_topic(conversation: Conversation, gathered: Gathered, clears: bool) -> Gathered:
    """A switch matters only to retrieval, to a task, and where it `clears` the history."""
    task, turn = gathered.task, conversation.current_turn
    # An extractor that has read this turn knows whether it is part of the task, or beside it.
    status = task.status if task is not None and task.end > turn else None
    if conversation.turns and (gathered.collections or task) and status != "active":
        found = _relation_at(conversation, turn)
        # It knows nothing of passages, though, and the note disowns those too.
        aside = status == "paused" and not gathered.collections and found != "follow_up"
        gathered = replace(gathered, new_topic=found == "switch" or aside)
    return replace(gathered, cleared=last_topic_switch(conversation)) if clears else gathered


def opens_new_topic(conversation: Conversation, turn: int) -> bool:
    return _relation_at(conversation, turn) == "switch"


def _relation_at(conversation: Conversation, turn: int) -> Relation:
    earlier = conversation.messages[max(turn - 6, conversation.lead) : turn]
    spoken = [message.text for message in earlier if message.role in ("user", "assistant")]
    return relation(conversation.messages[turn].text, spoken)


def last_topic_switch(conversation: Conversation) -> int:
    """The position of the latest turn that opened a new subject, or 0."""

    def advance(known: int, start: int) -> int:
        legal = conversation.cuts[bisect_left(conversation.cuts, start) :]
        new_turns = filter(conversation.opens_turn, reversed(legal))
        return next((turn for turn in new_turns if opens_new_topic(conversation, turn)), known)

    return conversation.fold("topic", 0, advance)
