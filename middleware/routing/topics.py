"""Where a conversation changes its subject."""

from bisect import bisect_left

from msgspec.structs import replace

from middleware.history.conversation import Conversation
from middleware.layers.needs import Gathered
from middleware.text.topics import relation


def with_topic(conversation: Conversation, gathered: Gathered, clears: bool) -> Gathered:
    """A switch matters only to retrieval, to a task, and where it `clears` the history."""
    task, turn = gathered.task, conversation.current_turn
    # The extractor has read this turn, and it is part of the task.
    in_task = task is not None and task.status == "active" and task.end > turn
    if conversation.turns and (gathered.collections or task) and not in_task and opens_new_topic(conversation, turn):
        gathered = replace(gathered, new_topic=True)
    return replace(gathered, cleared=last_topic_switch(conversation)) if clears else gathered


def opens_new_topic(conversation: Conversation, turn: int) -> bool:
    earlier = conversation.messages[max(turn - 6, conversation.lead) : turn]
    spoken = [message.text for message in earlier if message.role in ("user", "assistant")]
    return relation(conversation.messages[turn].text, spoken) == "switch"


def last_topic_switch(conversation: Conversation) -> int:
    """The position of the latest turn that opened a new subject, or 0."""

    def advance(known: int, start: int) -> int:
        legal = conversation.cuts[bisect_left(conversation.cuts, start) :]
        new_turns = filter(conversation.opens_turn, reversed(legal))
        return next((turn for turn in new_turns if opens_new_topic(conversation, turn)), known)

    return conversation.fold("topic", 0, advance)
