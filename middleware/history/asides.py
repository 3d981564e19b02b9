"""Requests that a client makes for its own ends, beside the conversation."""

import re
from collections.abc import Iterable
from enum import Enum

from middleware.history.conversation import Conversation

# Each is the client's own wording, at the start of a message, so that a person who talks about it is not mistaken.
_OPENS_COMPACTION = re.compile(
    r"[^\n]{0,40}CONTEXT CHECKPOINT COMPACTION"
    r"|You are (?:an? [\w ]{0,30}context summari[sz]ation agent|the component that summarizes)"
    r"|First,[^\n]{0,80}(?:generate|produce)[^\n]{0,20}<state_snapshot>"
)
_ASKS_FOR_SUMMARY = (
    "Your task is to create a detailed summary of the conversation",
    "Your task is to create a detailed summary of this conversation",
    "This is a summarization-only request",
)
_SNAPSHOT = re.compile(r"\b(?:generate|produce|write|create|emit)\b[^\n.]{0,40}<state_snapshot>", re.IGNORECASE)
_SIDE = re.compile(
    r"\s*+(?:You are a title generator|Generate a concise, (?:sentence-case|single-line task) title|\[SUGGESTION MODE:"
    r"|Generate a thread title|You are selecting memories|You are now acting as the managed memory)"
)
_CODEX_COMPACTION = re.compile(r'"request_kind"\s*:\s*"compaction"')
_OPENING = 1000


class Aside(Enum):
    COMPACTION = "the client's own compaction request"
    SIDE = "a side request of the client"


def aside_of(conversation: Conversation, headers: Iterable[tuple[str, str]]) -> Aside | None:
    if (declared := _declared(headers)) or not conversation.messages:
        return declared
    last = conversation.messages[-1]
    if last.role == "assistant" and last.content.essential and b'"compaction_trigger"' in last.raw:
        return Aside.COMPACTION
    system = conversation.messages[0].text if conversation.lead else ""
    asked = last.text if conversation.opens_turn(len(conversation) - 1) else ""
    if asked and (_compacts(asked) or _asks_for_snapshot(asked[-_OPENING:]) or _compacts(system)):
        return Aside.COMPACTION
    return Aside.SIDE if _SIDE.match(system) or _SIDE.match(conversation.question) else None


def _compacts(text: str) -> bool:
    opening = text[:_OPENING]
    return bool(_OPENS_COMPACTION.match(opening)) or (
        "summar" in opening and any(map(opening.__contains__, _ASKS_FOR_SUMMARY))
    )


def _asks_for_snapshot(ending: str) -> bool:
    return "<" in ending and "<state_snapshot>" in ending.lower() and _SNAPSHOT.search(ending) is not None


def _declared(headers: Iterable[tuple[str, str]]) -> Aside | None:
    for name, value in headers:
        if (name := name.lower()) == "x-claude-code-request-class":
            return {"compaction": Aside.COMPACTION, "auxiliary": Aside.SIDE}.get(value.strip())
        if name == "x-codex-turn-metadata" and _CODEX_COMPACTION.search(value):
            return Aside.COMPACTION
    return None
