"""A transcript as people read it: both requests, and each message's fate with its reason."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

from gateway.store.transcripts import Stored, Transcript
from middleware.codec import Json, dumps, join_object, loads, printable
from middleware.layers.decisions import Recorded, Summarised
from middleware.memory.record import Holding
from middleware.wire import WIRES

FateName = Literal["kept", "changed", "merged", "quoted", "recorded", "labelled", "summarised", "thinned", "dropped"]
_IN_THE_RECORD = {Holding.WHOLE: "in the record word for word", Holding.PART: "in the record in part"}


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
    shown = outline.decisions.get("layers", ())
    summarised = range(summary.since, summary.covers) if summary and Summarised.entry in shown else range(0)
    holdings = record.holdings() if (record := Recorded.read(outline.decisions)) else {}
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
        else:
            fate, reasons = _dropped(holdings.get(index), quoted.get(index), index in summarised)
            reason = "; ".join([outline.cause, *reasons])
        seen = text if sent is stored else _read(outline.wire, sent)[1] if sent else None
        result.append(Fate(index, role, fate, reason, text, stored.tokens, seen, sent.tokens if sent else 0))
    return result


def _dropped(held: Holding | None, quoted_by: list[str] | None, summarised: bool) -> tuple[FateName, list[str]]:
    """The fate is the most that is left of the message, and the reasons name all that is."""
    traces: list[tuple[FateName, str]] = []
    if held in _IN_THE_RECORD:
        traces.append(("recorded", _IN_THE_RECORD[held]))
    if quoted_by:
        traces.append(("quoted", f"quoted by {' and '.join(quoted_by)}"))
    elif summarised and not traces:
        traces.append(("summarised", "covered by the summary"))
    if held is Holding.LABEL:
        traces.append(("labelled", "a label in the record"))
    elif held is Holding.THINNED:
        traces.append(("thinned", "thinned from the record"))
    return (traces[0][0] if traces else "dropped"), [reason for _, reason in traces]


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
