"""A transcript as people read it: both requests, and each message's fate with its reason."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Literal

from gateway.store.transcripts import Stored, Transcript
from middleware.codec import Json, dumps, join_object, loads, printable
from middleware.layers.decisions import Recorded, Summarised
from middleware.memory.record import Holding
from middleware.text.quoting import line
from middleware.text.sentences import sentences
from middleware.wire import WIRES

FateName = Literal[
    "kept",
    "changed",
    "merged",
    "quoted",
    "partly quoted",
    "recorded",
    "partly recorded",
    "labelled",
    "summarised",
    "thinned",
    "dropped",
]
_IN_THE_RECORD: dict[Holding | None, tuple[FateName, str]] = {
    Holding.WHOLE: ("recorded", "in the record word for word"),
    Holding.PART: ("partly recorded", "in the record in part"),
}
_MAX_SENTENCES = 2000
# A sentence with fewer characters is found in any prompt.
_TELLING = 8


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
    #: Of a message that was left out in part, the sentences that the model saw.
    shown: tuple[str, ...] = ()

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
    changed = (_read(outline.wire, stored)[1] for stored in transcript.changed.values())
    added = _bare(" ".join(changed)) if quoted or holdings else ""
    result = []
    for index, stored in enumerate(transcript.original):
        role, text = _read(outline.wire, stored)
        sent: Stored | None = None
        fate: FateName
        part: tuple[str, ...] = ()
        if index in merged:
            fate, reason = "merged", merged[index]
        elif index < outline.lead or index >= outline.start or index in carried:
            sent = transcript.changed.get(index, stored)
            why = "system message" if index < outline.lead else carried.get(index, "in the recent turns")
            fate, reason = ("changed", f"{why}; {edited[index]}") if index in edited else ("kept", why)
        else:
            held, whole = holdings.get(index), True
            if held is Holding.PART or (index in quoted and held is not Holding.WHOLE):
                whole, part = _shown(text, added)
            fate, reasons = _dropped(held, quoted.get(index), whole, index in summarised)
            reason = "; ".join([outline.cause, *reasons])
        seen = text if sent is stored else _read(outline.wire, sent)[1] if sent else None
        result.append(Fate(index, role, fate, reason, text, stored.tokens, seen, sent.tokens if sent else 0, part))
    return result


def _shown(text: str, added: str) -> tuple[bool, tuple[str, ...]]:
    """Whether all of `text` is in what the gateway added and, if not, the sentences that are."""
    pieces = [piece.strip() for piece in sentences(text)[:_MAX_SENTENCES]]
    found = [piece for piece in pieces if _bare(line(piece)) in added]
    if len(found) == len(pieces) < _MAX_SENTENCES:
        return True, ()
    return False, tuple(dict.fromkeys(piece for piece in found if len(piece.encode()) >= _TELLING))


def _bare(text: str) -> str:
    return "".join(text.split())


def _dropped(
    held: Holding | None, quoted_by: list[str] | None, whole: bool, summarised: bool
) -> tuple[FateName, list[str]]:
    """The fate is the most that is left of the message, and the reasons name all that is."""
    traces = [_IN_THE_RECORD[held]] if held in _IN_THE_RECORD else []
    if quoted_by:
        quoting: FateName = "quoted" if whole else "partly quoted"
        place = 0 if whole and held is Holding.PART else len(traces)
        traces.insert(place, (quoting, f"{quoting} by {' and '.join(quoted_by)}"))
    if summarised and not (traces and whole):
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
