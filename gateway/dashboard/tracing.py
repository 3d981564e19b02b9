"""From a complaint's words to the messages that hold them, whether the model saw them, and what would keep them."""

from typing import NamedTuple

from gateway.background import compute
from gateway.dashboard import actions
from gateway.engine.services import Services
from gateway.reports.explain import Fate, fates
from gateway.reports.matching import Term, has_terms, terms_of
from gateway.store.transcripts import transcript_of
from middleware.codec import Json
from middleware.errors import RequestError
from middleware.text.sentences import sentences

_LISTED = 8
_EXCERPT = 400


class Trace(NamedTuple):
    fate: Fate
    excerpt: str
    seen: bool


class Remedy(NamedTuple):
    mode: str
    budget: int | None
    tokens: int
    keeps: bool


async def trace(services: Services, row: Json, sent: list[Fate], words: str) -> Json:
    found = await compute(True, _traces, sent, terms_of(words))
    lacking = [each.excerpt for each in found[:_LISTED] if not each.seen]
    remedies = await _remedies(services, row, lacking) if lacking else []
    return {"traces": found[:_LISTED], "more": max(len(found) - _LISTED, 0), "remedies": remedies}


def _traces(sent: list[Fate], terms: list[Term]) -> list[Trace]:
    """What the model lacked comes first."""
    prompt, found = _prompt(sent), []
    for fate in sent:
        if has_terms(fate.text, terms):
            excerpt = max(sentences(fate.text), key=lambda piece: sum(has_terms(piece, [term]) for term in terms))
            found.append(Trace(fate, excerpt.strip()[:_EXCERPT], _holds(prompt, excerpt)))
    return sorted(found, key=lambda each: each.seen)


async def _remedies(services: Services, row: Json, lacking: list[str]) -> list[Remedy]:
    budget, mode = row["budget"], row["mode"]
    keeper = "agent" if mode == "agent" else "layered"
    is_tight = budget and budget < row["tokens_before"]
    choices = [(keeper, budget), *([(mode, 2 * budget), (keeper, 2 * budget)] if is_tight else [])]
    choices.append(("full", (row["tokens_before"] // 1000 + 2) * 1000 if is_tight else budget))
    remedies = []
    for name, tokens in dict.fromkeys(choice for choice in choices if choice != (mode, budget)):
        try:
            rewrite, _ = await actions.preview(services, row, name, str(tokens or ""), "")
        except RequestError:
            continue  # the settings no longer have the mode
        prompt = _prompt(await compute(True, fates, transcript_of(rewrite.prompt, rewrite.decisions)))
        keeps = all(_holds(prompt, excerpt) for excerpt in lacking)
        remedies.append(Remedy(name, tokens if is_tight else None, rewrite.prompt.tokens, keeps))
    return remedies


def _prompt(sent: list[Fate]) -> str:
    return "".join("".join(fate.forwarded_text or "" for fate in sent).split())


def _holds(prompt: str, excerpt: str) -> bool:
    return "".join(excerpt.split()) in prompt
