"""Finds what must be copied exactly: identifiers, contacts, amounts, times, addresses, stated rules.

The patterns are slow, so cheap scans pick the sentences that they run on.
"""

import re
from collections import defaultdict
from string import ascii_uppercase, digits
from typing import NamedTuple

from middleware.text.language import HAN, language
from middleware.text.phrases import lowered
from middleware.text.sentences import sentences


class Fact(NamedTuple):
    kind: str
    value: str
    #: The value with enough of its sentence to make sense.
    quote: str
    weight: int

    @property
    def is_literal(self) -> bool:
        """A summary can only keep it by copying it. A rule survives in other words too."""
        return self.kind not in ("rule", "identity", "name", "statement")


_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = re.compile(r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b")
_NUMBER = r"\d(?:[\d,]{0,20}\d)?(?:\.\d+)?"
_HAN_NUMBER = "[零一二两三四五六七八九十百千万亿]"
_START, _END = r"(?<![A-Za-z0-9_])", r"(?![A-Za-z0-9_])"
# Each kind's weight, and its patterns that start at the edge of a Latin word and in Chinese text.
# Where two kinds match at one place, the earlier one here wins.
_KINDS = {
    "url": (9, rf"https?://[^\s<>\"'{HAN}，。；！？）]{{1,300}}(?<![.,;:!?)\]])", ""),
    "email": (12, r"[A-Za-z0-9_.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63})+", ""),
    "date": (
        4,
        rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?(?![\d-])|\d\d?/\d\d?/\d{{2,4}}{_END}|(?:\d{{4}}年)?\d\d?月\d\d?[日号]"
        rf"|{_MONTH} {_DAY}{_END}(?:,? \d{{4}})?|{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}})?"
        r"|\d\d?[:：]\d\d(?: ?[apAP]\.?[mM]\b)?|\d\d? ?(?:[apAP]\.?[mM]\b|o'clock|点半?)"
        rf"|{_WEEKDAY.pattern}",
        rf"{_HAN_NUMBER}{{1,2}}月{_HAN_NUMBER}{{1,3}}[日号]|(?:周|星期|礼拜)[一二三四五六日天]"
        rf"|(?:[上下中]午|早上|晚上|凌晨)(?:\d\d?|{_HAN_NUMBER}{{1,2}})[点时]半?",
    ),
    "amount": (
        7,
        rf"(?:[$€£¥￥]|(?:USD|EUR|GBP|RMB|CNY) ?){_NUMBER}(?:[kKmM]\b| million)?"
        rf"|{_NUMBER} ?(?:[万千亿]?(?:元|块|美元|欧元|港币)|[万亿%]|(?:dollars|euros|pounds|yuan|USD|EUR|RMB)\b)",
        rf"{_HAN_NUMBER}{{1,12}}(?:元|块钱|美元)",
    ),
    "address": (
        11,
        r"\d{1,6}[A-Za-z]? (?:[A-Z0-9][\w.']{0,20} ){1,4}"
        r"(?:Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Way|Court|Place|Terrace|Square)\b",
        rf"(?:路|街|大道|巷|胡同|弄) ?(?:\d{{1,5}}|{_HAN_NUMBER}{{1,5}}) ?号[\dA-Z院楼栋座层室单元号-]{{0,16}}",
    ),
    "phone": (
        12,
        rf"(?:\+\d{{1,3}}[ -]?)?(?:1[3-9]\d{{9}}|\(?\d{{2,4}}\)?[ .-]\d{{3,4}}[ .-]?\d{{3,4}}"
        rf"|0\d(?:[ .]\d\d){{4}}){_END}",
        "",
    ),
    "identifier": (
        12,
        r"(?:#[A-Za-z]{0,4}\d{3,}|\d{5,40}"
        # Letters with digits, but not "3rd", "10kg" or "5-star".
        r"|(?=[A-Za-z_-]{0,30}\d)(?!\d{1,4}(?:[a-z]{1,2}|-[a-z][a-z-]{1,20})\b)(?=[\d_-]{0,30}[A-Za-z]|[\d-]{10})"
        rf"[A-Za-z0-9][A-Za-z0-9_-]{{3,62}}[A-Za-z0-9]){_END}",
        "",
    ),
}
_AT_WORD = "|".join(f"(?P<{kind}>{pattern})" for kind, (_, pattern, _) in _KINDS.items())
_IN_CHINESE = "|".join(f"(?P<{kind}_zh>{pattern})" for kind, (_, _, pattern) in _KINDS.items() if pattern)
# The lookaheads say how a value can open. The first branch, which names no kind, passes over plain words in one step.
_VALUE = re.compile(
    rf"{_START}(?:[a-z]++,? )++|{_START}"
    rf"(?=[\d$€£¥￥#+(]|[A-Za-z][A-Za-z_.+-]{{0,63}}+(?:[\d@:]| \d)|[A-Z][a-z]{{2,5}}day)"
    rf"(?:{_AT_WORD})|(?={_HAN_NUMBER[:-1]}周星礼上下中早晚凌路街大巷胡弄])(?:{_IN_CHINESE})"
)
_MAY_HOLD_VALUE_ZH = re.compile("[元块点时月周期拜号]")
# A text's shape, in which a search for bytes stands in for a slower one for a class of characters.
_VALUE_SHAPES = bytes.maketrans(b"123456789@/", b"0" * 11)
_NUMBER_SHAPES = bytes(ord("0" if chr(code) in digits else " ") for code in range(256))
_CODE_SHAPES = bytes.maketrans(f"{ascii_uppercase}{digits}".encode(), b"A" * 36)

_LABEL_WORDS = (
    "order|booking|reservation|confirmation|ticket|invoice|account|tracking|reference|case|policy"
    "|passport|member|serial|pin|code|id|number|phone|address|room|flight|budget|deadline"
)
_LABEL_ZH = "订单|单号|编号|账号|卡号|工号|证件|身份证|电话|手机号|地址|房间|航班|预算|截止|验证码"
_LABELS = [*(rf"{word}\b(?<!\w{word})" for word in _LABEL_WORDS.split("|")), _LABEL_ZH]
_LABELLED = re.compile("|".join(_LABELS))
# A word with a short number, such as iPhone12 or RTX4090, names a product far more often than an order.
_PRODUCT = re.compile(r"[A-Za-z]{2,}-?\d{1,2}[A-Za-z]*|[A-Za-z]+[a-z]\d{3,4}[A-Za-z]*|[A-Z]\d\d[A-Za-z]+")
_INTRODUCED_ADDRESS = re.compile(
    r"(?:地址[是为:：]?|住在|寄到|寄往|送到|Address(?: is|:) |address(?: is|:) )"
    r"([^，。；！？\n]{0,40}[\d号室][^，。；！？\n]{0,30})"
)
# Too plain to be an identifier by itself, but one when a label stands before it.
_PLAIN_CODE = re.compile(
    rf"[A-Z\d](?<![A-Za-z0-9_].)(?:(?<=\d)\d{{2,3}}[A-Z]?|(?<!\d)(?:[A-Z]{{4,9}}|\d{{3,4}}[A-Z]?)){_END}"
)
_LABEL_BEFORE = re.compile(rf"(?:{_LABELLED.pattern})(?:\W{{1,3}}(?:is|was|no)\b|号码?|是|为){{0,2}}[\s:：#.]{{0,3}}\Z")

_IDENTITY = re.compile(
    r"my name(?<!\wmy name)(?: is|'s) |call me(?<!\wcall me)(?! (?:at|on|back|if|when)\b) "
    "|我叫(?![你他她了])|我姓|我的名字|请叫我"
)
_RULE = re.compile(
    r"\b(?:allergic|intolerant|vegetarian|vegan|must(?! (?:be|have|feel)\b)|mustn't|make sure|from now on"
    r"|remember (?:that|to)|(?:i|we)(?:'d| would)? (?:prefer|rather|require)"
    r"|(?:i|we) (?:can't|cannot|don't|do not|never) (?:eat|drink|want|use|do|take|make|like)"
    r"|(?:i|we)(?:'m| am|'re| are| can| want)? only|only (?:on|in|at|use|after|before|available|\w+days?)"
    r"|no (?:more|later|earlier) than|must be (?:under|over|in|at|by|before|after|done|ready|delivered|written))\b"
    r"|(?:^|[,:;] |please |and |but )(?:never|always|only|avoid|do not|don't(?! worry| know| think)|no \w+s)\b"
)
_RULE_HINTS = (
    *("allergic", "intolerant", "vegetarian", "vegan", "must", "make sure", "from now", "remember t", "prefer"),
    *("rather", "require", "can't", "cannot", "don't", "do not", "never", "only", "no ", "always", "avoid"),
    *("my name", "call me"),
)
_RULE_ZH = re.compile(
    "不要|不能|不许|不准|不得|禁止|必须|务必|只能|只要|只有|只在|只用|仅限|一定要|过敏|忌口|不吃|不喝"
    "|别(?:用|再|给|发|加|打|放|写)|请勿|记住|偏好|更喜欢|不喜欢|不超过|不方便"
)
_LETTER = re.compile("[a-z]")
_CLAUSE_END = re.compile(r"，|；|、|, |; ")
_REACH = {"en": 70, "zh": 22}
# A fact is stated near the start or the end of a message; the middle of a pasted file is for recall.
_SCANNED = 6000
# In rows of data the ends are shorter, so that they hold about this many numbers together.
_MOST_NUMBERS = 600
_RULE_WEIGHT, _NAMED_WEIGHT, _PRODUCT_WEIGHT, _LABEL_BONUS = 10, 14, 5, 4
_LABEL_REACH, _LONGEST_ID = 30, 64


def find_facts(text: str, rules: bool = True, most: int = _SCANNED) -> list[Fact]:
    """A caller that keeps only the `most` weightiest has no use for more values than that of any one weight."""
    text = _scanned(text)
    values, codes = _may_hold_value(text), rules and _may_hold_code(text)
    lower = lowered(text) if rules else ""
    hints = [hint for hint in _RULE_HINTS if hint in lower] if _LETTER.search(lower) else []
    rules = bool(hints or (not lower.isascii() and (_RULE_ZH.search(lower) or _IDENTITY.search(lower))))
    if not (values or codes or rules):
        return []
    facts = []
    room: dict[int, int] = defaultdict(lambda: most)
    for sentence in map(str.strip, sentences(text)):
        if values and _may_hold_value(sentence):
            facts += _values(sentence, room)
        if codes and _may_hold_code(sentence):
            facts += _labelled_codes(sentence, room)
        if rules:
            facts += _statements(sentence, hints)
    return facts


def _scanned(text: str) -> str:
    if len(text) > 2 * _SCANNED:
        text = _ends(text, _SCANNED)
    if len(text) > 2 * _MOST_NUMBERS:
        numbers = text.encode("ascii", "replace").translate(_NUMBER_SHAPES).count(b"0 ")
        if numbers > _MOST_NUMBERS:
            return _ends(text, len(text) * _MOST_NUMBERS // numbers // 2)
    return text


def _ends(text: str, size: int) -> str:
    """Half an id would be quoted as if it were whole."""
    head = _word_edge(text, size, -1, size - _LONGEST_ID)
    tail = _word_edge(text, len(text) - size, 1, len(text) - size + _LONGEST_ID)
    return f"{text[:head]}\n{text[tail:]}"


def _may_hold_value(text: str) -> bool:
    if b"0" in text.encode("ascii", "ignore").translate(_VALUE_SHAPES) or ("day" in text and _WEEKDAY.search(text)):
        return True
    return not text.isascii() and _MAY_HOLD_VALUE_ZH.search(text) is not None


def _may_hold_code(text: str) -> bool:
    return b"AAA" in text.encode("ascii", "replace").translate(_CODE_SHAPES)


def _values(sentence: str, room: dict[int, int]) -> list[Fact]:
    """`room` is how many more of each weight are wanted."""
    facts, reach = [], 0
    for match in _VALUE.finditer(sentence):
        if not match.lastgroup:
            continue
        kind, (start, end) = match.lastgroup.removesuffix("_zh"), match.span()
        before = sentence[max(start - _LABEL_REACH, 0) : start].lower().replace("_", " ")
        if kind == "identifier" and _PRODUCT.fullmatch(match.group()) and not _LABEL_BEFORE.search(before):
            kind, weight = "name", _PRODUCT_WEIGHT
        else:
            weight = _KINDS[kind][0] + (_LABEL_BONUS if _LABELLED.search(before) else 0)
        if room[weight]:
            room[weight] -= 1
            reach = reach or _reach(sentence)
            facts.append(Fact(kind, match.group(), _quote(sentence, start, end, reach), weight))
    if ("ddress" in sentence or not sentence.isascii()) and (place := _INTRODUCED_ADDRESS.search(sentence)):
        facts.append(Fact("address", place[1].strip(), _quote(sentence, *place.span(), reach), _NAMED_WEIGHT))
    return facts


def _labelled_codes(sentence: str, room: dict[int, int]) -> list[Fact]:
    facts, reach = [], 0
    for code in _PLAIN_CODE.finditer(sentence):
        before = sentence[max(code.start() - _LABEL_REACH, 0) : code.start()].lower()
        if room[_NAMED_WEIGHT] and _LABEL_BEFORE.search(before) and not _VALUE.match(sentence, code.start()):
            room[_NAMED_WEIGHT] -= 1
            reach = reach or _reach(sentence)
            facts.append(Fact("identifier", code.group(), _quote(sentence, *code.span(), reach), _NAMED_WEIGHT))
    return facts


def _statements(sentence: str, hints: list[str]) -> list[Fact]:
    facts = []
    lower = lowered(sentence)
    english, chinese = any(map(lower.__contains__, hints)), not lower.isascii()
    if (english or chinese) and (name := _IDENTITY.search(lower)):
        quote = _quote(sentence, *name.span())
        facts.append(Fact("identity", quote, quote, _NAMED_WEIGHT))
    rule = (english and _RULE.search(lower)) or (chinese and _RULE_ZH.search(lower))
    # In a question, only a clause before the one that asks states anything.
    if rule and (not sentence.endswith(("?", "？")) or _CLAUSE_END.search(sentence, rule.end())):
        quote = _quote(sentence, *rule.span())
        facts.append(Fact("rule", quote, quote, _RULE_WEIGHT))
    return facts


def _reach(sentence: str) -> int:
    return _REACH[language(sentence)] if len(sentence) > _REACH["zh"] else _REACH["zh"]


def _quote(sentence: str, start: int, end: int, reach: int = 0) -> str:
    """The whole sentence if it is short, else the clauses or words around the value."""
    reach = reach or _reach(sentence)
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
