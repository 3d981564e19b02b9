from collections.abc import Sequence
from itertools import compress

from middleware.layers.base import Block, Layer, fitting
from middleware.layers.decisions import NotesLeftOut
from middleware.layers.needs import Gathered
from middleware.layers.scene import Scene
from middleware.text.language import language
from middleware.text.quoting import line, quoted
from middleware.text.tokens import Tokenizer


class Notes(Layer, frozen=True):
    """What the operator or the app pinned to the session."""

    name = "notes"
    place = "memory"
    from_history = False
    headings = {"en": "Notes pinned to this session, for reference:", "zh": "本会话的固定备注，供参考："}

    def active(self, gathered: Gathered) -> bool:
        return bool(gathered.notes)

    def within_limit(self, notes: Sequence[str], tokenizer: Tokenizer) -> list[bool]:
        """Whether each would be sent if the budget gave the layer its whole limit, to within a few tokens."""
        heading = self.template or self.headings[language(" ".join(notes))]
        room, fits = self.limit - tokenizer.count(quoted(self.name, heading)), []
        for note in reversed(notes):
            tokens = tokenizer.count(line(f"- {note}"))
            fits.append(tokens <= room)
            room -= tokens if fits[-1] else 0
        return fits[::-1]

    def render(self, scene: Scene, limit: int) -> Block | None:
        notes = scene.gathered.notes
        frame = self.frame(scene, language(" ".join(notes)))
        newest_first = [line(f"- {note}") for note in reversed(notes)]
        kept = list(compress(newest_first, fitting(scene, newest_first, limit - frame.tokens)))
        if len(kept) < len(notes):
            scene.decisions[self.name] = NotesLeftOut(f"{len(notes) - len(kept)} pinned notes did not fit")
        return self.block(scene, frame, reversed(kept))
