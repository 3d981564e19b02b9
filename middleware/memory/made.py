"""Things that were made, such as code, a table, a letter or a plan: which the talk is about, in their latest versions.

A thing is a message with some structure. A request names it by its words, or by those of the request that it answered.
It stays a subject while the requests that follow are short or use its words.
"""

from typing import NamedTuple

import numpy as np

from middleware.history.conversation import Conversation
from middleware.memory.recall_index import RecallIndex, searched_terms
from middleware.memory.recall_ranking import Match, match
from middleware.memory.wording import Sentence, wording_of
from middleware.text.blocks import Kind, list_items, spans
from middleware.text.terms import roots

_FEWEST_LINES, _FEWEST_TOKENS = 4, 40
_TURNS_FOLLOWED = 4
_FOLLOW_UP_TOKENS = 24
_CANDIDATES = 3
_REQUEST_WEIGHT = 0.8
#: How near to the best exchange a thing must score, and how much of a sentence it must account for.
_NEAR_THE_BEST, _NAMED = 0.7, 0.3
# The words of an order, such as "firmer", are often new to the conversation, and tell nothing about what is meant.
_NEW_WORD = 0.4
_LEAST_WEIGHT = 1.5
# The share of words that two versions have in common. An edit in the very next reply may keep fewer.
_SAME, _SAME_WHEN_NEXT = 0.55, 0.3
_VERSIONS_COMPARED = 12


class Thing(NamedTuple):
    kind: Kind
    #: The code or table, or else all of the message.
    body: str


class Subject(NamedTuple):
    message: int
    thing: Thing
    #: Its earlier versions.
    replaces: tuple[int, ...] = ()


def thing_in(conversation: Conversation, index: int) -> Thing | None:
    message = conversation.messages[index]
    if message.tokens < _FEWEST_TOKENS or "\n" not in message.text or conversation.speaker(index) in ("tool", "system"):
        return None
    if "thing" not in message.derived:
        said = message.said
        largest = max((span for span in spans(said) if span.kind != "prose"), key=lambda s: len(s.text), default=None)
        if largest and largest.lines >= _FEWEST_LINES:
            message.derived["thing"] = Thing(*largest)
        else:
            structured = message.role == "assistant" and (said.count("\n") >= _FEWEST_LINES or list_items(said)[1:])
            message.derived["thing"] = Thing("prose", said) if structured else None
    thing: Thing | None = message.derived["thing"]
    return thing


def subjects_of(conversation: Conversation, index: RecallIndex, matched: Match) -> list[Subject]:
    """What the current request names, and what the talk just before it was about. The likelier comes first."""
    turn = conversation.current_turn
    strength, own = _named(conversation, index, turn, matched)
    followed = _followed(conversation, index)
    messages = [own, followed] if strength > 2 * _NAMED else [followed, own]
    found = [_latest_version(conversation, index, message) for message in messages if message is not None]
    return found[:1] if len(found) > 1 and found[0].message == found[1].message else found


def _followed(conversation: Conversation, index: RecallIndex) -> int | None:
    since = [conversation.current_turn]
    while len(since) <= _TURNS_FOLLOWED and (reply := conversation.request_at(since[-1]) - 1) > conversation.turns[0]:
        turn = conversation.turn_of(reply)
        found = reply if thing_in(conversation, reply) else _named(conversation, index, turn)[1]
        if found is not None:
            return found if all(_follows(conversation, later, found) for later in since) else None
        since.append(turn)
    return None


def _follows(conversation: Conversation, turn: int, thing: int) -> bool:
    if conversation.messages[turn].tokens <= _FOLLOW_UP_TOKENS:
        return True
    said = set(roots(wording_of(conversation, turn).text))
    return 3 * len(said & _words(conversation, thing)) >= len(said)


def _named(
    conversation: Conversation, index: RecallIndex, turn: int, matched: Match | None = None
) -> tuple[float, int | None]:
    if not index.has_lines:
        return 0.0, None
    wording = wording_of(conversation, turn)
    if (known := index.named.get(wording.text)) is None:
        request = wording.sentences()
        candidates = _candidates(conversation, index, matched or match(index, request))
        covered = [(_coverage(index, request, _words(conversation, message)), message) for message in candidates]
        # The first is the best match; a later one has to account for clearly more.
        best = max(enumerate(covered), key=lambda item: item[1][0] * 0.85 ** item[0], default=(0, (0.0, 0)))[1]
        known = index.named[wording.text] = best if best[0] >= _NAMED else (0.0, None)
    return known


def _candidates(conversation: Conversation, index: RecallIndex, matched: Match) -> list[int]:
    if not matched.strength:
        return []
    own, asked = np.maximum.reduceat(matched.scores, index.starts), index.by_user[index.starts]
    scores = own.copy()
    scores[1:] += _REQUEST_WEIGHT * own[:-1] * asked[:-1]
    best = np.argsort(-scores, kind="stable")[: 2 * _CANDIDATES]
    near = index.starts[best[scores[best] >= _NEAR_THE_BEST * scores[best[0]]]]
    messages = [index.entries[number].message for number in near.tolist()]
    return [message for message in messages if thing_in(conversation, message)][:_CANDIDATES]


def _words(conversation: Conversation, thing: int) -> set[str]:
    request = conversation.messages[conversation.turn_of(thing)]
    return {*searched_terms(conversation.messages[thing].said), *roots(request.text[:2000])}


def _coverage(index: RecallIndex, request: list[Sentence], words: set[str]) -> float:
    def covered(sentence: Sentence) -> float:
        weights = [index.rarity(count) * (1 if count else _NEW_WORD) for count in index.holders(sentence.terms)]
        held = sum(weight for weight, term in zip(weights, sentence.terms, strict=True) if term in words)
        # Words that every request has, such as "help", name nothing.
        return held / max(sum(weights), _LEAST_WEIGHT * index.rarity(1))

    return max(map(covered, request))


def _latest_version(conversation: Conversation, index: RecallIndex, message: int) -> Subject:
    thing = thing_in(conversation, message)
    assert thing is not None
    words, replaces = set(roots(thing.body)), []
    for later in _maybe_versions(conversation, index, message, words):
        if (other := thing_in(conversation, later)) is None or other.kind != thing.kind:
            continue
        its_words = set(roots(other.body))
        is_next = conversation.turn_number(later) <= conversation.turn_number(message) + 1
        if 2 * len(words & its_words) >= (_SAME_WHEN_NEXT if is_next else _SAME) * (len(words) + len(its_words)):
            replaces.append(message)
            message, thing, words = later, other, its_words
    return Subject(message, thing, tuple(replaces))


def _maybe_versions(conversation: Conversation, index: RecallIndex, message: int, words: set[str]) -> list[int]:
    """Later messages: those in the index that share its rarest words, and the last few, which may not be in it."""
    counts = dict(zip(ordered := sorted(words), index.holders(ordered), strict=True))
    rare = sorted((term for term in ordered if counts[term] > 1), key=counts.__getitem__)[:40]
    scores = index.scores(dict.fromkeys(rare, 1.0))
    best = np.argsort(-scores, kind="stable")[:_VERSIONS_COMPARED]
    similar = {index.entries[number].message for number in best[scores[best] > 0.4 * scores.max()].tolist()}
    latest = range(max(len(conversation) - _VERSIONS_COMPARED, index.entries[-1].message + 1), len(conversation))
    return sorted(later for later in {*similar, *latest} if later > message)
