"""Token counting that no input can stall."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from middleware.cache import word_cache
from middleware.text.sentences import sentences

MESSAGE_FRAMING = 4
# Byte-pair merging is quadratic in an unbroken run, so long text is counted in slices.
_SLICE = 8192
# Past this many slices, an even sample stands for the whole text.
_MAX_SLICES = 256
_MAX_WORDS, _LONGEST_WORD = 50_000, 24
_SHORTEST_PROSE, _LONGEST_AVERAGE_WORD = 20, 9
_WORDS_AT_ONCE = 128
_SPACE_AFTER_A_WORD = re.compile(r" (?<!\s )")


@dataclass(frozen=True, eq=False)
class Tokenizer:
    name: str
    length: Callable[[str], int]
    media_tokens: int = 1100
    #: For each page of a PDF.
    page_tokens: int = 1100

    def count(self, text: str) -> int:
        if len(text) <= _SLICE:
            return self.length(text) if text else 0
        starts = range(0, len(text), _SLICE)
        sample = starts[:: math.ceil(len(starts) / _MAX_SLICES)]
        # A token split at a slice's edge counts twice, so the total errs on the safe side.
        tokens = sum(self.length(text[start : start + _SLICE]) for start in sample)
        return math.ceil(tokens * len(starts) / len(sample))

    def head(self, text: str, limit: int) -> str:
        """A start of `text` within `limit` tokens, as long as a few tries can make it."""
        return self._clip(text[: max(limit, 0) * 12], limit, lambda part, size: part[:size])

    def tail(self, text: str, limit: int) -> str:
        return self._clip(text[len(text) - min(max(limit, 0) * 12, len(text)) :], limit, _last)

    def leading_sentences(self, text: str, limit: int) -> str:
        """Like `head`, but ends at a sentence's end when there is one."""
        head = self.head(text, limit)
        if len(head) == len(text):
            return text
        return "".join(sentences(head)[:-1]).rstrip() or head

    def _clip(self, text: str, limit: int, take: Callable[[str, int], str]) -> str:
        while text and (tokens := self.count(text)) > limit:
            text = take(text, min(len(text) - 1, int(len(text) * limit / tokens * 0.98)))
        return text


def by_words(length: Callable[[str], int]) -> Callable[[str], int]:
    """Speeds up a tiktoken encoding on prose, with the same result.

    No token of its spans the end of a word and the space after it, so each word's count can be remembered.
    """
    opening = word_cache(length, _MAX_WORDS // 10, _LONGEST_WORD)
    misses = 0

    def spaced_length(word: str) -> int:
        nonlocal misses
        misses += 1
        return length(f" {word}")

    spaced = word_cache(spaced_length, _MAX_WORDS, _LONGEST_WORD)

    def count(text: str) -> int:
        if not _SHORTEST_PROSE < len(text) < _LONGEST_AVERAGE_WORD * text.count(" "):
            return length(text)
        words = _SPACE_AFTER_A_WORD.split(text) if _has_whitespace_run(text) else text.split(" ")
        tokens, before = opening(words[0]), misses
        for start in range(1, len(words), _WORDS_AT_ONCE):
            # A new word costs more alone than in its text, and in a list of ids every one is new.
            if 2 * (misses - before) > start > 1:
                return tokens + length(" " + " ".join(words[start:]))
            tokens += sum(map(spaced, words[start : start + _WORDS_AT_ONCE]))
        return tokens

    return count


def _has_whitespace_run(text: str) -> bool:
    return "  " in text or (not text.replace("\n", "").isprintable() or "\n " in text)


def _last(text: str, size: int) -> str:
    return text[len(text) - size :]
