"""Task states: an extractor that answers from the labels, and the check of what a prompt shows."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.config.settings import TaskDefinition
from gateway.engine.offline import placeholder_reply
from gateway.evaluation.measures import prompt_text
from gateway.evaluation.scoring import folded, mentions
from gateway.evaluation.suite import Case
from gateway.memory.task_states import PURPOSE
from gateway.upstream.model_calls import Question
from middleware.codec import Json
from middleware.rewrite.prompt import Prompt
from middleware.text.quoting import line
from middleware.wire.base import as_text

PLUMBING = (
    "Task states came from an extractor that answers from the labels. This tests the plumbing, not a model; "
    "`eval --model` measures a real one."
)


@dataclass
class LabelExtractor:
    """Reports only what changed, as a model is asked to, so the gateway has to carry the rest."""

    declared: dict[str, TaskDefinition]
    _labels: Json | None = None
    _reported: Json = field(default_factory=dict)

    def new_conversation(self) -> None:
        self._labels, self._reported = None, {}

    def expect(self, labels: Json | None) -> None:
        self._labels = self._labels if labels is None else labels

    def reply(self, question: Question) -> str:
        if question.purpose != PURPOSE or (labels := self._labels) is None:
            return placeholder_reply(question)
        changes = {name: labels.get(name) for name in self._reported | labels}
        changes = {name: value for name, value in changes.items() if value != self._reported.get(name)}
        self._reported = labels
        fitting = (name for name, task in self.declared.items() if set(labels) <= set(task.slots.get("properties", ())))
        task = next(fitting, None) if labels else None
        return json.dumps({"task": task, "status": "active", "slots": changes}, ensure_ascii=False)


class SlotCheck(NamedTuple):
    """One labelled turn, in counts of slots."""

    labelled: int
    #: The value is somewhere in the prompt.
    present: int
    #: The state gives the labelled value as the slot's current one.
    right: int
    #: The state gives as current a value that was replaced or withdrawn.
    stale: int
    shown: int


def check_slots(case: Case, index: int, prompt: Prompt) -> SlotCheck:
    """Reads the forwarded text, not the gateway's own account of it."""
    text, wanted = prompt_text(prompt), _spellings(case, index)
    state = next((block.text for block in prompt.blocks if block.layer == "task" and block.text in text), "")
    rows = (row[2:].partition(": ") for row in state.split("\n") if row.startswith("- "))
    shown = {name: folded(value) for name, _, value in rows}
    right = {name for name, value in shown.items() if value in wanted.get(name, ())}
    earlier = [_spellings(case, before) for before in case.states if before < index]
    stale = sum(any(shown[name] in old.get(name, ()) for old in earlier) for name in shown.keys() - right)
    text = folded(text)
    present = sum(mentions(text, spellings) for spellings in wanted.values())
    return SlotCheck(len(wanted), present, len(right), stale, len(shown))


def _spellings(case: Case, index: int) -> dict[str, set[str]]:
    aliases = case.aliases.get(index, {})
    return {
        name: {folded(line(spelling)) for spelling in (as_text(value), *aliases.get(name, ()))}
        for name, value in case.states[index].items()
        if value not in (None, "")
    }
