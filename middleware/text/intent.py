"""What a user's message is doing: asking, pointing back, comparing, or just being polite."""

import re

from middleware.text.phrases import Phrases, each
from middleware.text.sentences import sentences

_WH = r"(?:what|which|who|whom|whose|when|where|why|how)"
_AUXILIARY = r"(?:is|are|was|were|am|do|does|did|has|have|had|can|could|will|would|should|might|may)(?:n['’]?t)?"
_PREPOSITION = "(?:in|on|at|for|to|from|with|by|of|around|since|about|after|before|during|until|under)"
_OPENER = (
    r"(?:\W*+(?:and|but|so|ok|okay|well|hi|hey|hello|also|then|now|please|pls|sorry|btw|anyway|actually|oh|wait"
    r"|by the way)\b)*\W*+"
)
# These run on lower-case text, and each opens with a literal or an anchor: they run on every turn, and
# the regex engine is ten times slower without.
_QUESTION_OPENING = (
    rf"(?:{_PREPOSITION} )?"
    rf"(?:(?!what an? |how (?:cool|nice|\w+ful|\w+ing)\b){_WH}\b(?! (?:i|we|you|it|they|he|she)\b)"
    rf"|(?!have (?:a|an|fun)\b|can['’]?t wait|don['’]?t (?!you)|had an? |will do|(?:was|am) \w+ing){_AUXILIARY} \w+ \w"
    r"|(?:tell|remind|show|give|find|list|name|explain|describe|summari[sz]e|compare|recommend|suggest|repeat"
    r"|write|draft|book|send|calculate|help me|check|confirm|cancel|reserve|order|ship|use)\b)"
)
_OPENS_ASKING = re.compile(rf"{_OPENER}{_QUESTION_OPENING}|\W*+(?:please|pls|kindly) ")
_TURNS_TO_ASKING = re.compile(rf"[,:;?？](?:(?<=[,:;]) {_QUESTION_OPENING}|(?<=[?？])[^\w?？]*+$)")
_WONDERS = re.compile(
    r"i (?:forgot|forget|can['’]?t remember|don['’]?t remember|wonder|(?:need|want|would like) to know)\b"
)
_ASKS_ZH = re.compile(
    r"什么(?<![没有]什么)(?!都|也|的[，。])|啥|哪(?!怕)|谁|几(?<![好十这那前]几)(?!乎)|多少|多[大久长高远重贵]|怎[么样]|咋|如何"
    r"|为何|何(?<!任何)[时处地人种]|干嘛|是否|不(?<=([^\x00-\x7f])不)\1|没(?<=([^\x00-\x7f])没)\2|来着|吗(?!\w)|么(?!\w)"
    r"|呢\W*+$|告诉我|帮我|请问|列出|一下(?!子)|提醒我|想知道"
)
_OPENS_ASKING_ZH = ("请", "把", "麻烦", "给我")
_BACK_REFERENCE = re.compile(
    r" (?=[iywdcrhgbfeas])(?:(?:i|you|we) (?:\w++ )?(?:said|mentioned|told (?:you|me)|discussed|talked about|agreed"
    r"|decided|gave|suggested|recommended)"
    r"|did (?:i|you|we) (?:say|mention|tell|discuss|agree|decide|give|suggest|recommend)"
    rf"|(?:do|can) you (?:still )?(?:remember|recall)|remind me|{_WH} (?:\w++ )?(?:was|were) (?:that|those|my|our)"
    r"|(?:go|going|get|back) back to|from (?:before|earlier)|earlier (?:you|we|i)|at the (?:start|beginning)"
    r"|same (?:\w++ ){0,2}as (?:last|before))\b"
)
_BACK_REFERENCE_ZH = re.compile(
    "|".join(each("刚才|刚刚|之前|前面|先前|上次|上面|一开始|最初|早些时候", ".{0,6}[说提讲聊问给定推]"))
    + "|过(?:(?<=[说提聊讲]过)(?<!听..)|(?<=[说提聊讲]到过)(?<!听...))|还记得|来着|回到|一样(?<=[和跟][上之][次前]一样)"
    + "|再[发说讲]一[遍次]"
)
_COMPARISON = Phrases(
    *each("compare|comparison|versus|vs|difference between|differ from|pros and cons"),
    "which (?:one )?is (?:better|cheaper)",
    then=r"\b",
)
_COMPARISON_ZH = re.compile("对比|比较一下|相比|区别|哪个更|哪个好|优缺点")
_ONLY_COURTESY = re.compile(
    r"(?:[\W_]|\b(?:hi|hello|hey|good (?:morning|afternoon|evening|night)|thanks?(?: you)?|thx|cheers|(?:good)?bye"
    r"|see you|ok|okay|great|cool|got it|perfect|nice|so much|very much|a lot|there|again|how are you|that helps)\b"
    r"|[你您]好|哈喽|嗨|在吗|早上好|下午好|晚上好|晚安|谢谢[你您]?|多谢|非常|感谢|辛苦|再见|拜拜|好的|好|嗯|收到|明白|知道了|[了啦啊呀哦])*+",
    re.IGNORECASE,
)
_GO_ON = re.compile(
    r"\b(?:continue|proceed|resume|(?:go|carry) (?:on|ahead)|keep going|try again|do it|next|yes|yep|sure|please)\b"
    r"|继续|接着|请|可以|是的|行|吧",
    re.IGNORECASE,
)
# A request sits at the start or the end of a long message.
_EDGE = 600


def edges(text: str) -> str:
    return text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"


def asking_sentences(text: str) -> list[str]:
    """The sentences that ask for something, with or without a question mark."""
    return list(filter(asks, map(str.strip, sentences(edges(text)))))


def asks(sentence: str) -> bool:
    lower = sentence.lower()
    if lower.endswith("?") or _OPENS_ASKING.match(lower) or _TURNS_TO_ASKING.search(lower) or _WONDERS.search(lower):
        return True
    return not lower.isascii() and (lower.startswith(_OPENS_ASKING_ZH) or _ASKS_ZH.search(lower) is not None)


def refers_back(text: str) -> bool:
    lower = " " + edges(text).lower().replace("\n", " ")
    return bool(_BACK_REFERENCE.search(lower) or (not lower.isascii() and _BACK_REFERENCE_ZH.search(lower)))


def compares(text: str) -> bool:
    lower = edges(text).lower()
    return bool(_COMPARISON.search(lower) or (not lower.isascii() and _COMPARISON_ZH.search(lower)))


def says_go_on(text: str) -> bool:
    """A go-ahead that states no task of its own."""
    return len(text) < 40 and is_small_talk(_GO_ON.sub("", text))


def is_small_talk(text: str) -> bool:
    """Only greetings, thanks and acknowledgements."""
    return len(text) < 80 and _ONLY_COURTESY.fullmatch(text) is not None
