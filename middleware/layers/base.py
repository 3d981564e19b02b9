"""What a layer is, and the delimiters that mark its text as reference."""

from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple, Self

from middleware.history.conversation import Conversation
from middleware.layers.needs import Brief, Gathered, Need
from middleware.layers.scene import Scene
from middleware.schema import Count, Section
from middleware.text.language import Language
from middleware.text.quoting import line as line

SPEAKERS: dict[Language, dict[str, str]] = {
    "en": {"user": "user", "assistant": "assistant", "tool": "tool"},
    "zh": {"user": "用户", "assistant": "助手", "tool": "工具"},
}
# Joining a block to its message adds a blank line, which can also change the tokens beside it.
JOIN_TOKENS = 2


class Block(NamedTuple):
    layer: str
    text: str
    tokens: int
    #: Indexes of the dropped messages that it quotes.
    sources: tuple[int, ...] = ()
    #: Set when the text is sent as several content parts, so that a later block can repeat the first ones.
    #: `text` may then be empty.
    parts: tuple[str, ...] = ()


class Frame(NamedTuple):
    """The text around a layer's content."""

    opening: str
    closing: str
    tokens: int


class Layer(Section, frozen=True):
    """A subclass's fields are its options in a mode's YAML."""

    name: ClassVar[str]
    #: `memory` goes before the recent turns and changes only at a cut; `turn` goes into the latest user message.
    place: ClassVar[Literal["memory", "turn"]]
    headings: ClassVar[dict[Language, str]]
    #: Whether it only ever holds text from dropped turns, and so needs no room before the first cut.
    from_history: ClassVar[bool] = True
    #: Whether a cut only adds to it. It then comes first, and stays cached through the cut.
    grows: ClassVar[bool] = False

    limit: Count = 500
    #: The limit when `auto` picked the mode.
    roomy: Count | None = None
    #: What it gets before any layer of lower priority gets anything.
    floor: Count = 0
    priority: int = 50
    #: False takes only the room that is left, which suits a layer that comes and goes.
    reserve: bool = True
    #: Replaces the heading; `{content}` stands for the layer's text.
    template: str | None = None

    def __post_init__(self) -> None:
        if self.template is not None and self.template.count("{content}") != 1:
            raise ValueError("a template must hold {content} exactly once")

    def early_needs(self, brief: Brief) -> tuple[Need, ...]:
        """What to fetch before the cut is placed, because routing or the cut depends on it."""
        return ()

    def needs(self, scene: Scene, limit: int) -> tuple[Need, ...]:
        """What to fetch once the cut is known. `limit` is the room reserved for the layer."""
        return ()

    def holds_from(self, gathered: Gathered) -> int | None:
        """A position from which history should stay uncut, as far as the budget allows."""
        return None

    def active(self, gathered: Gathered) -> bool:
        """Whether to reserve room. It should not change from turn to turn, or the cuts would move."""
        return True

    def sized(self, gathered: Gathered) -> Self:
        """The layer with no more room than it can use. Like `active`, this should not change from turn to turn."""
        return self

    def render(self, scene: Scene, limit: int) -> Block | None:
        raise NotImplementedError

    def frame(self, scene: Scene, language: Language) -> Frame:
        def compute() -> Frame:
            before, after = (self.template or self.headings[language] + "\n{content}").split("{content}")
            after = after.strip("\n")
            opening = f'<context kind="{self.name}">\n{before}'
            closing = f"{after}\n</context>" if after else "</context>"
            return Frame(opening, closing, tokenizer.count(opening) + tokenizer.count(closing) + JOIN_TOKENS)

        tokenizer = scene.conversation.tokenizer
        return scene.cached((self.name, self.template, language, tokenizer), compute, lambda _: 500)

    def block(self, scene: Scene, frame: Frame, lines: Iterable[str], sources: Iterable[int] = ()) -> Block | None:
        """`lines` are made by `line`."""
        content = "".join(lines)
        if not content:
            return None
        text = frame.opening + content + frame.closing
        tokens = scene.conversation.tokenizer.count(text) + JOIN_TOKENS
        return Block(self.name, text, tokens, tuple(sources))


def speaker_label(conversation: Conversation, index: int, language: Language) -> str:
    role, name = SPEAKERS[language][conversation.speaker(index)], conversation.name(index)
    return f"{role} ({name})" if name else role


def fitting(scene: Scene, lines: Iterable[str], room: int) -> list[bool]:
    """For lines in order of importance, whether each fits in `room` after those before it."""
    fits = []
    for text in lines:
        tokens = scene.conversation.tokenizer.count(text) if room > 0 else 1
        fits.append(tokens <= room)
        room -= tokens if fits[-1] else 0
    return fits


def block_size(block: Block | None) -> int:
    return 0 if block is None else 4 * len(block.text)
