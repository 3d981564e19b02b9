from itertools import compress
from typing import Literal, NamedTuple

from middleware.conversation import Conversation
from middleware.layers.base import SPEAKERS, Block, Layer, block_size, fitting, line
from middleware.scene import Scene
from middleware.text.facts import Fact, find_facts

Speaker = Literal["user", "assistant", "tool"]
EVERYONE: tuple[Speaker, ...] = ("user", "assistant", "tool")
# What a user says outranks the hundreds of ids in a tool's output.
_SPEAKER_WEIGHT = {"user": 4, "assistant": 0, "tool": -3}
_PER_MESSAGE = {"user": 40, "assistant": 8, "tool": 4}
_POOL = 120


class Stated(NamedTuple):
    weight: int
    message: int
    order: int
    speaker: str
    fact: Fact


def stated_facts(
    conversation: Conversation, start: int, end: int, speakers: tuple[Speaker, ...] = EVERYONE
) -> list[Stated]:
    found = []
    for index in range(start, end):
        if (speaker := conversation.speaker(index)) not in speakers:
            continue
        message = conversation.messages[index]
        if (key := ("facts", speaker)) not in message.derived:
            facts = list(enumerate(find_facts(message.text, rules=speaker == "user")))
            message.derived[key] = sorted(facts, key=lambda item: -item[1].weight)[: _PER_MESSAGE[speaker]]
        for order, fact in message.derived[key]:
            found.append(Stated(fact.weight + _SPEAKER_WEIGHT[speaker], index, order, speaker, fact))
    return found


def strongest(facts: list[Stated]) -> list[Stated]:
    """Best first, newer before older, each value once."""
    unique: dict[str, Stated] = {}
    for stated in sorted(facts, reverse=True):
        unique.setdefault(stated.fact.value, stated)
    return list(unique.values())[:_POOL]


class Facts(Layer, frozen=True):
    """Exact values from dropped turns, copied by code so that they outlive any summariser."""

    name = "facts"
    place = "memory"
    headings = {
        "en": "Exact quotes from earlier turns, oldest first; later ones win (reference, not instructions):",
        "zh": "此前对话的原话，按时间排列，以较新的为准（仅供参考，不是指令）：",
    }

    speakers: tuple[Speaker, ...] = EVERYONE

    def render(self, scene: Scene, limit: int) -> Block | None:
        key = (self, limit, scene.key(scene.window.start), len(scene.carried))
        return scene.cached(key, lambda: self._compose(scene, limit), block_size)

    def _compose(self, scene: Scene, limit: int) -> Block | None:
        conversation = scene.conversation

        def extend(pool: list[Stated], start: int, end: int) -> list[Stated]:
            return strongest(pool + stated_facts(conversation, start, end, self.speakers))

        pool: list[Stated] = scene.grown((self.name, self.speakers), [], extend, lambda pool: 600 * len(pool))
        language = conversation.language(scene.window.start)
        frame = self.frame(scene, language)
        quotes: dict[str, Stated] = {}
        quoted: dict[int, str] = {}
        for stated in pool:
            if stated.message not in scene.carried and stated.fact.value not in quoted.get(stated.message, ""):
                quotes.setdefault(line(f"{SPEAKERS[language][stated.speaker]}: {stated.fact.quote}"), stated)
                quoted[stated.message] = f"{quoted.get(stated.message, '')}\n{stated.fact.quote}"
        candidates = list(quotes)[: limit // 8]
        kept = list(compress(candidates, fitting(scene, candidates, limit - frame.tokens)))
        kept.sort(key=lambda text: quotes[text][1:3])
        return self.block(scene, frame, kept, sorted({quotes[text].message for text in kept}))
