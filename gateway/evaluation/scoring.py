"""Scores a prompt or an answer against a case's labels. Every score is a share from 0 to 1."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import takewhile
from statistics import fmean

from gateway.evaluation.measures import Dialogue, prompt_text, share_present
from gateway.evaluation.suite import Probe
from middleware.layers.decisions import Cited
from middleware.rewrite.result import Rewrite
from middleware.text.facts import find_facts
from middleware.text.language import HAN
from middleware.text.terms import terms

_Z_95 = 1.96
_IGNORED = re.compile(rf"(?<=\d),(?=\d{{3}})|(?<=[{HAN}]) | (?=[{HAN}])|[*`]")
_CODE_NAME = re.compile(r"(?<![\w\\])[A-Za-z0-9]\w*(?:[_/][\w-]+)+(?:\.[a-z]{1,4}\b)?", re.ASCII)


def folded(text: str) -> str:
    """Without the differences that no reader would count: case, width, spacing, emphasis, digit grouping."""
    return _IGNORED.sub("", " ".join(unicodedata.normalize("NFKC", text).casefold().split()))


def mentions(text: str, spellings: Iterable[str]) -> bool:
    """`text` is folded. "15" is not found in "150" or "1.15", nor "art" in "start"."""
    for wanted in filter(None, map(folded, spellings)):
        before = r"(?<!\d)(?<!\d\.)" if wanted[0].isdigit() else ("(?<![a-z])" if wanted[0].isascii() else "")
        after = r"(?!\.?\d)" if wanted[-1].isdigit() else ("(?![a-z])" if wanted[-1].isascii() else "")
        if wanted in text and re.search(before + re.escape(wanted) + after, text):
            return True
    return False


def information_kept(question: Probe, rewrite: Rewrite) -> float | None:
    """The evidence and documents in the prompt. With neither, the points, unless the set is scored by quotes."""
    prompt, docs = rewrite.prompt, question.docs
    evidence = question.evidence if question.quotes is None else question.quotes
    if evidence or docs:
        found = share_present(evidence, prompt) * len(evidence) + len(retrieved(rewrite).intersection(docs))
        return found / (len(evidence) + len(set(docs)))
    wanted = question.points or ([question.answers] if question.answers else [])
    if not wanted or question.quotes is not None:
        return None
    text = folded(prompt_text(prompt))
    return fmean(mentions(text, point) for point in wanted)


def retrieved(rewrite: Rewrite) -> set[str]:
    """The documents with a passage in the prompt."""
    cited = rewrite.decided.find(Cited)
    return {item.source for item in cited.sources if item.source is not None} if cited else set()


def answer_score(question: Probe, answer: str) -> float | None:
    """The share of the points that it mentions, or else of the closest reference answer's words."""
    text = folded(answer)
    if mentions(text, question.avoid) or (question.rubric and not text):
        return 0.0
    if question.points:
        return fmean(mentions(text, point) for point in question.points)
    if not question.answers:
        return float(bool(text)) if question.avoid else None
    if mentions(text, question.answers):
        return 1.0
    said = set(terms(text))
    references = (set(terms(folded(reference))) for reference in question.answers)
    return max((len(words & said) / len(words) for words in references if words), default=0.0)


def needs_judge(question: Probe, answer: str) -> bool:
    """An answer that is empty, or says what it must avoid, scores 0 whatever a judge would say."""
    return bool(question.rubric and answer.strip()) and not mentions(folded(answer), question.avoid)


def reused_values(dialogue: Dialogue) -> dict[int, list[str]]:
    """By request, the ids, paths and figures that its recorded reply took from earlier messages.

    An agent's run has no labels, but what the agent went on to use is what its prompt had to hold.
    """
    contents, reused = dialogue.contents, {}
    standing = "\n".join(content.text for content in contents if content.role == "system")
    history, read = "", 0
    for end in dialogue.request_ends():
        history += "\n".join(content.transcript() for content in contents[read:end]) + "\n"
        read = end
        replies = takewhile(lambda content: content.role == "assistant", contents[end:])
        reply = "\n".join(text for item in replies for text in (item.text, *(call.arguments for call in item.calls)))
        values = {*(fact.value for fact in find_facts(reply, rules=False)), *_CODE_NAME.findall(reply)}
        reused[end] = sorted(value for value in values if value in history and value not in standing)
    return reused


def mean(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def interval(scores: Sequence[float | None]) -> tuple[float, float] | None:
    """Wilson's 95% interval of the mean. For scores between 0 and 1 it errs on the wide side."""
    if (share := mean(scores)) is None:
        return None
    count = sum(score is not None for score in scores)
    weight = _Z_95**2 / count
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)
