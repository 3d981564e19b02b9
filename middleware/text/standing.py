"""How likely a user's sentence is to matter many turns later, judged by itself.

The word lists know Chinese and English, and only add to what the sentence's shape says in any language.
"""

import re

_PERSON = r"(?:i|we)(?:'m|'re|'ve|'d| am| are| have| had| would| was)?(?: \w+ly| also| just| do)?"
_CORRECTS = re.compile(
    r"\b(?:correction|actually|instead|no longer|not any ?more|i meant?|my (?:mistake|bad)|(?:scratch|make) that"
    r"|(?:has|have|i've|we've|was) (?:changed|moved|switched)|changed? (?:it|that|of)|was wrong|misspoke|typo)\b"
    r"|更正|纠正|改[成为到了用]|换[成了]|[说记写弄搞]错|不对|搬[到家了]|应该是|不再|而是"
)
# A limit or taste of the user's own outlasts an instruction, which is often about the task at hand.
_IS_LIMITED = re.compile(
    r"\b(?:allerg|intoleran|vegetarian|vegan|diabet|pregnan|disab|dislike|aversion|my name|call me"
    rf"|(?!i'm not sure){_PERSON}(?: tend to| try to)? (?:\w+n't(?! know| think| understand| remember)"
    r"|cannot|(?:do )?not?|never|always|prefer|avoid|refuse|hate|rather|only|require|live)\b)"
    r"|过敏|忌口|素食|怀孕|不[吃喝]|不?喜欢|讨厌|受不了|只吃|偏好|从不|我叫|我姓|叫我|我住|我们?不能"
)
_BINDS = re.compile(
    r"\b(?:from now on|going forward|in future|must\b|never\b|always\b|prefer|avoid|favou?rite|remember (?:that|to)"
    rf"|keep in mind|make sure|{_PERSON} (?:love|like|enjoy|work)\b(?! to)|no (?:more|later|earlier) than"
    r"|(?:please|and|but) (?:don't|do not|only))|^(?:don't|do not|only|no \w+s\b)"
    r"|不[要能许准得想]|禁止|必须|务必|只[能要有在用]|一定要|别[用再给发加打放写]|请勿|记住|不超过|以后|今后"
)
_ABOUT_THE_USER = re.compile(rf"\b(?:my|our|{_PERSON})\b|我")
# What users say of themselves lasts, unlike what they want just now.
_PASSING = (
    r"need|want|like to|try|look|plan|wonder|think|thought|hop|work|ask|go|see|got|just|appreciate|guess|will|can\b"
)
_DESCRIBES = re.compile(
    rf"\b(?>{_PERSON}) (?!{_PASSING}|not sure|been (?:{_PASSING}))|我们?(?:是|有|平时|一般|通常|一直|从小)"
)
_OWNS = re.compile(r"\b(?:my|our)\b|我们?[的家]")
# A name inside a sentence, a quotation or an address: nothing else can stand in for these.
_EXACT = re.compile(r"[^\W\d][,:]? (?!I\b)[A-ZÀ-ÞА-Я]|[\"“«「『《@]")
_DIGIT = re.compile(r"\d")
_QUESTION_MARKS = ("?", "？", "؟")
_SCANNED = 600

LIMIT, CORRECTION, CONSTRAINT = 3.5, 3.0, 2.3
_LISTS = ((_IS_LIMITED, LIMIT), (_CORRECTS, CORRECTION), (_BINDS, CONSTRAINT))


def standing(sentence: str) -> float:
    """From 0 for a plain question, up to about 7."""
    text = sentence[:_SCANNED].strip()
    lower = text.lower().replace("’", "'")
    listed = next((worth for pattern, worth in _LISTS if pattern.search(lower)), 0.0)
    shape = 0.6 * bool(_DIGIT.search(text)) + 0.4 * bool(_EXACT.search(text))
    if _ABOUT_THE_USER.search(lower):
        shape += (0.8 if _OWNS.search(lower) else 0.5) + 0.8 * bool(_DESCRIBES.search(lower))
    # A question has had its answer. It may still state something on the way, so it keeps a part.
    return listed + (shape * 0.6 if text.endswith(_QUESTION_MARKS) else shape + 1)


def corrects(sentence: str) -> bool:
    return _CORRECTS.search(sentence.lower().replace("’", "'")) is not None


def states_a_value(sentence: str) -> bool:
    """It is no question, and it corrects something or holds a number, a name or a quotation."""
    if sentence.rstrip().endswith(_QUESTION_MARKS):
        return False
    return bool(_DIGIT.search(sentence) or _EXACT.search(sentence)) or corrects(sentence)
