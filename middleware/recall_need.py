"""How much recall a turn deserves. Recalled tokens are never cached, so each one costs full price."""

from typing import NamedTuple

from middleware.conversation import Conversation
from middleware.message import Message
from middleware.prices import Prices
from middleware.text.intent import asking_part, edges, is_small_talk, refers_back
from middleware.text.terms import terms

# A message that is this much question is a request for information, not chat that ends in a question.
_MOSTLY = 0.6
_KEYWORD_QUERY_TOKENS = 14
_TURNS_CONSIDERED = 30
_LEAST_USEFUL = 600
# The share of what dropping history saves that recall may spend, for clear and for passing questions.
_SPEND_ON_QUESTIONS = 0.75
_SPEND_IN_PASSING = 0.3


class Need(NamedTuple):
    reason: str
    clear: bool
    #: The words that ask.
    focus: str


def need_of(message: Message) -> Need | None:
    if "need" not in message.derived:
        message.derived["need"] = _need(message)
    need: Need | None = message.derived["need"]
    return need


def _need(message: Message) -> Need | None:
    text = edges(message.text).strip()
    if is_small_talk(text):
        return None
    if asking := asking_part(text):
        if refers_back(text):
            return Need("refers back", True, asking)
        mostly = len(asking) >= _MOSTLY * len(text) or len(terms(asking)) >= _MOSTLY * len(terms(text)) > 0
        return Need("asks a question" if mostly else "asks in passing", mostly, asking)
    if refers_back(text):
        return Need("mentions something earlier", False, text)
    if message.tokens <= _KEYWORD_QUERY_TOKENS and text[-1].isalnum():
        return Need("reads like a search", False, text)
    return None


def allowance(conversation: Conversation, need: Need, dropped_tokens: int, prices: Prices) -> int:
    """Tokens that this turn may recall while the conversation still costs less than it would untouched."""
    saved = dropped_tokens * prices.read
    if not need.clear:
        return int(saved * _SPEND_IN_PASSING)
    if need.reason == "refers back":
        return dropped_tokens * 2
    earlier = (need_of(conversation.messages[turn]) for turn in conversation.turns[-_TURNS_CONSIDERED - 1 : -1])
    asked = sum(other is not None and other.clear for other in earlier)
    how_often = (asked + 1) / (min(len(conversation.turns) - 1, _TURNS_CONSIDERED) + 1)
    return max(int(saved * _SPEND_ON_QUESTIONS / how_often), _LEAST_USEFUL)
