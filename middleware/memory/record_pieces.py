"""What each dropped message leaves in the record: a user's sentences word for word, and a label for the rest."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from middleware.cuts.costs import FRAMING_TOKENS, LABEL_TOKENS, PASTED_TOKENS
from middleware.history.conversation import Conversation
from middleware.text.blocks import Kind, Span, list_items, spans
from middleware.text.language import Language, language
from middleware.text.sentences import sentences
from middleware.text.standing import CONSTRAINT, standing
from middleware.text.terms import codes, roots
from middleware.text.tokens import Tokenizer
from middleware.wire.message import Message

_SMALL_BLOCK = 60
_LONGEST_SENTENCE = 250
_STATEMENTS_IN_A_PASTE = 3
_SCANNED = 12_000
# A short answer such as "the second one" means nothing without what was offered, so that label is longer.
_SHORT_ANSWER, _OFFER_TOKENS, _ITEM_TOKENS = 16, 70, 8
_SHORT_LIST, _CHOICE_CHARACTERS = 200, 80
_WORDS_OF_A_COURTESY = 3
_LEFT_OUT: dict[Language, dict[Kind, str]] = {
    "en": {
        "code": "[code, {} lines]",
        "table": "[table, {} lines]",
        "log": "[log, {} lines]",
        "prose": "[long text, {} characters]",
    },
    "zh": {"code": "[代码，{} 行]", "table": "[表格，{} 行]", "log": "[日志，{} 行]", "prose": "[长文，{} 字]"},
}
_MEDIA = "[media]"
#: The standing of a sentence until it is known to stay.
_UNREAD = -1.0


class Part(NamedTuple):
    text: str
    #: An estimate.
    tokens: int
    #: None for a label, which is not the user's own words.
    standing: float | None = None
    #: As `codes`.
    terms: bytes = b""


class Piece(NamedTuple):
    message: int
    #: Its place among the `of` parts of its message.
    place: int
    of: int
    part: Part


def is_recorded(conversation: Conversation, index: int) -> bool:
    message, speaker = conversation.messages[index], conversation.speaker(index)
    if speaker != "assistant":
        return speaker == "user"
    # What is said on the way to a tool call is overtaken by the turn's closing reply.
    return not (message.content.calls or conversation.is_result(index + 1)) and bool(message.said.strip())


def stays_whole(message: Message) -> bool:
    """Whether a user's message is plain words, of which its parts would leave nothing out."""
    if message.tokens > PASTED_TOKENS or message.content.media or not message.text.strip():
        return False
    return all(span.kind == "prose" for span in spans(message.text.strip()))


def parts_of(conversation: Conversation, index: int) -> tuple[Part, ...]:
    """Of a message that `is_recorded`. A reply has one, its label."""
    if (message := conversation.messages[index]).role == "user":
        return _users(conversation, message)
    brief = conversation.opens_turn(index + 1) and conversation.messages[index + 1].tokens <= _SHORT_ANSWER
    return _label(conversation, message, brief)


def _users(conversation: Conversation, message: Message) -> tuple[Part, ...]:
    return users_parts(conversation.tokenizer, message.text.strip(), message.tokens, bool(message.content.media))


def users_parts(tokenizer: Tokenizer, text: str, total_tokens: int, has_media: bool = False) -> tuple[Part, ...]:
    parts = unread_parts(tokenizer, text, total_tokens, has_media)
    return tuple([_read(part) if part.standing == _UNREAD else part for part in parts])


def unread_parts(tokenizer: Tokenizer, text: str, total_tokens: int, has_media: bool = False) -> list[Part]:
    """With no standing or terms yet, which are the dear part."""
    density = total_tokens / max(len(text), 1)
    parts = [Part(f"{_MEDIA} ", 3)] if has_media else []
    found = spans(text)
    tongue = language(text) if len(found) > 1 or total_tokens > _SMALL_BLOCK else "en"  # only labels need it
    for span in found:
        tokens = len(span.text) * density
        if span.kind == "prose":
            said = _statements(span.text) if tokens <= PASTED_TOKENS else _framing(tokenizer, span, density)
            parts += [part if isinstance(part, Part) else _unread(part, density) for part in said]
        elif tokens <= _SMALL_BLOCK:
            parts.append(Part(span.text, round(tokens), 0, codes(roots(span.text))))
        else:
            parts.append(Part(_left_out(span, tongue) + "\n" * span.text.endswith("\n"), 7))
    return _within_the_limit(parts, tongue)


def _within_the_limit(parts: list[Part], tongue: Language) -> list[Part]:
    """A paste in many small blocks is still a paste."""
    if sum(part.tokens for part in parts) <= 2 * PASTED_TOKENS:
        return parts
    head, tail = len(_leading(parts, PASTED_TOKENS // 2)), len(_leading(reversed(parts), PASTED_TOKENS // 2))
    middle = Span("prose", "".join(part.text for part in parts[head : len(parts) - tail]))
    return [*parts[:head], Part(_left_out(middle, tongue) + " ", 7), *parts[len(parts) - tail :]]


def _leading(parts: Iterable[Part], room: int) -> list[Part]:
    kept = []
    for part in parts:
        if (room := room - part.tokens) < 0:
            break
        kept.append(part)
    return kept


def _statements(text: str) -> list[str]:
    """Sentences, with what follows a semicolon kept on."""
    found: list[str] = []
    for said in sentences(text):
        if found and found[-1].rstrip(" ").endswith((";", "；")):
            found[-1] += said
        else:
            found.append(said)
    return found


def _unread(sentence: str, density: float) -> Part:
    return Part(sentence, round(len(sentence) * density) or 1, _UNREAD)


def _read(part: Part) -> Part:
    return Part(part.text, part.tokens, standing(part.text), codes(set(roots(part.text))))


def _framing(tokenizer: Tokenizer, span: Span, density: float) -> list[str | Part]:
    """The sentences that open and close a long text, and any in between with which the user binds the assistant."""
    text = span.text
    head = tokenizer.leading_sentences(text, FRAMING_TOKENS)
    ending = sentences(tokenizer.tail(text, FRAMING_TOKENS))
    tail = "".join(ending[1:] or ending)
    middle = text[len(head) : len(text) - len(tail)]
    scanned = middle if len(middle) <= _SCANNED else f"{middle[: _SCANNED // 2]}\n{middle[-_SCANNED // 2 :]}"
    short = [said for said in sentences(scanned) if len(said) * density < _LONGEST_SENTENCE / 4]
    binding = islice(
        (f"{said.strip()} … " for said in short if standing(said) > CONSTRAINT + 1.4), _STATEMENTS_IN_A_PASTE
    )
    label = Part(f" {_left_out(Span('prose', middle), language(text))} ", 8)
    return [*sentences(head), label, *binding, *sentences(tail)]


def _left_out(span: Span, tongue: Language) -> str:
    return _LEFT_OUT[tongue][span.kind].format(len(span.text) if span.kind == "prose" else span.lines)


def _label(conversation: Conversation, message: Message, answered_briefly: bool) -> tuple[Part, ...]:
    text, tokenizer = message.said.strip(), conversation.tokenizer
    found = spans(text[:_SCANNED])
    prose = "\n".join([span.text for span in found if span.kind == "prose"]).strip()
    label = " ".join(prose.split()) if message.tokens <= LABEL_TOKENS + 4 else _opening(conversation, prose)
    items = list_items(prose)
    offers_choices = len(items) > 1 and message.tokens <= _SHORT_LIST and max(map(len, items)) <= _CHOICE_CHARACTERS
    if (answered_briefly or offers_choices) and message.tokens > LABEL_TOKENS + 4:
        if len(items) > 1:
            heads = (tokenizer.head(item.replace("*", ""), _ITEM_TOKENS) for item in items[:10])
            label += " " + tokenizer.head("; ".join(f"{n}) {head}" for n, head in enumerate(heads, 1)), _OFFER_TOKENS)
        elif prose.endswith(("?", "？")) and (asked := sentences(prose[-300:])[-1].strip()) not in label:
            label += f" {asked}"
    made = [span for span in found if span.kind != "prose"][:2]
    label = " ".join([label, *(_left_out(span, language(prose)) for span in made)]).strip()
    return (Part(label, tokenizer.count(label) + 2),)


def _opening(conversation: Conversation, prose: str) -> str:
    """From the first sentence that says more than "Certainly!"."""
    said = sentences(prose[:400])
    if len(said) > 1 and len(said[0].split()) <= _WORDS_OF_A_COURTESY and said[0].rstrip().endswith(("!", "！")):
        said = said[1:]
    text = " ".join("".join(said).split())
    head = conversation.tokenizer.head(text, LABEL_TOKENS - 6)
    # Half a word or half a number would be a wrong quote.
    whole = head if head == text or " " not in head[-20:] else head[: head.rindex(" ")]
    return whole if head == text else whole.rstrip("0123456789.,") + "…"
