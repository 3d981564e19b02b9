"""How likely a user's sentence is to matter many turns later, judged by itself.

The word lists know Chinese and English, and only add to what the sentence's shape says in any language.
"""

import re

from middleware.text.phrases import Phrases, each, lowered

#: What may stand between "I" or "we" and the verb.
_AM = r"(?:'m|'re|'ve|'d| am| are| have| had| would| was)?(?: \w+ly| also| just| do)?"
_CORRECTS = Phrases(
    *each("correction|actually|instead|no longer|not any ?more|i meant?|my mistake|my bad|scratch that|make that"),
    *each("has|have|i've|we've|was", " (?:changed|moved|switched)"),
    *each("was wrong|misspoke|typo"),
    "changed? (?:it|that|of)",
    then=r"\b",
)
_CORRECTS_ZH = re.compile("更正|纠正|改[成为到了用]|换[成了]|错(?<=[说记写弄搞]错)|不对|搬[到家了]|应该是|不再|而是")
# A limit or taste of the user's own outlasts an instruction, which is often about the task at hand.
_IS_LIMITED = Phrases(
    *each("allerg|intoleran|vegetarian|vegan|diabet|pregnan|disab|dislike|aversion|my name|call me"),
    *each(
        "i(?!'m not sure)|we",
        rf"{_AM}(?: tend to| try to)? (?:\w+n't(?! know| think| understand| remember)"
        r"|cannot|(?:do )?not?|never|always|prefer|avoid|refuse|hate|rather|only|require|live)\b",
    ),
)
_IS_LIMITED_ZH = re.compile(
    "过敏|忌口|素食|怀孕|不[吃喝]|喜欢|讨厌|受不了|只吃|偏好|从不|我叫|我姓|叫我|我住|我们?不能"
)
_BINDS = Phrases(
    *each(r"from now on|going forward|in future|must\b|never\b|always\b|prefer|avoid|favou?rite"),
    *each("remember that|remember to|keep in mind|make sure"),
    *each("i|we", rf"{_AM} (?:love|like|enjoy|work)\b(?! to)"),
    "no (?:more|later|earlier) than",
    *each("please|and|but", " (?:don't|do not|only)"),
)
_OPENS_BINDING = re.compile(r"don't|do not|only|no \w+s\b")
_BINDS_ZH = re.compile(
    "不[要能许准得想]|禁止|必须|务必|只[能要有在用]|一定要|别[用再给发加打放写]|请勿|记住|不超过|以后|今后"
)
_ABOUT_THE_USER = Phrases("i", "we", then=r"\b")
# What users say of themselves lasts, unlike what they want just now.
_PASSING = (
    r"need|want|like to|try|look|plan|wonder|think|thought|hop|work|ask|go|see|got|just|appreciate|guess|will|can\b"
)
_DESCRIBES = Phrases(*each("i|we", rf"(?>{_AM}) (?!{_PASSING}|not sure|been (?:{_PASSING}))"))
_DESCRIBES_ZH = re.compile("我们?(?:是|有|平时|一般|通常|一直|从小)")
_OWNS, _OWNS_ZH = Phrases("my", "our", then=r"\b"), re.compile("我们?[的家]")
# A name inside a sentence, a quotation or an address: nothing else can stand in for these.
_EXACT = re.compile(r"[A-ZÀ-ÞА-Я\"“«「『《@](?:(?<=[\"“«「『《@])|(?:(?<=[^\W\d] .)|(?<=[^\W\d][,:] .))(?<!I\b))")
_DIGIT = re.compile(r"\d")
_QUESTION_MARKS = ("?", "？", "؟")
_SCANNED = 600

LIMIT, CORRECTION, CONSTRAINT = 3.5, 3.0, 2.3


def standing(sentence: str) -> float:
    """From 0 for a plain question, up to about 7."""
    text = sentence[:_SCANNED].strip()
    lower = lowered(text)
    shape = 0.6 * bool(_DIGIT.search(text)) + 0.4 * bool(_EXACT.search(text))
    owns = _OWNS.search(lower) or _OWNS_ZH.search(lower)
    if owns or "我" in lower or _ABOUT_THE_USER.search(lower):
        shape += (0.8 if owns else 0.5) + 0.8 * bool(_DESCRIBES_ZH.search(lower) or _DESCRIBES.search(lower))
    # A question has had its answer. It may still state something on the way, so it keeps a part.
    return _listed(lower) + (shape * 0.6 if text.endswith(_QUESTION_MARKS) else shape + 1)


def _listed(lower: str) -> float:
    chinese = not lower.isascii()
    if (chinese and _IS_LIMITED_ZH.search(lower)) or _IS_LIMITED.search(lower):
        return LIMIT
    if (chinese and _CORRECTS_ZH.search(lower)) or _CORRECTS.search(lower):
        return CORRECTION
    binds = (chinese and _BINDS_ZH.search(lower)) or _OPENS_BINDING.match(lower) or _BINDS.search(lower)
    return CONSTRAINT if binds else 0.0


def corrects(sentence: str) -> bool:
    lower = lowered(sentence)
    return bool((not lower.isascii() and _CORRECTS_ZH.search(lower)) or _CORRECTS.search(lower))


def states_a_value(sentence: str) -> bool:
    """It is no question, and it corrects something or holds a number, a name or a quotation."""
    if sentence.rstrip().endswith(_QUESTION_MARKS):
        return False
    return bool(_DIGIT.search(sentence) or _EXACT.search(sentence)) or corrects(sentence)
