"""The operator's routing settings, and the matching of their rules."""

import re
from functools import lru_cache

from middleware.schema import Count, Positive, Section, Share
from middleware.text.intent import edges

_KEYWORD_CONFIDENCE = 0.9


class Trigger(Section, frozen=True):
    keywords: tuple[str, ...] = ()
    #: Any of these cancels the match.
    exclude: tuple[str, ...] = ()
    #: Example questions, matched fuzzily.
    templates: tuple[str, ...] = ()
    similarity: Share = 0.8

    def match(self, text: str) -> tuple[float, str] | None:
        """The confidence, and what matched."""
        text = edges(text)
        if self.exclude and _any_of(self.exclude).search(text):
            return None
        if self.keywords and (found := _any_of(self.keywords).search(text)):
            return _KEYWORD_CONFIDENCE, f"keyword {found.group()!r}"
        if not self.templates:
            return None
        from rapidfuzz import fuzz, utils

        scored = [(fuzz.ratio(text, item, processor=utils.default_process) / 100, item) for item in self.templates]
        score, template = max(scored)
        return (score, f"template {template!r}") if score >= self.similarity else None


class Rule(Trigger, frozen=True, kw_only=True):
    mode: str
    #: Apply the mode's own history limits too, whenever that repays the cache it breaks.
    trim: bool = False


class Routing(Section, frozen=True):
    #: History stays whole up to this many tokens.
    threshold: Positive = 32_000
    #: The mode for a long chat when nothing else is confident enough.
    default: str = "layered"
    confidence: Share = 0.6
    #: Turns for which a mode picked by a rule holds.
    cooldown: Count = 3
    #: A chat of more turns than this gets the default mode with its ordinary limits.
    turns: Positive | None = None
    #: Modes that users may switch to in their own words.
    spoken: tuple[str, ...] = ("brainstorm", "code_review", "compare", "lookback", "auto")
    #: More names for modes, as users would say them.
    names: dict[str, tuple[str, ...]] = {}
    rules: tuple[Rule, ...] = ()
    #: The `match` that a passage must reach under `auto`. See retrieval/relevance.py.
    knowledge_match: Share = 0.3
    clear_on_topic_switch: bool = False
    #: A model that decides the unsure cases; `same` is the request's own.
    classifier: str | None = None


@lru_cache(maxsize=256)
def _any_of(words: tuple[str, ...]) -> re.Pattern[str]:
    """Latin keywords match from the start of a word, so `refund` finds `refunds` but `art` not `start`."""
    return re.compile(
        "|".join((r"(?<![A-Za-z])" if word[:1].isascii() else "") + re.escape(word) for word in words), re.I
    )
