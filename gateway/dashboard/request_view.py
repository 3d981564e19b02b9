"""One request: what the model saw, and why."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby, zip_longest
from typing import NamedTuple

from gateway.background import compute
from gateway.dashboard import actions
from gateway.dashboard.hints import request_hints
from gateway.explain import Fate, fates
from gateway.services import Services
from gateway.store import conversations, queries
from gateway.store.report import read_figures
from gateway.store.transcripts import read_transcript, transcript_of
from middleware.codec import Json
from middleware.errors import BadRequest

_SHOWN_FIRST, _SHOWN_LAST = 1, 2
#: Decisions that have a place of their own on the page. Any other is listed as it is.
_PLACED = ("layers", "signals", "passages")
Pair = tuple[Fate | None, Fate | None]


class Run(NamedTuple):
    """Neighbouring messages with one fate. The middle of a long run is folded away."""

    first: list[Pair]
    folded: list[Pair]
    last: list[Pair]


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
        "modes": [mode.name for mode in services.config.modes],
        "tokens": row["tokens_after"],
        "budget": row["budget"],
        "reason": row["reason"],
        "parts_of": actions.parts_of,
    }
    left = shown
    if query.get("mode") and transcript:
        try:
            choice = (query.get(name, "") for name in ("mode", "budget", "collection"))
            rewrite, call = await actions.preview(services, row, *choice)
        except BadRequest as error:
            view["preview_problem"] = str(error)
        else:
            decisions = rewrite.decisions
            left = shown = await compute(True, fates, transcript_of(rewrite.prompt, decisions))
            view |= {"tokens": rewrite.prompt.tokens, "budget": rewrite.budget, "reason": rewrite.reason}
            view |= {"preview": rewrite.mode, "preview_warnings": call.warnings}
    elif query.get("compare") and row["previous_request_id"]:
        if earlier := await read_transcript(database, row["previous_request_id"]):
            left, view["compared"] = await compute(True, fates, earlier[0]), True
    return view | {
        "decisions": decisions,
        "other_decisions": {name: value for name, value in decisions.items() if name not in _PLACED and value},
        "passages": _passages(decisions.get("passages", {})),
        "fate_counts": Counter(fate.fate for fate in shown),
        "runs": _runs(list(zip_longest(left, shown))) if shown else [],
    }


def _runs(pairs: list[Pair]) -> list[Run]:
    runs = []
    for fate, group in groupby(pairs, lambda pair: [side and (side.fate, side.role == "system") for side in pair]):
        run = list(group)
        is_changed = any(side and side[0] == "changed" for side in fate)
        # The gateway's additions are never folded, but a long row of stubs is.
        has_additions = is_changed and any(side and "carries" in side.reason for pair in run for side in pair)
        if has_additions or len(run) <= _SHOWN_FIRST + _SHOWN_LAST + 1:
            runs.append(Run(run, [], []))
        else:
            runs.append(Run(run[:_SHOWN_FIRST], run[_SHOWN_FIRST:-_SHOWN_LAST], run[-_SHOWN_LAST:]))
    return runs


def _passages(decision: Json) -> Json:
    return decision
