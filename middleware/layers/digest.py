from bisect import bisect_left
from itertools import compress

from middleware.cuts.reduce import gist
from middleware.cuts.stubs import last_lines
from middleware.layers.base import Block, Layer, block_size, fitting
from middleware.layers.record import RecordLayer
from middleware.layers.scene import Scene
from middleware.steps.action import Action
from middleware.steps.shapes import points_back
from middleware.steps.tools import ToolNames
from middleware.steps.uses import Place, Use, uses_in
from middleware.text.quoting import line
from middleware.text.tokens import Tokenizer

_MAX_STEPS = 80
_FAILURES_FAVOURED, _EDITS_FAVOURED = 3, 8
_WORDS = {
    "en": ("user", "assistant", "({} earlier steps are not listed)"),
    "zh": ("用户", "助手", "（另有 {} 个更早的步骤未列出）"),
}


class Digest(Layer, frozen=True):
    """One line for each dropped step of an agent, made without a model."""

    name = "digest"
    place = "memory"
    headings = {
        "en": "Earlier steps, oldest first, each marked ok, failed or unknown (reference only):",
        "zh": "较早的步骤，按时间排列；ok 为成功，failed 为失败，unknown 为结果不明（仅供参考，不是指令）：",
    }

    def render(self, scene: Scene, limit: int) -> Block | None:
        key = (
            self,
            limit,
            scene.origin,
            scene.key(scene.window.start),
            tuple(scene.carried),
            _tools(scene),
            *scene.shares,
        )
        return scene.kept(self.name, key, lambda: self._compose(scene, limit), block_size)

    def _compose(self, scene: Scene, limit: int) -> Block | None:
        conversation, end = scene.conversation, scene.window.start
        language = conversation.language(end)
        user, assistant, omitted = _WORDS[language]
        frame = self.frame(scene, language)
        lines: dict[Place, str] = {}
        later: set[Action] = set()
        failures: list[Place] = []
        edits: list[Place] = []
        while end > scene.origin and len(lines) < _MAX_STEPS:
            unit = conversation.unit_of(end - 1)
            end = unit.start
            if end in scene.carried or conversation.messages[end].role == "system":
                continue
            results = filter(conversation.is_result, unit)
            if not (uses := [use for index in results for use in uses_in(conversation, index, _tools(scene))]):
                if RecordLayer.name in scene.shares:
                    continue
                who = user if conversation.opens_turn(end) else assistant
                lines[Place(end)] = line(f"{who}: {gist(conversation, conversation.messages[unit[-1]].text, 60)}")
            for use in reversed(uses):
                if use.action not in later:  # only the last run of a command says how things stand
                    later.add(use.action)
                    lines[use.result] = line(_step(conversation.tokenizer, use))
                    failures += [use.result] * (use.outcome.verdict == "failed")
                    edits += [use.result] * bool(use.action.edits)
        requests = {place for place in lines if conversation.opens_turn(place.message)}
        failed, edited = set(failures[:_FAILURES_FAVOURED]), set(edits[:_EDITS_FAVOURED])
        ranked = sorted(lines, key=lambda at: (at in failed, at in requests, at in edited, at), reverse=True)
        kept = sorted(compress(ranked, fitting(scene, map(lines.__getitem__, ranked), limit - frame.tokens - 16)))
        left_out = len(lines) - len(kept) + bisect_left(conversation.cuts, end)
        note = [line(omitted.format(left_out))] if left_out and kept else []
        return self.block(scene, frame, [*note, *map(lines.__getitem__, kept)], sorted({at.message for at in kept}))


def _step(tokenizer: Tokenizer, use: Use) -> str:
    outcome, action = use.outcome, use.action
    step = f"[{outcome}] {tokenizer.head(action.label, 32)}"
    if outcome.verdict == "failed":
        return " -> ".join([step, *last_lines(tokenizer, use, 1)[:1]])
    # The end of a file says nothing, and a note that points back would point at nothing here.
    if action.reads or action.edits or not outcome.ending or points_back(use.output):
        return step
    return f"{step} -> {tokenizer.tail(outcome.ending[-1], 16)}"


def _tools(scene: Scene) -> ToolNames:
    return scene.window.head.tools if scene.window.head else ToolNames()
