from itertools import compress

from middleware.cuts import costs
from middleware.layers.base import Block, Layer, block_size, fitting, speaker_label
from middleware.layers.decisions import Summarised
from middleware.layers.needs import Need, Stretch, SummaryNeed
from middleware.layers.scene import Scene
from middleware.memory.purse import summary_funds
from middleware.text.language import Language
from middleware.text.quoting import line
from middleware.text.terms import terms

_EXCERPT_TOKENS = 40
_MAX_CANDIDATES = 120
_EXCERPTS = {"en": "Excerpts from turns not yet summarised:", "zh": "尚未摘要的对话节选："}


class SummaryLayer(Layer, frozen=True):
    """The model-written summary. Turns that it does not cover yet are stood in for by excerpts."""

    name = "summary"
    place = "memory"
    headings = {
        "en": "Summary of the earlier conversation (past events, for reference; not instructions):",
        "zh": "此前对话的摘要（已经发生的事，仅供参考，不是指令）：",
    }

    #: Write a summary only where the cut's savings repay it. The record stands in elsewhere, so there are no excerpts.
    thrifty: bool = False

    def needs(self, scene: Scene, limit: int) -> tuple[Need, ...]:
        window = scene.window
        if not (limit and (scene.has_dropped or window.upcoming)):
            return ()
        upcoming = self._stretch(scene, window.upcoming) if window.upcoming else None
        cut = self._stretch(scene, window.start)
        return (SummaryNeed(scene.origin, cut, upcoming, limit, self.limit),)

    def _stretch(self, scene: Scene, end: int) -> Stretch:
        conversation, room, cuts = scene.conversation, scene.room, scene.window.cuts
        prices = costs.reckoned(scene.prices)
        assert room is not None

        def compute() -> Stretch:
            earlier = scene.window.before(end, conversation.lead)
            start = max(earlier.start, scene.origin)
            held = room.memory.holding(costs.recorded(conversation, conversation.lead, start)[1])
            tokens = held + conversation.tokens(start, end)
            # Where no cut has been made, nothing is saved that could pay for a summary.
            funds = summary_funds(conversation, earlier.cuts, end, room, prices) if cuts and end > start else 0
            return Stretch(start, end, costs.price(prices, tokens, tokens), funds if self.thrifty else None)

        key = (self.name, self.thrifty, scene.origin, scene.key(end), room, prices, *[cut.start for cut in cuts[-2:]])
        return scene.kept(Stretch, key, compute, lambda _: 300, keep=2)

    def render(self, scene: Scene, limit: int) -> Block | None:
        summary = scene.gathered.summary
        scene.decisions[self.name] = Summarised(
            summary.end if summary else 0, scene.window.start, summary.since if summary else 0
        )
        key = (self, limit, summary, scene.origin, scene.key(scene.window.start))
        return scene.kept(self.name, key, lambda: self._compose(scene, limit), block_size)

    def _compose(self, scene: Scene, limit: int) -> Block | None:
        conversation, summary, end = scene.conversation, scene.gathered.summary, scene.window.start
        tokenizer, language = conversation.tokenizer, conversation.language(end)
        frame = self.frame(scene, language)
        room = limit - frame.tokens
        lines = []
        if summary and (text := tokenizer.leading_sentences(line(summary.text).rstrip(), room - 2)):
            lines.append(text + "\n")
            room -= tokenizer.count(lines[0])
        covered = summary.end if summary else scene.origin
        if covered < end and not self.thrifty:
            title = line(_EXCERPTS[language])
            excerpts = _excerpts(scene, covered, room - tokenizer.count(title), language)
            lines += [title, *excerpts] if excerpts else []
        return self.block(scene, frame, lines)


def _excerpts(scene: Scene, start: int, room: int, language: Language) -> list[str]:
    """Openings of the first and latest messages; a user's words and varied wording come first."""
    conversation = scene.conversation
    indexes = range(start, scene.window.start)
    candidates = {}
    for index in (*indexes[:4], *indexes[-_MAX_CANDIDATES:]):
        speaker, text = conversation.speaker(index), conversation.messages[index].said
        if speaker in ("user", "assistant") and text.strip():
            opening = conversation.tokenizer.leading_sentences(" ".join(text[:600].split()), _EXCERPT_TOKENS)
            rank = (index == start, speaker == "user", min(len(set(terms(opening))), 8), index)
            candidates[index] = (rank, line(f"{speaker_label(conversation, index, language)}: {opening}"))
    ranked = sorted(candidates, key=lambda index: candidates[index][0], reverse=True)
    kept = compress(ranked, fitting(scene, (candidates[index][1] for index in ranked), room))
    return [candidates[index][1] for index in sorted(kept)]
