"""Random summaries beside the messages that they were made from."""

import random
import re

from gateway.background import compute
from gateway.dashboard import actions
from gateway.dashboard.hints import FACTS_WANTED
from gateway.engine.services import Services
from gateway.reports import conversations, queries
from gateway.store.transcripts import read_transcript
from middleware.codec import Json
from middleware.history.conversation import Conversation
from middleware.memory.stated_facts import stated_facts, strongest

_SAMPLED, _SHOWN = 200, 3
_MOST_MESSAGES = 300


async def spot_check(services: Services, request_id: str) -> Json:
    """The summaries made for one request, or else a few from a random sample."""
    if request_id:
        shown = sample = await conversations.summaries_of(services.database, request_id)
    else:
        sample = await conversations.random_summaries(services.database, _SAMPLED)
        shown = random.sample(sample, min(_SHOWN, len(sample)))
    facts = sum(summary["facts"] for summary in sample)
    return {
        "sampled": len(sample),
        "kept_share": sum(summary["facts_kept"] for summary in sample) / facts if facts else None,
        "weak": sum(summary["facts_kept"] < FACTS_WANTED * summary["facts"] for summary in sample),
        "wanted": FACTS_WANTED,
        "summaries": [summary | await _source(services, summary) for summary in shown],
    }


async def _source(services: Services, summary: Json) -> Json:
    row = await queries.find_request(services.database, summary["request_id"])
    if not (row and (stored := await read_transcript(services.database, row["request_id"]))):
        return {"row": row, "pieces": [(summary["text"], None)]}
    _, request, _ = await actions.read_again(services, row, stored[0])
    return {"row": row, **await compute(True, _compared, request.conversation, summary)}


def _compared(conversation: Conversation, summary: Json) -> Json:
    start, end = summary["start"], min(summary["end"], len(conversation))
    facts = (stated.fact for stated in strongest(stated_facts(conversation, start, end)))
    kept = {fact.value: fact.value in summary["text"] for fact in facts if fact.is_literal}
    messages = conversation.messages[start:end]
    return {
        "pieces": _marked(summary["text"], kept),
        "missing": [value for value, is_kept in kept.items() if not is_kept],
        "source": [
            (message.role, _marked(message.content.transcript(), kept)) for message in messages[:_MOST_MESSAGES]
        ],
        "unshown": max(len(messages) - _MOST_MESSAGES, 0),
        "builds_on_earlier": start > conversation.lead,
    }


def _marked(text: str, kept: dict[str, bool]) -> list[tuple[str, bool | None]]:
    """The text in pieces, each with whether it is a fact that the summary kept or lost."""
    if not kept:
        return [(text, None)]
    pattern = "|".join(map(re.escape, sorted(kept, key=len, reverse=True)))
    return [(piece, kept.get(piece)) for piece in re.split(f"({pattern})", text) if piece]
