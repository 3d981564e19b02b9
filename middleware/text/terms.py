"""Search terms: stemmed words, and characters and bigrams for scripts without spaces, in simplified Chinese."""

import re
import threading
import unicodedata
from array import array
from collections.abc import Callable, Iterable
from functools import cache
from importlib.resources import files
from itertools import filterfalse
from operator import add

import Stemmer

from middleware.cache import word_cache
from middleware.text.language import HAN
from middleware.text.normal import normal
from middleware.text.radicals import without_radicals

_UNSPACED = HAN + "\u3040-\u30ff\uac00-\ud7af"
_LONGEST_WORD = 40
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(f"[^\\W_{_UNSPACED}]{{1,{_LONGEST_WORD}}}")
_RUN = re.compile(f"([{_UNSPACED}]+)|({_WORD.pattern})")
_ASCII_WORDS = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256)).lower()
_WORD_SHAPES = bytes(ord("x" if bytes([code]).isalnum() else " ") for code in range(256))
_TOO_LONG = b"x" * (_LONGEST_WORD + 1)
_LONG_WORD = re.compile(b"[^ ]{%d}" % _LONGEST_WORD)
#: Dashes, curly quotes and emoji, which English text often holds.
_TYPOGRAPHY = re.compile("[\u2010-\u2026\U0001f300-\U0001faff]")
_WIDE_MARKS = [(mark, unicodedata.normalize("NFKC", mark)) for mark in "，？！：；（）"]
_MAX_STEMS = 30_000
_ROOT_LETTERS = 6
_SPARE_LETTERS = 200
CODE_BYTES = 8

_STOP_WORDS = """
a about after again all also am an and any are aren as at be because been before being both but by can
could couldn d did didn do does doesn doing don each for from had has hasn have haven having he her here
hers herself him himself his how i if in into is isn it its itself just ll m me more most much my myself no
nor not of off on once only or other our ours out over own please re s same she should so some such t than
that the their theirs them then there these they this those through to too until up us ve very was wasn we
were what when where which while who whom whose why will with would wouldn you your yours yourself
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
# People tell what they did in the past tense, and ask about it with "did" and the base form.
_IRREGULAR = """
allergic:allergy ate:eat eaten:eat became:become began:begin begun:begin bought:buy broke:break broken:break
brought:bring built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink
drawn:draw drew:draw driven:drive drove:drive fell:fall felt:feel flew:fly flown:fly forgot:forget found:find
gave:give given:give gone:go got:get grew:grow grown:grow heard:hear held:hold kept:keep knew:know
lost:lose made:make men:man met:meet paid:pay ran:run rode:ride said:say sang:sing saw:see seen:see sent:send
slept:sleep sold:sell spent:spend spoke:speak stole:steal stolen:steal swam:swim taken:take taught:teach
thought:think threw:throw told:tell took:take went:go women:woman wore:wear written:write wrote:write
"""
_BASE_FORMS = dict(pair.split(":") for pair in _IRREGULAR.split())
STOP_CHARACTERS = frozenset("的了是在我你您他她它们吗呢啊呀吧嘛哦么什这那哪个和与就都也还很有啥怎请")
_NO_TERMS = frozenset(
    {"", *STOP_CHARACTERS, *(first + second for first in STOP_CHARACTERS for second in STOP_CHARACTERS)}
)


def terms(text: str) -> list[str]:
    return _terms(text, _stem)


def roots(text: str) -> list[str]:
    """Terms cut short, which serves as stemming for the languages that have no stemmer here."""
    return _terms(text, _root)


def codes(found: Iterable[str]) -> bytes:
    """Terms as packed hashes, which take a tenth of the memory. They hold only within one process."""
    return array("q", list(map(hash, found))).tobytes()


def _terms(text: str, term_of: Callable[[bytes], str]) -> list[str]:
    plain = text if text.isascii() else _TYPOGRAPHY.sub(" ", text)
    if plain.isascii():  # the same result, faster
        encoded = plain.encode()
        words = encoded.translate(_ASCII_WORDS)
        if _TOO_LONG in encoded.translate(_WORD_SHAPES):
            words = _LONG_WORD.sub(rb"\g<0> ", words)
        return list(filter(None, map(term_of, words.split())))
    # One ligature can stand for eighteen letters, and a text of nothing else must not cost that much more.
    text = _normalised(text)[: 2 * len(text) + _SPARE_LETTERS]
    if not _UNSPACED_CHARACTER.search(text):
        return list(filter(None, map(term_of, map(str.encode, _WORD.findall(text)))))
    found: list[str] = []
    simplified = _simplified()
    for unspaced, word in _RUN.findall(text):
        if word:
            found.append(term_of(word.encode()))
        elif len(unspaced) == 1:
            found.append(simplified[ord(unspaced)])
        else:
            unspaced = unspaced.translate(simplified)
            found += unspaced
            found += map(add, unspaced, unspaced[1:])
    return list(filterfalse(_NO_TERMS.__contains__, found))


def folded(text: str) -> str:
    """`text` in the one width, case and script that its terms have."""
    text = _normalised(text)
    return text if text.isascii() else text.translate(_simplified())


def _normalised(text: str) -> str:
    text = without_radicals(text)
    # Without these few marks, most Chinese text passes the quick check that lets `normalize` do nothing.
    for wide, narrow in _WIDE_MARKS:
        text = text.replace(wide, narrow)
    return normal("NFKC", text).casefold()


class _Stemmers(threading.local):
    """A stemmer is not safe to share between threads."""

    def __init__(self) -> None:
        self.stem: Callable[[str], str] = Stemmer.Stemmer("english", 0).stemWord


def _find_stem(encoded: bytes) -> str:
    """A stop word's stem is empty."""
    word = encoded.decode()
    if word[-1].isdigit():
        return word
    return "" if word in STOP_WORDS else _stemmers.stem(_BASE_FORMS.get(word, word))


def _find_root(encoded: bytes) -> str:
    term = _find_stem(encoded)
    return term[: _ROOT_LETTERS if term.isascii() else _ROOT_LETTERS - 1] if term.isalpha() else term


_stemmers = _Stemmers()
_stem = word_cache(_find_stem, _MAX_STEMS, _LONGEST_WORD)
_root = word_cache(_find_root, _MAX_STEMS, _LONGEST_WORD)


@cache
def _simplified() -> str:
    """Indexed by code point. In a dictionary, `translate` would pay for an exception at each miss."""
    rows = files("middleware.text").joinpath("simplified.txt").read_text(encoding="utf-8").splitlines()
    pairs = {ord(pair[0]): pair[1] for row in rows if not row.startswith("#") for pair in row.split()}
    return "".join([pairs.get(code) or chr(code) for code in range(max(0xFFFF, *pairs) + 1)])
