from itertools import compress

from msgspec.structs import replace

from middleware.layers.base import Block, Layer, fitting
from middleware.layers.decisions import TaskShown
from middleware.layers.needs import Brief, Gathered, Need, TaskNeed
from middleware.layers.scene import Scene
from middleware.text.quoting import line
from middleware.wire.base import as_text

_WORDS = {
    "en": {
        "task": "Task: {}",
        "paused": "The task is paused for a side question and resumes afterwards.",
        "behind": "The latest messages are not reflected here yet; where they differ, they win.",
        "missing": "Still needed: {}",
        "replaced": "Replaced, no longer valid: {} was {}",
    },
    "zh": {
        "task": "任务：{}",
        "paused": "任务因插入的问题暂停，之后继续。",
        "behind": "最新的消息尚未计入；如有不同，以最新消息为准。",
        "missing": "还需要：{}",
        "replaced": "已被替换，不再有效：{} 原为 {}",
    },
}


class Task(Layer, frozen=True):
    """The slots of an unfinished task. They change from turn to turn, so they go with the turn."""

    name = "task"
    place = "turn"
    from_history = False
    headings = {
        "en": "Task state: the user's latest confirmed values. Do not ask again for what is filled.",
        "zh": "任务状态：用户最新确认的信息。已填写的内容不要再问。",
    }

    def early_needs(self, brief: Brief) -> tuple[Need, ...]:
        return (TaskNeed(always=True),)

    def holds_from(self, gathered: Gathered) -> int | None:
        """Turns that the state does not cover yet speak for themselves."""
        return gathered.task.end if gathered.task else None

    def render(self, scene: Scene, limit: int) -> Block | None:
        conversation, state = scene.conversation, scene.gathered.task
        if state is None:
            return None
        decision = TaskShown(state.task, state.status, state.slots, state.end)
        scene.decisions[self.name] = decision
        if not (state.unfinished and (state.slots or state.missing)):
            return None
        language = conversation.language(conversation.current_turn + 1)
        words, frame = _WORDS[language], self.frame(scene, language)
        texts = [words["task"].format(state.task)] if state.task else []
        texts += [words["paused"]] if state.status == "paused" else []
        texts += [words["behind"]] if state.end <= conversation.current_turn else []
        texts += [f"- {name}: {as_text(value)}" for name, value in state.slots.items()]
        essential = len(texts)
        texts += [words["missing"].format(", ".join(state.missing))] if state.missing else []
        for name, values in state.replaced.items():
            texts.append(words["replaced"].format(name, "; ".join(map(as_text, values))))
        lines = [line(" ".join(text.splitlines())) for text in texts]
        fits = fitting(scene, lines, limit - frame.tokens)
        if not all(fits[:essential]):
            scene.decisions[self.name] = replace(decision, warning="the task state did not fit its layer")
        return self.block(scene, frame, compress(lines, fits))
