"""Finds what must be copied exactly: identifiers, contacts, amounts, times, addresses, stated rules."""

import re
from typing import NamedTuple

from middleware.text.language import HAN, language
from middleware.text.sentences import sentences


class Fact(NamedTuple):
    kind: str
    value: str
    #: The value with enough of its sentence to make sense.
    quote: str
    weight: int


_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_NUMBER = r"\d[\d,]{0,20}(?:\.\d+)?"
_HAN_NUMBER = "[零一二两三四五六七八九十百千万亿]"
_EDGE, _END = r"(?<![A-Za-z0-9_])", r"(?![A-Za-z0-9_])"
# Where two kinds match at one place, the earlier one here wins.
_KINDS = {
    "url": (9, rf"https?://[^\s<>\"'{HAN}，。；！？）]{{1,300}}(?<![.,;:!?)\]])"),
    "email": (10, rf"{_EDGE}[A-Za-z0-9_.+-]{{1,64}}@[A-Za-z0-9-]{{1,63}}(?:\.[A-Za-z0-9-]{{1,63}})+"),
    "date": (
        4,
        rf"{_EDGE}(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?(?![\d-])|\d\d?/\d\d?/\d{{2,4}}{_END}"
        rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?{_END}(?:,? \d{{4}})?|\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}(?:,? \d{{4}})?"
        rf"|\d\d?[:：]\d\d(?: ?[apAP]\.?[mM]\b)?|\d\d? ?(?:[apAP]\.?[mM]\b|o'clock))"
        rf"|(?:\d{{4}}年)?(?:\d\d?|{_HAN_NUMBER}{{1,2}})月(?:\d\d?|{_HAN_NUMBER}{{1,3}})[日号]"
        rf"|(?:[上下中]午|早上|晚上|凌晨)(?:\d\d?|{_HAN_NUMBER}{{1,2}})[点时]半?|(?<!\d)\d\d?点半?"
        r"|(?:周|星期|礼拜)[一二三四五六日天]|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b",
    ),
    "amount": (
        7,
        rf"(?:[$€£¥￥]|\b(?:USD|EUR|GBP|RMB|CNY) ?){_NUMBER}(?:[kKmM]\b| million)?"
        rf"|{_EDGE}{_NUMBER} ?(?:[万千亿]?(?:元|块|美元|欧元|港币)|[万亿%]|(?:dollars|euros|pounds|yuan|USD|EUR|RMB)\b)"
        rf"|{_HAN_NUMBER}{{1,12}}(?:元|块钱|美元)",
    ),
    "address": (
        9,
        rf"{_EDGE}\d{{1,6}}[A-Za-z]? (?:[A-Z0-9][\w.']{{0,20}} ){{1,4}}"
        r"(?:Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Way|Court|Place|Terrace|Square)\b"
        rf"|(?:路|街|大道|巷|胡同|弄)(?:\d{{1,5}}|{_HAN_NUMBER}{{1,5}})号(?:[\dA-Z院楼栋座层室单元号-]{{0,16}})",
    ),
    "phone": (
        10,
        rf"{_EDGE}(?:\+\d{{1,3}}[ -]?)?(?:1[3-9]\d{{9}}|\(?\d{{2,4}}\)?[ .-]\d{{3,4}}[ .-]?\d{{4}}){_END}",
    ),
    "identifier": (
        10,
        rf"{_EDGE}(?:#[A-Za-z]{{0,4}}\d{{3,}}|\d{{5,40}}"
        r"|(?=[A-Za-z_-]{0,30}\d)(?!\d{1,4}(?:st|nd|rd|th|[a-z]{1,2}|-[a-z][a-z-]{1,20})\b)(?=[\d_-]{0,30}[A-Za-z]|[\d-]{9})"
        rf"[A-Za-z0-9][A-Za-z0-9_-]{{3,62}}[A-Za-z0-9]){_END}",
    ),
}
_VALUE = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, (_, pattern) in _KINDS.items()))
_MAY_HOLD_VALUE = re.compile(r"[\d@元块点时月周]|://|day\b|星期|礼拜")
_LABEL = (
    r"\b(?:order|booking|reservation|confirmation|ticket|invoice|account|tracking|reference|case|policy"
    r"|passport|member|serial|pin|code|id|number|phone|address|room|flight|budget|deadline)\b"
    "|订单|单号|编号|账号|卡号|工号|证件|身份证|电话|手机|地址|房间|航班|预算|截止|验证码"
)
_LABELLED = re.compile(_LABEL, re.IGNORECASE)
_CODE = re.compile(
    rf"(?i:{_LABEL})(?:\W{{1,3}}(?:is|was|no)\b|号码?|是|为){{0,2}}[\s:：#.]{{1,3}}?([A-Z]{{5,10}}|\d{{3,4}}[A-Z]?){_END}"
)
_CODE_ZH = re.compile(rf"(?:{_LABEL})号?码?[是为:：]?([A-Z]{{5,10}}|[A-Z]?\d{{3,4}}){_END}")
_IDENTITY = re.compile(r"\b(?:[Mm]y name is|[Mm]y name's|[Cc]all me) [A-Z]|我叫(?![你他她了])|我姓|我的名字|请叫我")
_RULE = re.compile(
    r"\b(?:allergic|intolerant|vegetarian|vegan|must(?: not)?|mustn't|make sure|from now on|remember (?:that|to)"
    r"|(?:i|we)(?:'d| would)? (?:prefer|rather|require)|(?:i|we) (?:can't|cannot|don't|do not|never) "
    r"(?:eat|drink|want|use|do|take|make|have|like)|(?:i|we)(?:'m| am|'re| are| can| want)? only"
    r"|only (?:on|in|at|use|after|before|available|\w+days?)|no (?:more|later|earlier) than|at (?:most|least) \d)\b"
    r"|(?:^|[,:;] |please |and |but )(?:never|always|only|avoid|do not|don't(?! worry| know| think)|no \w+s)\b"
    "|不要|不能|不许|不准|不得|禁止|必须|务必|只能|只要|只有|只在|只用|仅限|一定要|过敏|忌口|不吃|不喝"
    "|别(?:用|再|给|发|加|打|放|写)|请勿|记住|偏好|更喜欢|不喜欢|不超过|不方便",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[，；、]|[,;] ")
_REACH = {"en": 70, "zh": 22}
# A fact is stated near the start or the end of a message; the middle of a pasted file is for recall.
_SCANNED = 6000
_RULE_WEIGHT = 8


def find_facts(text: str, rules: bool = True) -> list[Fact]:
    if len(text) > 2 * _SCANNED:
        text = f"{text[:_SCANNED]}\n{text[-_SCANNED:]}"
    has_values = _MAY_HOLD_VALUE.search(text) is not None
    if not (has_values or rules):
        return []
    facts = []
    for sentence in map(str.strip, sentences(text)):
        if has_values:
            for match in _VALUE.finditer(sentence):
                kind = str(match.lastgroup)
                quote = _quote(sentence, *match.span())
                weight = _KINDS[kind][0] + 2 * bool(_LABELLED.search(quote))
                facts.append(Fact(kind, match.group(), quote, weight))
        if rules:
            facts += _statements(sentence)
    return facts


def _statements(sentence: str) -> list[Fact]:
    facts = []
    if code := _CODE.search(sentence) or _CODE_ZH.search(sentence):
        facts.append(Fact("identifier", code.group(1), _quote(sentence, *code.span()), 11))
    if name := _IDENTITY.search(sentence):
        quote = _quote(sentence, *name.span())
        facts.append(Fact("identity", quote, quote, 11))
    if (rule := _RULE.search(sentence)) and not sentence.endswith(("?", "？")):
        quote = _quote(sentence, *rule.span())
        facts.append(Fact("rule", quote, quote, _RULE_WEIGHT))
    return facts


def _quote(sentence: str, start: int, end: int) -> str:
    """The whole sentence if it is short, else the clauses or words around the value."""
    reach = _REACH[language(sentence)]
    left, right = max(start - reach, 0), min(end + reach, len(sentence))
    if left:
        edge = _CLAUSE_END.search(sentence, left, max(start - 4, left))
        left = edge.end() if edge else _word_edge(sentence, left, 1, start)
    if right < len(sentence):
        edges = list(_CLAUSE_END.finditer(sentence, end, right))
        right = edges[-1].start() if edges else _word_edge(sentence, right, -1, end)
    return " ".join(sentence[left:right].split())


def _word_edge(sentence: str, at: int, direction: int, stop: int) -> int:
    while at != stop and (pair := sentence[at - 1 : at + 1]).isascii() and pair.isalnum():
        at += direction
    return at
