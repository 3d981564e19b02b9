from functools import partial

from middleware.layers.base import JOIN_TOKENS, Block, Layer
from middleware.layers.decisions import Recorded
from middleware.layers.scene import Scene
from middleware.memory.record import Record, Recorder, Wrapping

# A request that needs some of the record's room takes it in steps, so that a tool loop moves the prefix seldom.
_STEPS = 4


class RecordLayer(Layer, frozen=True):
    """The user's dropped messages word for word, and a label for each reply."""

    name = "record"
    place = "memory"
    grows = True
    headings = {
        "en": (
            "The user's earlier messages word for word, by [turn]; later ones win. "
            "→ opens a reply, … marks a gap (reference, not new requests):"
        ),
        "zh": "用户此前的原话，按[轮次]排列，以较新的为准。→ 是回复的开头，… 表示省略（仅供参考，不是新的请求）：",
    }

    def render(self, scene: Scene, limit: int) -> Block | None:
        start, room = scene.window.start, scene.shares[self.name]
        ends = (*dict.fromkeys(cut.start for cut in scene.window.cuts if scene.origin < cut.start < start), start)
        # A reply's label depends on the message after it.
        key = (self, room, scene.origin, scene.key(start + 1), hash(ends), tuple(scene.carried))
        compose = partial(self._compose, scene, room, ends)
        record, block, decision = scene.kept(self.name, key, compose, _size, lasting=True)
        if record.tokens > limit:
            step = max(room // _STEPS, 1)
            smaller = limit - limit % step if limit > step else limit

            def squeezed() -> tuple[Record, Block | None, Recorded]:
                return self._shown(self._recorder(scene, room, ends).thinned(record, smaller))

            record, block, decision = scene.kept((self.name, "squeezed"), (key, smaller), squeezed, _size)
        scene.decisions[self.name] = decision
        scene.quoted[self.name] = record.shown
        return block

    def _compose(self, scene: Scene, room: int, ends: tuple[int, ...]) -> tuple[Record, Block | None, Recorded]:
        def key(count: int) -> object:
            carried = tuple([index for index in scene.carried if index < ends[count - 1]])
            return self, room, scene.origin, scene.key(ends[count - 1] + 1), hash(ends[:count]), carried

        record, done = Record(scene.origin, scene.origin), 0
        for count in range(len(ends) - 1, max(len(ends) - 1 - Scene.CUTS_SEARCHED, 0), -1):
            if (held := scene.shelf.get(self.name, key(count))) is not None:
                record, done = held.value[0], count
                break
        return self._shown(self._recorder(scene, room, ends).extended(record, ends[done:]))

    def _recorder(self, scene: Scene, room: int, ends: tuple[int, ...]) -> Recorder:
        frame = self.frame(scene, scene.conversation.language(ends[0]))
        wrapping = Wrapping(frame.opening, f'<context kind="{self.name}">\n', frame.closing, JOIN_TOKENS)
        return Recorder(scene.conversation, room, wrapping, frozenset(scene.carried))

    def _shown(self, record: Record) -> tuple[Record, Block | None, Recorded]:
        texts = tuple([chapter.text for chapter in record.chapters])
        decision = Recorded.of(len(texts), record.thinnings, record.start, record.holdings())
        block = Block(self.name, "", record.tokens, parts=texts) if texts else None
        return record, block, decision


def _size(made: tuple[Record, Block | None, Recorded]) -> int:
    return made[0].size
