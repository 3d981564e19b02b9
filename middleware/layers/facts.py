from itertools import compress

from middleware.layers.base import Block, Layer, block_size, fitting, speaker_label
from middleware.layers.scene import Scene
from middleware.memory.stated_facts import EVERYONE, Speaker, Stated, stated_facts, strongest
from middleware.text.quoting import line

# The weightiest facts are worth repeating after a long record. The lesser ones give way to what it lacks.
_ALREADY_SHOWN = 4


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
        window = scene.window
        key = (self, limit, window.start, scene.key(window.edge), tuple(scene.carried), scene.quoted_key())
        return scene.kept(self.name, key, lambda: self._compose(scene, limit), block_size, lasting=True)

    def _compose(self, scene: Scene, limit: int) -> Block | None:
        conversation = scene.conversation

        def extend(pool: list[Stated], start: int, end: int) -> list[Stated]:
            return strongest(pool + stated_facts(conversation, start, end, self.speakers), by_name=True)

        slot = self.name, self.speakers
        pool: list[Stated] = scene.grown(slot, list, extend, lambda pool: 550 * len(pool), lasting=True)
        language = conversation.language(scene.window.start)
        frame = self.frame(scene, language)
        quotes: dict[str, Stated] = {}
        quoted: dict[int, str] = {}

        def penalty(stated: Stated) -> int:
            return _ALREADY_SHOWN * scene.shows(stated.message, stated.fact.value)

        for stated in strongest(pool, by_name=True, penalty=penalty) if scene.quoted else pool:
            dropped = stated.message < scene.window.start and stated.message not in scene.carried
            if dropped and stated.fact.value not in quoted.get(stated.message, ""):
                speaker = speaker_label(conversation, stated.message, language)
                quotes.setdefault(line(f"{speaker}: {stated.fact.quote}"), stated)
                quoted[stated.message] = f"{quoted.get(stated.message, '')}\n{stated.fact.quote}"
        candidates = list(quotes)[: limit // 8]
        kept = list(compress(candidates, fitting(scene, candidates, limit - frame.tokens)))
        kept.sort(key=lambda text: quotes[text][1:3])
        return self.block(scene, frame, kept, sorted({quotes[text].message for text in kept}))
