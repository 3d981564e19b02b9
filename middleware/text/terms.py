"""Search terms: stemmed words, and characters and bigrams for scripts without spaces, in simplified Chinese."""

import re
import unicodedata
from functools import cache
from importlib.resources import files

import Stemmer

from middleware.cache import word_cache
from middleware.text.language import HAN
from middleware.text.radicals import without_radicals

_UNSPACED = HAN + "\u3040-\u30ff\uac00-\ud7af"
_LONGEST_WORD = 40
_RUN = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]{{1,{_LONGEST_WORD}}})")
_ASCII_WORDS = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256)).lower()
#: Dashes, curly quotes and emoji, which English text often holds.
_TYPOGRAPHY = re.compile("[\u2010-\u2026\U0001f300-\U0001faff]")
_MAX_STEMS = 30_000
_ROOT_LETTERS = 6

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


def terms(text: str) -> list[str]:
    plain = text if text.isascii() else _TYPOGRAPHY.sub(" ", text)
    if plain.isascii():  # the same result, faster
        words = plain.encode().translate(_ASCII_WORDS).split()
        if max(map(len, words), default=0) <= _LONGEST_WORD:
            return list(filter(None, map(_stem, words)))
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", without_radicals(text)).casefold()):
        if word:
            if stem := _stem(word.encode()):
                found.append(stem)
            continue
        unspaced = unspaced.translate(_simplified())
        found += [character for character in unspaced if character not in STOP_CHARACTERS]
        found += [
            first + second
            for first, second in zip(unspaced, unspaced[1:], strict=False)  # noqa: RUF007
            if first not in STOP_CHARACTERS or second not in STOP_CHARACTERS
        ]
    return found


def folded(text: str) -> str:
    """`text` in the one width, case and script that its terms have."""
    text = unicodedata.normalize("NFKC", without_radicals(text)).casefold()
    return text if text.isascii() else text.translate(_simplified())


def _find_stem(encoded: bytes) -> str:
    """A stop word's stem is empty."""
    word = encoded.decode()
    # A stemmer is not safe to share between threads, and one without a cache is cheap to make.
    return "" if word in STOP_WORDS else str(Stemmer.Stemmer("english", 0).stemWord(_BASE_FORMS.get(word, word)))


_stem = word_cache(_find_stem, _MAX_STEMS, _LONGEST_WORD)


@cache
def _simplified() -> dict[int, str]:
    rows = files("middleware.text").joinpath("simplified.txt").read_text(encoding="utf-8").splitlines()
    return {ord(pair[0]): pair[1] for row in rows if not row.startswith("#") for pair in row.split()}


def roots(text: str) -> list[str]:
    """Terms cut short, which serves as stemming for the languages that have no stemmer here."""
    return list(map(_root, terms(text)))


def _find_root(term: str) -> str:
    return term[: _ROOT_LETTERS if term.isascii() else _ROOT_LETTERS - 1] if term.isalpha() else term


_root = word_cache(_find_root, _MAX_STEMS, _LONGEST_WORD)
