"""A transcript as people read it: both requests, and each message's fate with its reason."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

from gateway.store.transcripts import Stored, Transcript
from middleware.codec import Json, dumps, join_object, loads, printable
from middleware.layers.decisions import Summarised
from middleware.wire import WIRES

FateName = Literal["kept", "changed", "merged", "quoted", "summarised", "dropped"]


@dataclass(frozen=True)
class Fate:
    index: int
    role: str
    fate: FateName
    reason: str
    text: str
    tokens: int
    #: What the model saw in this message's place, if it was forwarded.
    forwarded_text: str | None
    forwarded_tokens: int

    def brief(self) -> Json:
        return {
            "index": self.index,
            "role": self.role,
            "fate": self.fate,
            "reason": self.reason,
            "tokens": self.tokens,
        }


def fates(transcript: Transcript) -> list[Fate]:
    outline = transcript.outline
    carried, edited, merged = map(_by_index, (outline.carried, outline.edited, outline.merged))
    summary = Summarised.read(outline.decisions)
    summarised = summary.covers if summary and Summarised.entry in outline.decisions.get("layers", ()) else 0
    quoted: dict[int, list[str]] = {}
    for layer, indexes in outline.quoted.items():
        for index in indexes:
            quoted.setdefault(index, []).append(layer)
    result = []
    for index, stored in enumerate(transcript.original):
        role, text = _read(outline.wire, stored)
        sent: Stored | None = None
        fate: FateName
        if index in merged:
            fate, reason = "merged", merged[index]
        elif index < outline.lead or index >= outline.start or index in carried:
            sent = transcript.changed.get(index, stored)
            why = "system message" if index < outline.lead else carried.get(index, "in the recent turns")
            fate, reason = ("changed", f"{why}; {edited[index]}") if index in edited else ("kept", why)
        elif index in quoted:
            fate, reason = "quoted", f"{outline.cause}; quoted by {' and '.join(quoted[index])}"
        elif index < summarised:
            fate, reason = "summarised", f"{outline.cause}; covered by the summary"
        else:
            fate, reason = "dropped", outline.cause
        seen = text if sent is stored else _read(outline.wire, sent)[1] if sent else None
        result.append(Fate(index, role, fate, reason, text, stored.tokens, seen, sent.tokens if sent else 0))
    return result


def original_body(transcript: Transcript) -> bytes:
    return _body(transcript, transcript.original, {})


def forwarded_body(transcript: Transcript) -> bytes:
    outline = transcript.outline
    kept = {
        *range(outline.lead),
        *_by_index(outline.carried),
        *range(outline.start, len(transcript.original)),
    }
    indexes = sorted(kept - _by_index(outline.merged).keys())
    sent = [transcript.changed.get(index) or transcript.original[index] for index in indexes]
    carried = range(outline.lead, bisect_left(indexes, outline.start))
    return _body(transcript, sent, outline.added_fields, carried)


def explanation(transcript: Transcript) -> Json:
    """The `request` and `decisions` of a dry run, a preview and `logs --json`."""
    decisions = {"messages": [fate.brief() for fate in fates(transcript)], **transcript.outline.decisions}
    return {"request": loads(forwarded_body(transcript)), "decisions": decisions}


def _body(transcript: Transcript, items: list[Stored], added: Json, carried: range = range(0)) -> bytes:
    history = WIRES[transcript.outline.wire].history_fields([item.raw for item in items], carried)
    return join_object({**transcript.fields, **history, **{name: dumps(value) for name, value in added.items()}})


def _read(wire: str, stored: Stored) -> tuple[str, str]:
    content = WIRES[wire].read(loads(stored.raw))
    return content.role, printable(content.transcript() or content.hidden)


def _by_index(groups: dict[str, list[int]]) -> dict[int, str]:
    return {index: reason for reason, indexes in groups.items() for index in indexes}
