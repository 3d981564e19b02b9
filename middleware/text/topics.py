"""Tells a new subject from a follow-up. A wrong switch costs more than a missed one, so doubt means follow-up."""

import re
from collections.abc import Sequence
from typing import Literal

from middleware.text.intent import asking_part, edges, is_small_talk, refers_back
from middleware.text.language import language
from middleware.text.terms import STOP_CHARACTERS, terms

Relation = Literal["follow_up", "switch", "unclear"]

_ANNOUNCED = re.compile(
    r"\b(?:(?:change|changing|switch|switching) (?:of |the )?(?:topics?|subjects?)|on (?:another|a different) "
    r"(?:note|topic)|(?:unrelated|different|separate|new) (?:question|topic|issue|matter)|unrelated,)"
    r"|换个话题|换一个话题|换个问题|另一个问题|另外一件事|说点别的|聊点别的|问个别的|题外话",
    re.IGNORECASE,
)
_GREETING = re.compile(r"\W*(?:(?:hi|hello|hey)\b|[你您]好|哈喽|嗨)", re.IGNORECASE)
_LEANS_ON_CONTEXT = re.compile(
    r"^\W*(?:and|but|so|or|then|also|what about|how about|what if|why|yes|yeah|yep|no|nope|ok|okay|oh|sure|wow"
    r"|really|me too|same|actually|i mean|i meant)\b"
    r"|\b(?:it|its|that|this|these|those|they|them|their|he|him|his|she|her|one|ones|too|instead|else|either)\b"
    r"|^\W*(?:那|还有|然后|所以|但|不过|而且|对|是的|是啊|是吗|没错|嗯|哦|噢|好的|好啊|好吧|行|当然|确实|不是|也|原来|真)"
    r"|[它他她该此]|这(?!周|几天|两天)|那[里儿边个家部些么]|呢\W*$|还|也",
    re.IGNORECASE,
)
# Chinese drops a subject that is understood, so only a sentence that brings its own can be a new topic.
_OWN_SUBJECT = re.compile(
    r"你们|贵司|贵店|我(?:想|要|需要|打算|准备)|(?:帮|给|替)我(?:找|推荐|订|查|写)|推荐一|《[^》]+》"
    r"|(?:知道|听说过|听过|了解|看过|去过|认识)(?![吗么啊呀，。？]).{2,}[吗么没不]|^\W*(?:今天|明天|怎么|如何)"
)
_ATTRIBUTE_QUESTION = re.compile("什么|啥|哪|谁|几|多少|多[久长大远]|怎么样")
_OVERLAP = 0.25
_CONTEXT_MESSAGES = 4


def relation(text: str, earlier: Sequence[str]) -> Relation:
    """How the user's `text` stands to the `earlier` messages, oldest first."""
    text = edges(text)
    if not earlier or is_small_talk(text):
        return "unclear"
    if _ANNOUNCED.search(text):
        return "switch"
    own = _subject_terms(text)
    context = {term for message in earlier[-_CONTEXT_MESSAGES:] for term in _subject_terms(edges(message))}
    shared = len(own & context) / len(own) if own else 1.0
    if _GREETING.match(text) and len(earlier) > 2 and shared < 2 * _OVERLAP:
        return "switch"
    if shared >= _OVERLAP or refers_back(text):
        return "follow_up"
    if language(text) == "zh":
        return _chinese(text)
    if _LEANS_ON_CONTEXT.search(text):
        return "follow_up"
    asking = asking_part(text)
    names_a_subject = re.search(r"\bthe\b", asking, re.IGNORECASE) is None or len(own) > 2
    return "switch" if _subject_terms(asking) and not shared and names_a_subject else "unclear"


def _chinese(text: str) -> Relation:
    # "X 这部电影" names its subject, though it holds a demonstrative.
    opening = re.split("[，。？！,?!]", re.sub(r"(?<=\w\w)这[部个位]\w\w", "", text), maxsplit=1)[0]
    subject = _OWN_SUBJECT.search(text)
    if subject is None or _LEANS_ON_CONTEXT.search(opening):
        return "follow_up"
    asks_attribute = subject.group().startswith(("知道", "了解")) and _ATTRIBUTE_QUESTION.search(text)
    return "follow_up" if asks_attribute or re.search("[它他她]", subject.group()) else "switch"


def _subject_terms(text: str) -> set[str]:
    """Single characters, and pairs that hold a function word, say nothing about a subject."""
    return {term for term in terms(text) if len(term) > 1 and STOP_CHARACTERS.isdisjoint(term)}
