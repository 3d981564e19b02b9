"""One request: what the model saw, and why."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby, zip_longest
from typing import NamedTuple

from sqlalchemy import select

from gateway.background import compute
from gateway.dashboard import actions
from gateway.dashboard.hints import request_hints
from gateway.dashboard.tracing import trace
from gateway.engine.services import Services
from gateway.reports import conversations, queries
from gateway.reports.explain import Fate, fates
from gateway.reports.report import read_figures
from gateway.store.database import Database
from gateway.store.knowledge_schema import passages
from gateway.store.outcome import has_failed
from gateway.store.transcripts import read_transcript, transcript_of
from middleware.codec import Json, printable
from middleware.errors import RequestError
from middleware.layers.decisions import Recorded

_SHOWN_FIRST, _SHOWN_LAST = 2, 2
#: Decisions that have a place of their own on the page. Any other is listed as it is.
_PLACED = ("layers", "signals", "passages")
_IN_TABLE = ("scores", "below_the_floor", "fates", "sources")
Pair = tuple[Fate | None, Fate | None]


class Stretch(NamedTuple):
    """Neighbouring messages that were all forwarded, or all left out. The middle of a long run is folded away."""

    first: list[Pair]
    folded: list[Pair]
    last: list[Pair]

    @property
    def folded_fates(self) -> Counter[str]:
        return Counter(side.fate for left, right in self.folded if (side := right or left))


async def request_view(services: Services, request_id: str, query: Mapping[str, str]) -> Json:
    database, row = services.database, await actions.logged_request(services, request_id)
    stored = await read_transcript(database, row["request_id"])
    transcript, answer = stored or (None, None)
    shown = await compute(True, fates, transcript) if transcript else []
    decisions = transcript.outline.decisions if transcript else {}
    view: Json = {
        "row": row,
        "answer": answer,
        "hints": list(request_hints(row, decisions, shown)),
        "figures": await read_figures(database, row["request_id"]),
        "calls": await queries.calls_of(database, row["request_id"]),
        "following": await conversations.following_request(database, row),
        "neighbours": await conversations.neighbours(database, row),
        "failed": has_failed(row),
        "modes": [mode.name for mode in services.config.modes],
        "tokens": row["tokens_after"],
        "budget": row["budget"],
        "reason": row["reason"],
        "parts_of": actions.parts_of,
    }
    if (words := printable(query.get("find", "")).strip()[:500]) and shown:
        view["traced"] = await trace(services, row, shown, words)
    left = shown
    if query.get("mode") and transcript:
        try:
            choice = (query.get(name, "") for name in ("mode", "budget", "collection"))
            rewrite, call = await actions.preview(services, row, *choice)
        except RequestError as error:
            view["preview_problem"] = str(error)
        else:
            decisions = rewrite.decisions
            left = shown = await compute(True, fates, transcript_of(rewrite.prompt, decisions))
            view |= {"tokens": rewrite.prompt.tokens, "budget": rewrite.budget, "reason": rewrite.reason}
            view |= {"preview": rewrite.mode, "preview_warnings": call.warnings}
    elif query.get("compare") and row["previous_request_id"]:
        if earlier := await read_transcript(database, row["previous_request_id"]):
            left, view["compared"] = await compute(True, fates, earlier[0]), True
    search = {name: value for name, value in decisions.get("passages", {}).items() if name not in _IN_TABLE}
    others = {name: value for name, value in decisions.items() if name not in _PLACED} | {"search": search}
    if record := Recorded.read(decisions):
        others[record.entry] = record.account()
    return view | {
        "decisions": decisions,
        "other_decisions": {name: value for name, value in others.items() if value},
        "passages": await _passages(database, decisions.get("passages", {})),
        "fate_counts": Counter(fate.fate for fate in shown),
        "runs": _runs(list(zip_longest(left, shown))) if shown else [],
    }


def _runs(pairs: list[Pair]) -> list[Stretch]:
    runs = []
    for kinds, group in groupby(pairs, lambda pair: [side and _kind(side) for side in pair]):
        run = list(group)
        if "essential" in kinds or len(run) <= 2 * (_SHOWN_FIRST + _SHOWN_LAST):
            runs.append(Stretch(run, [], []))
        else:
            runs.append(Stretch(run[:_SHOWN_FIRST], run[_SHOWN_FIRST:-_SHOWN_LAST], run[-_SHOWN_LAST:]))
    return runs


def _kind(fate: Fate) -> str:
    if fate.forwarded_text is None:
        return "left out"
    return "essential" if fate.role == "system" or fate.forwarded_tokens > fate.tokens else "forwarded"


async def _passages(database: Database, decision: Json) -> list[Json]:
    """Every candidate of the search, best first. The log names the source only of those that were included."""
    rejected, fates = decision.get("below_the_floor", {}), decision.get("fates", {})
    if not (scores := decision.get("scores", {}) | rejected):
        return []
    keys = {name: name.rpartition(":")[2] for name in scores}
    ids = select(passages.c.id).where(passages.c.key.in_(keys.values())).correlate(None)  # reads only an index
    query = select(passages.c.key, passages.c.source, passages.c.title).where(passages.c.id.in_(ids))
    stored = {row["key"]: row for row in await queries.as_dicts(database, query)}
    logged = {source["id"]: source for source in decision.get("sources", ())}
    fates = dict.fromkeys(scores, "not used") | fates | dict.fromkeys(rejected, "scored below the floor")
    return [
        {**logged.get(name, {}), **stored.get(keys[name], {}), "id": name, "score": score, "fate": fates[name]}
        for name, score in scores.items()
    ]
