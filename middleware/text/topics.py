"""Tells a new subject from a follow-up. A wrong switch costs more than a missed one, so doubt means follow-up.

New words prove nothing: "Who pays for postage?" shares none with the refund that it is about. They only let a search
go without the earlier turns. A switch, of which the model is told, needs a sign of its own: the user announces it,
greets again, or brings a subject that cannot be a part of the last one.
"""

import re
from collections.abc import Sequence
from typing import Literal

from middleware.text.intent import asking_sentences, edges, is_small_talk, refers_back
from middleware.text.language import language
from middleware.text.sentences import sentences
from middleware.text.terms import STOP_CHARACTERS, terms

Relation = Literal["follow_up", "unclear", "stands_alone", "switch"]

_ANNOUNCED = re.compile(
    r"\b(?:(?:change|changing|switch|switching) (?:of |the )?(?:topics?|subjects?)(?! (?:line|of|to [\"“]))"
    r"|on (?:another|a different|an unrelated) (?:note|topic)|(?:unrelated|different|separate|new) "
    r"(?:question|topic|issue|matter)(?=\s*(?:[.,:;!?—–-]|$|about|for you|now))|unrelated[,:]|off[ -]topic[,:]"
    r"|cambi(?:o|ando) de tema|mudando de assunto|chang(?:eons|ement) de sujet|anderes thema|themenwechsel"
    r"|друг(?:ая тема|ой вопрос)|сменим тему|теперь о другом)"
    r"|换一?个(?:话题|问题|事)|另一个问题|另外?一件事|[说聊问][点个]别的|题外话|別件|話は変わ",
    re.IGNORECASE,
)
_GREETING = re.compile(
    r"\W*(?:(?:hi|hello|hey|hola|olá|bonjour|hallo|здравствуйте|привет|добрый день)\b"
    r"|[你您]好(?![像好])|哈喽|嗨|こんにちは)",
    re.IGNORECASE,
)
_LEANS_ON_CONTEXT = re.compile(
    r"^\W*(?:and|but|so|or|then|also|what about|how about|what if|why|yes|yeah|yep|no|nope|ok|okay|oh|sure|wow"
    r"|really|me too|same|actually|i mean|i meant)\b"
    r"|\b(?:it|its|that|this|these|those|they|them|their|he|him|his|she|her|one|ones|too|instead|else|either)\b"
    r"|^\W*(?:那|还有|然后|所以|但|不过|而且|对|是的|是啊|是吗|没错|嗯|哦|噢|好的|好啊|好吧|行|当然|确实|不是|也|原来|真)"
    r"|[它他她该此]|这(?!周|几天|两天)|那[里儿边个家部些么]|呢\W*$|还|也",
    re.IGNORECASE,
)
# Each is more or less than, or other than, something already said.
_RELATIVE = re.compile(
    r"\b(?:more|less|other|another|again|still|same|(?:an?|any|something) \w+er(?= \w\w\w\w))\b", re.I
)
_ABOUT_THE_BUSINESS = re.compile(
    r"\b(?:when|what time|where) (?:do|are) you(?: \w+){0,3}\W*$|\bwhat(?:['’]s| is| are) your (?:\w+ )?hours\b"
    r"|(?:你们|贵司|贵店).{0,4}(?:几点|在哪|营业|地址)",
    re.IGNORECASE,
)
_OPEN_QUESTION = re.compile(r"(?:wh(?:at|o|en|ere|ich)|how|tell me about|explain)\b", re.IGNORECASE)
_NAME = re.compile(r"(?<=[a-z] )(?!\w+day\b)[A-Z][a-z]{2,}\b")
_SPEAKERS = re.compile(r"\b(?:i|my|we|our|you|your)\b", re.IGNORECASE)
_NEW_JOB = re.compile(
    r"\b(?:write|draft|compose|recommend|suggest|plan|(?:tell|give|find) me|looking for)(?: me)? (?:an?|some) "
    r"(?!.*\bthe\b)",
    re.IGNORECASE,
)
# Chinese drops a subject that is understood, so only a sentence that brings its own can be a new topic.
_OWN_SUBJECT = re.compile(
    r"(?:我(?:想|要|需要|打算|准备)|(?:帮|给|替)我)(?:找|推荐|预?[订定]|写|买)[一个家部本首篇台辆张套](?!.?[。，！]|.?$)|推荐一|《[^》]{1,80}+》|天气(?:怎|如何)"
    r"|(?:知道|听说过|听过|了解|看过|去过|认识)(?![了吗么啊呀，。？])[^。？！]{3,80}[吗么没不](?:\W|$)"
)
_MAY_HAVE_SUBJECT = re.compile(r"你们|贵司|贵店|我(?:想|要|需要|打算|准备)|(?:帮|给|替)我(?:找|推荐|订|查|写)")
_ATTRIBUTE_QUESTION = re.compile("什么|啥|哪|谁|几|多少|多[久长大远]|怎么样")
#: A figure, a date, an id or a product's name.
_PARTICULAR = re.compile(r"\d+(?:[.,:-]\d+)*|[A-Z][a-z]+[A-Z][a-z]+")
_ASKS = re.compile("[?？]")
_REPLY_END = 200
_CASE_TERMS, _CASE_PARTICULARS, _CASE_OVERLAP = 6, 2, 0.15
_OVERLAP = 0.25
_CONTEXT_MESSAGES = 4
#: With fewer terms, a question has no room for both what it asks and what about.
_WHOLE_QUESTION = 3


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
    if _GREETING.match(text) and len(earlier) > 2 and shared < 2 * _OVERLAP and not refers_back(text):
        return "switch"
    if shared >= _OVERLAP or refers_back(text):
        return "follow_up"
    if shared < _CASE_OVERLAP and _states_a_case(text, earlier[-1]):
        return "switch"
    if language(text) == "zh":
        return _chinese(text)
    if _LEANS_ON_CONTEXT.search(text):
        return "follow_up"
    asking = asking_sentences(text)
    if shared or not any(map(_subject_terms, asking)):
        return "unclear"
    if any(map(_brings_a_subject, asking)) and not _RELATIVE.search(text):
        return "switch"
    return "stands_alone" if len(own) >= _WHOLE_QUESTION else "unclear"


def _states_a_case(text: str, reply: str) -> bool:
    """In any language: a long sentence of new words with particulars of its own, which nobody asked for."""
    if _ASKS.search(reply[-_REPLY_END:]) or len(set(_PARTICULAR.findall(text))) < _CASE_PARTICULARS:
        return False
    for sentence in sentences(text):
        if _LEANS_ON_CONTEXT.search(sentence) or _RELATIVE.search(sentence):
            return False
        if len(_subject_terms(sentence)) >= _CASE_TERMS and _PARTICULAR.search(sentence):
            return True
    return False


def _brings_a_subject(asking: str) -> bool:
    """It asks about the business itself, about something named that is neither speaker's, or for a new piece."""
    size = len(_subject_terms(asking))
    if _ABOUT_THE_BUSINESS.search(asking) or (size > _WHOLE_QUESTION and _NEW_JOB.search(asking)):
        return True
    return size > 1 and bool(_OPEN_QUESTION.match(asking) and _NAME.search(asking)) and not _SPEAKERS.search(asking)


def _chinese(text: str) -> Relation:
    # "X 这部电影" names its subject, though it holds a demonstrative.
    opening = re.split("[，。？！,?!]", re.sub(r"(?<=\w\w)这[部个位]\w\w", "", text), maxsplit=1)[0]
    if _LEANS_ON_CONTEXT.search(opening):
        return "follow_up"
    if (subject := _OWN_SUBJECT.search(text) or _ABOUT_THE_BUSINESS.search(text)) is None:
        return "stands_alone" if _MAY_HAVE_SUBJECT.search(opening) else "follow_up"
    asks_attribute = subject.group().startswith(("知道", "了解")) and _ATTRIBUTE_QUESTION.search(text)
    return "follow_up" if asks_attribute or re.search("[它他她]", subject.group()) else "switch"


def _subject_terms(text: str) -> set[str]:
    """Single characters, and pairs that hold a function word, say nothing about a subject."""
    return {term for term in terms(text) if len(term) > 1 and STOP_CHARACTERS.isdisjoint(term)}
