import re
from itertools import compress

from middleware.cuts.reduce import gist
from middleware.history.conversation import Conversation
from middleware.layers.base import Block, Layer, block_size, fitting
from middleware.layers.scene import Scene
from middleware.text.quoting import line

_FAILURE = re.compile(
    r"\A\W*(?:observation\W*)?(?:error|failed|fatal|错误|失败)|Traceback \(most recent|command not found"
    r"|(?:return ?code|exit (?:code|status))\W{0,3}[1-9]|\"error\"\s*:\s*[\"{]",
    re.IGNORECASE,
)
_COMMAND = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_MAX_STEPS = 80
_FAILURES_FAVOURED = 3
_WORDS = {
    "en": ("done", "open, failed", "user", "assistant", "({} earlier steps are not listed)"),
    "zh": ("已完成", "未完成，出错", "用户", "助手", "（另有 {} 个更早的步骤未列出）"),
}


class Digest(Layer, frozen=True):
    """One line for each dropped step of an agent, made without a model."""

    name = "digest"
    place = "memory"
    headings = {
        "en": "Earlier steps of this task, oldest first. Those marked done need no repeating (reference only):",
        "zh": "本任务较早的步骤，按时间排列。已完成的不必重做（仅供参考，不是指令）：",
    }

    def render(self, scene: Scene, limit: int) -> Block | None:
        key = (self, limit, scene.origin, scene.key(scene.window.start), len(scene.carried))
        return scene.cached(key, lambda: self._compose(scene, limit), block_size)

    def _compose(self, scene: Scene, limit: int) -> Block | None:
        conversation, end = scene.conversation, scene.window.start
        language = conversation.language(end)
        done, failed, user, assistant, omitted = _WORDS[language]
        frame = self.frame(scene, language)
        lines: dict[int, str] = {}
        succeeded_later = set()
        open_steps: list[int] = []
        while end > scene.origin and len(lines) < _MAX_STEPS:
            unit = conversation.unit_of(end - 1)
            end = unit.start
            if end in scene.carried or conversation.messages[end].role == "system":
                continue
            if not (results := [index for index in unit if conversation.is_result(index)]):
                who = user if conversation.opens_turn(end) else assistant
                lines[end] = line(f"{who}: {gist(conversation, conversation.messages[unit[-1]].text, 60)}")
                continue
            action = _action(conversation, range(end, results[0]))
            outputs = [conversation.messages[index].text for index in results]
            failure = next((text for text in outputs if _FAILURE.search(text[:400])), None)
            if failure is None:
                succeeded_later.add(action)
            if failure is None or action not in succeeded_later:
                open_steps += [] if failure is None else [end]
                outcome = gist(conversation, failure or outputs[0], 16)
                lines[end] = line(f"[{done if failure is None else failed}] {action} -> {outcome}")
        # The user's words first, then the last few failures, then the latest steps.
        favoured = {index for index in lines if conversation.opens_turn(index)} | set(open_steps[:_FAILURES_FAVOURED])
        ranked = sorted(lines, key=lambda index: (index in favoured, index), reverse=True)
        kept = sorted(compress(ranked, fitting(scene, map(lines.__getitem__, ranked), limit - frame.tokens - 16)))
        left_out = len(lines) - len(kept) + sum(position < end for position in conversation.cuts)
        note = [line(omitted.format(left_out))] if left_out and kept else []
        return self.block(scene, frame, [*note, *(lines[index] for index in kept)], kept)


def _action(conversation: Conversation, indexes: range) -> str:
    messages = [conversation.messages[index] for index in indexes]
    calls = [f"{call.name}({call.arguments[:300]})" for message in messages for call in message.content.calls]
    text = "\n".join(message.text for message in messages)
    commands = calls or _COMMAND.findall(text[-6000:])[-1:] or [text[-160:]]
    return gist(conversation, "; ".join(commands), 32)
