"""Cases: conversations with what is expected of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import msgspec

from gateway.evaluation.measures import Dialogue
from middleware.codec import Json, dumps, fingerprint
from middleware.retrieval.filters import Filter
from middleware.text.text_protocol import is_tool_output


class Document(msgspec.Struct):
    id: str | int
    text: str
    title: str | None = None


@dataclass(frozen=True)
class Probe:
    text: str
    #: False when the conversation's own last message asks it.
    appended: bool
    category: str
    evidence: list[str]
    #: What the answer should mention, each with its accepted spellings.
    points: list[list[str]]
    avoid: list[str]
    #: Reference answers; any one will do.
    answers: list[str]
    docs: list[str]
    wrong_docs: list[str]
    #: Whether it opens a new subject.
    switch: bool | None
    #: They take the place of `evidence`. None where the whole set has none.
    quotes: list[str] | None = field(default=None, repr=False)
    #: What a judge looks for in the answer.
    rubric: list[str] = field(default_factory=list, repr=False)

    @property
    def is_labelled(self) -> bool:
        lists = (self.evidence, self.points, self.avoid, self.answers, self.docs, self.wrong_docs)
        return any((*lists, self.quotes, self.rubric)) or self.switch is not None

    @property
    def signature(self) -> str:
        """Saved baselines hold a hash of this, so its form is fixed: a newer field is added only where it is used."""
        newer = ascii((self.quotes, self.rubric)) if self.quotes or self.rubric else ""
        return "Question" + ascii(self).removeprefix(type(self).__name__) + newer


@dataclass(frozen=True)
class Case:
    dialogue: Dialogue
    questions: list[Probe] = field(default_factory=list)
    #: By the index of a user message, the slots after it, and their other accepted spellings.
    states: dict[int, Json] = field(default_factory=dict)
    aliases: dict[int, dict[str, list[str]]] = field(default_factory=dict)
    switches: list[int] | None = None
    collections: tuple[str, ...] | None = None
    filter: Filter = ()
    #: False in a replay, where only quotes are scored and no question counts as traffic.
    labelled: bool = True

    @property
    def is_agent_run(self) -> bool:
        """It has no labels, and much of it is tool output."""
        if self.questions or self.states:
            return False
        steps = list(pairwise(self.dialogue.contents))
        outputs = sum(now.role == "tool" or is_tool_output(before.text, now.text, None) for before, now in steps)
        return outputs > len(steps) / 10

    @property
    def unscored(self) -> int:
        """Its questions with no label, or 1 if it has nothing to be scored by."""
        if not self.questions:
            return int(not (self.states or self.switches is not None or self.is_agent_run))
        return sum(not question.is_labelled for question in self.questions)


@dataclass(frozen=True)
class Suite:
    name: str
    cases: list[Case]
    documents: list[Document] = field(default_factory=list)
    slot_schema: Json | None = None
    budget: int | None = None

    @property
    def digest(self) -> str:
        """Two runs can be compared only if this is equal."""
        parts = (case.dialogue.body() + dumps([probe.signature for probe in case.questions]) for case in self.cases)
        return fingerprint(*parts, dumps([[case.states, case.switches] for case in self.cases])).hex()

    @property
    def questions(self) -> list[Probe]:
        return [question for case in self.cases for question in case.questions]

    def with_questions(self, change: Callable[[Probe], Probe]) -> "Suite":
        return replace(self, cases=[replace(case, questions=[*map(change, case.questions)]) for case in self.cases])

    def suited_modes(self, searches: bool) -> list[str]:
        """The built-in modes that are made for such cases, the likeliest last."""
        if any(case.states for case in self.cases):
            return ["task"]
        questions = self.questions
        if not questions and any(case.is_agent_run for case in self.cases):
            return ["layered", "agent"]
        if searches and questions and all(question.docs for question in questions):
            return ["layered", "rag"]
        return ["summary", *(["rag"] if searches else []), "layered"]

    def first(self, cases: int | None, questions: int | None) -> "Suite":
        return replace(self, cases=[replace(case, questions=case.questions[:questions]) for case in self.cases[:cases]])
