"""Reads a file of cases, and the documents and schema beside it. docs/evaluation.md describes the format."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gateway.errors import UsageError
from gateway.evaluation.measures import Dialogue
from gateway.evaluation.records import Record, read_json, read_records
from gateway.evaluation.suite import Case, Document, Probe, Suite
from middleware.codec import Json
from middleware.retrieval.filters import parse_filter
from middleware.wire import CHAT, RESPONSES, wire_of
from middleware.wire.base import ROLES

T = TypeVar("T")

EXAMPLE = "example"
_EXAMPLE_FILE = Path(__file__).parents[1] / "examples" / "cases.jsonl"
#: The shipped conversations are short, so modes differ on them only under a small budget.
EXAMPLE_BUDGET = 1500
_REQUEST_FIELDS = ("model", "tools", "functions", "tool_choice", "response_format", "instructions", "system")
_AS_TYPED = str.maketrans("‘’“”\u00a0\u202f\u3000\n\t", "''\"\"     ")
_QUOTED = ("question", "quotes")
Scalar = str | int | float


class _Labels(msgspec.Struct):
    question: str | None = None
    evidence: list[int | str] | int | str | None = None
    quotes: list[str] | str | None = None
    rubric: list[Scalar] | Scalar | None = None
    points: list[Scalar | list[Scalar]] | Scalar | None = None
    avoid: list[Scalar] | Scalar | None = None
    answer: list[Scalar] | Scalar | None = None
    answers: list[Scalar] | Scalar | None = None
    docs: list[str | int] | str | int | None = None
    wrong_docs: list[str | int] | str | int | None = None
    switch: bool | None = None
    category: str | int | None = None


class _Written(_Labels):
    id: str | int | None = None
    questions: list[_Labels] | None = None
    states: dict[int, dict[str, Any]] | None = None
    aliases: dict[int, dict[str, list[str]]] | None = None
    switches: list[int] | None = None


class _Searched(msgspec.Struct):
    collections: tuple[str, ...] | None = None
    filter: list[str] = []


def read_suite(file: str, labelled: bool = True) -> Suite:
    """Without `labelled`, only the conversations and the questions that have `quotes` are read."""
    shipped = file == EXAMPLE and not Path(file).is_file()
    path = _EXAMPLE_FILE if shipped else Path(file)
    records = read_records(path)
    if all(isinstance(record.value, dict) and "role" in record.value for record in records):
        records = [records[0]._replace(value=[record.value for record in records])]
    stem = path.stem.removesuffix(".questions")
    documents = _read_documents(path.with_name(f"{stem}.docs.jsonl"))
    known = {str(document.id) for document in documents}
    cases = [_case(record, known) if labelled else _unlabelled(record) for record in records]
    schema = _read_schema(path.with_name(f"{stem}.schema.json")) if labelled else None
    suite = Suite(EXAMPLE if shipped else path.name, cases, documents, schema, EXAMPLE_BUDGET if shipped else None)
    if any(question.quotes for question in suite.questions):
        return suite.with_questions(lambda question: replace(question, quotes=question.quotes or []))
    return suite


def _dialogue(record: Record) -> Dialogue:
    value = {"messages": record.value} if isinstance(record.value, list) else record.value
    if not isinstance(value, dict):
        raise record.error("expected an object with `messages`")
    wire = wire_of(value)
    messages = value.get(wire.field)
    if isinstance(messages, str) and wire is RESPONSES:
        messages = [{"role": "user", "content": messages}]
    if messages is None and value.get("question"):
        messages = []
    if not isinstance(messages, list):
        raise record.error(f"expected a list in `{wire.field}`; the fields are {', '.join(value) or 'none'}")
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or (wire is CHAT and str(message.get("role")) not in ROLES):
            raise record.error(f"message {index} must be an object with a `role` of {', '.join(ROLES)}")
    fields = {name: value[name] for name in _REQUEST_FIELDS if value.get(name)}
    if not isinstance(fields.get("model", ""), str):
        raise record.error("`model` must be a string")
    return Dialogue(record.place if value.get("id") is None else str(value["id"]), messages, fields, wire)


def _unlabelled(record: Record) -> Case:
    dialogue = _dialogue(record)
    if next(dialogue.request_ends(), None) is None:
        raise record.error("the conversation has no user message")
    value = record.value if isinstance(record.value, dict) else {}
    questions = [
        _question(record, dialogue, _converted(record, {name: item.get(name) for name in _QUOTED}, _Labels), "", set())
        for item in (value, *_listed(value.get("questions")))
        if isinstance(item, dict) and item.get("quotes")
    ]
    return Case(dialogue, questions, labelled=False, **_search(record))


def _case(record: Record, known_docs: set[str]) -> Case:
    dialogue = _dialogue(record)
    written = _converted(record, record.value if isinstance(record.value, dict) else {}, _Written)
    asks = any(getattr(written, name) is not None for name in _Labels.__struct_fields__ if name != "category")
    labels = [*([written] if asks else []), *(written.questions or ())]
    questions = [_question(record, dialogue, item, written.category, known_docs) for item in labels]
    ends = set(dialogue.request_ends())
    if not ends and not (questions and all(question.appended for question in questions)):
        raise record.error("the conversation has no user message")
    for index in written.states or ():
        if index + 1 not in ends:
            raise record.error(f"`states` names message {index}, which is not the last of a request")
    for index in written.switches or ():
        if not 0 <= index < len(dialogue.messages):
            raise record.error(f"`switches` names message {index}, but there are {len(dialogue.messages)}")
    return Case(dialogue, questions, written.states or {}, written.aliases or {}, written.switches, **_search(record))


def _search(record: Record) -> dict[str, Any]:
    written = _converted(record, record.value if isinstance(record.value, dict) else {}, _Searched)
    try:
        return {"collections": written.collections, "filter": parse_filter(written.filter)}
    except ValueError as error:
        raise record.error(f"`filter` is not valid: {error}") from None


def _question(record: Record, dialogue: Dialogue, labels: _Labels, category: object, known_docs: set[str]) -> Probe:
    contents = dialogue.contents
    if not labels.question and (not contents or contents[-1].role not in ("user", "tool")):
        raise record.error("give a `question`, or end the conversation with a user message")
    docs, wrong_docs = _texts(labels.docs), _texts(labels.wrong_docs)
    if known_docs and (unknown := [name for name in docs + wrong_docs if name not in known_docs]):
        raise record.error(f"the documents file has no id {unknown[0]!r}")
    return Probe(
        text=labels.question or next((item.text for item in reversed(contents) if item.role == "user"), ""),
        appended=bool(labels.question),
        category=str(labels.category or category or ""),
        evidence=[_evidence(record, dialogue, item) for item in _listed(labels.evidence)],
        points=[spellings for point in _listed(labels.points) if (spellings := _texts(point))],
        avoid=_texts(labels.avoid),
        answers=_texts(labels.answer) + _texts(labels.answers),
        docs=docs,
        wrong_docs=wrong_docs,
        switch=labels.switch,
        quotes=[_quote(record, dialogue, item, "quote") for item in _texts(labels.quotes)] or None,
        rubric=_texts(labels.rubric),
    )


def _evidence(record: Record, dialogue: Dialogue, item: int | str) -> str:
    contents = dialogue.contents
    if isinstance(item, str):
        return _quote(record, dialogue, item, "evidence")
    if not 0 <= item < len(contents):
        raise record.error(f"the evidence names message {item}, but they run from 0 to {len(contents) - 1}")
    return contents[item].transcript()


def _quote(record: Record, dialogue: Dialogue, text: str, label: str) -> str:
    """As a message has it: whoever types a quote may use other spaces and quotation marks."""
    said = [content.transcript() for content in dialogue.contents] if text.strip() else []
    if any(text in message for message in said):
        return text
    for message in said:
        if (start := message.translate(_AS_TYPED).find(text.translate(_AS_TYPED))) >= 0:
            return message[start : start + len(text)]
    raise record.error(f"the {label} {text[:60]!r} is in none of the messages")


def _read_documents(path: Path) -> list[Document]:
    documents: dict[str, Document] = {}
    for record in read_records(path) if path.is_file() else ():
        document = _converted(record, record.value, Document)
        if documents.setdefault(str(document.id), document) is not document:
            raise record.error(f"the id {document.id!r} is used twice")
    return list(documents.values())


def _read_schema(path: Path) -> Json | None:
    """A JSON schema, or `{"slots": {NAME: {"description", "values"}}}`."""
    if not path.is_file():
        return None
    schema = read_json(path)
    if isinstance(schema, dict) and "properties" in schema:
        return schema
    slots = schema.get("slots") if isinstance(schema, dict) else None
    if not (isinstance(slots, dict) and all(isinstance(slot, dict) for slot in slots.values())):
        raise UsageError(f"{path} must be a JSON schema with `properties`, or hold an object for each of `slots`.")
    # Labels also use values such as "dontcare" that such lists leave out, so they are examples and not an enum.
    renamed = {"description": "description", "values": "examples"}
    return {"properties": {name: {renamed[k]: slot[k] for k in renamed if k in slot} for name, slot in slots.items()}}


def _converted(record: Record, value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind, str_keys=True)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise record.error(str(error).replace("`$.", "`")) from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _texts(value: Any) -> list[str]:
    return [str(item) for item in _listed(value) if str(item).strip()]
