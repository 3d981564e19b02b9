"""What an agent needs in order to go on, however old it is."""

import posixpath
from bisect import bisect_left
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.steps import shapes
from middleware.steps.tools import ToolNames
from middleware.steps.uses import TEXT, Place, Use, results_of, uses_in

_MAX_OF_A_KIND = 100
_MAX_LOOKBACK = 400
_MAX_NAMESAKES = 20
_CHANGES_KEPT = 3
#: In characters.
_EMPTY_CALL, _SMALL_CALL = 20, 300


class Kind(Enum):
    """In order of need. Each has its reason for the log, and how full the room may be once it is in."""

    ANSWER = "the user's answer to a question", 0.85
    INSTRUCTIONS = "a skill or an instruction file", 0.85
    PLAN = "the latest plan", 0.85
    TARGET = "a later result points back to it", 0.75
    FILE = "the latest read of a file that is being edited", 0.75
    REPORT = "a subagent's report", 0.75
    EDITS = "a change to a file since its latest read", 0.5
    REPLY = "the reply that the user is answering", 0.4
    NAMED = "the latest read of a file that the task or the plan names", 0.3

    def __init__(self, reason: str, share: float) -> None:
        self.reason, self.share = reason, share


class Item(NamedTuple):
    #: The message that made it needed.
    since: int
    kind: Kind
    #: A later item with the same key takes its place.
    key: Hashable
    #: What to keep whole.
    places: tuple[Place, ...]
    #: Set when only this part of a result is needed.
    excerpt: str = ""
    #: The result that points back at it.
    pointer: Place | None = None


class _Read(NamedTuple):
    path: str
    result: Place
    edited: bool = False
    #: The latest steps that changed it since.
    changes: tuple[Place, ...] = ()


@dataclass(slots=True)
class WorkingSet:
    """Every list is in the order of the history, so the set can be told as it stood at any earlier point."""

    items: dict[Kind, list[Item]] = field(default_factory=lambda: {kind: [] for kind in Kind})
    #: Items that a step used without showing them: the target of a pointer, the read before an edit.
    relied_on: list[Item] = field(default_factory=list)
    #: Each result that points back, with its target.
    pointers: dict[Place, Place] = field(default_factory=dict)
    #: Each result message whose call was made again, with the message that brought the newer output.
    outdated: dict[int, int] = field(default_factory=dict)
    #: By file name.
    _reads: dict[str, tuple[_Read, ...]] = field(default_factory=dict)
    _outputs: dict[Hashable, Place] = field(default_factory=dict)
    _plan: str = ""

    def at(self, position: int) -> list[Item]:
        """The items as of `position`: by kind, and within a kind the latest first."""
        found: list[Item] = []
        for items in self.items.values():
            end = bisect_left(items, position, key=_since)
            latest: dict[Hashable, Item] = {}
            for item in reversed(items[max(end - _MAX_LOOKBACK, 0) : end]):
                latest.setdefault(item.key, item)
            found += list(latest.values())[:_MAX_OF_A_KIND]
        return found

    def relied_on_between(self, start: int, end: int) -> list[Item]:
        items = self.relied_on
        return items[bisect_left(items, start, key=_since) : bisect_left(items, end, key=_since)]

    def extended(self, conversation: Conversation, start: int, names: ToolNames) -> "WorkingSet":
        longer = WorkingSet(
            {kind: items.copy() for kind, items in self.items.items()},
            *(self.relied_on.copy(), self.pointers.copy(), self.outdated.copy()),
            *(self._reads.copy(), self._outputs.copy(), self._plan),
        )
        for index in range(max(start, conversation.lead), len(conversation)):
            if conversation.is_result(index):
                for use in uses_in(conversation, index, names):
                    longer._note_use(conversation, use)
            else:
                longer._note_words(conversation, index)
        return longer

    def _add(self, since: int, kind: Kind, key: Hashable, *places: Place, excerpt: str = "") -> Item:
        self.items[kind].append(item := Item(since, kind, key, places, excerpt))
        return item

    def _note_words(self, conversation: Conversation, index: int) -> None:
        message = conversation.messages[index]
        if message.role == "assistant" and shapes.is_plan(message.text):
            self._plan = message.text
            self._add(index, Kind.PLAN, ("written", shapes.is_checklist(message.text)), Place(index, TEXT))
        elif message.role == "user":
            if shapes.is_skill(message.text):
                self._add(index, Kind.INSTRUCTIONS, message.digest, Place(index))
            elif shapes.is_report(message.text):
                self._add(index, Kind.REPORT, index, Place(index))
            if index and conversation.messages[index - 1].role == "assistant":
                self._add(index, Kind.REPLY, None, Place(index - 1, TEXT))

    def _note_use(self, conversation: Conversation, use: Use) -> None:
        index, action, output = use.result.message, use.action, use.output
        purposes, failed = action.purposes, use.outcome.verdict == "failed"
        if shapes.points_back(output) and (target := self._target(use)):
            self.pointers[use.result] = target
            self.relied_on.append(self._add(index, Kind.TARGET, target, target)._replace(pointer=use.result))
            return
        same = action.tool, "" if "plan" in purposes else action.subject
        if (earlier := self._outputs.get(same)) and len(results_of(conversation.messages[earlier.message])) == 1:
            self.outdated[earlier.message] = index
        self._outputs[same] = use.result
        if "ask" in purposes or (shapes.is_answer(output) and not action.reads):
            self._add(index, Kind.ANSWER, use.result, use.call, use.result)
        for text in shapes.attached_instructions(output):
            self._add(index, Kind.INSTRUCTIONS, text, use.result, excerpt=text)
        files = tuple(map(_normal, filter(shapes.is_instruction_file, action.reads)))
        # One missing file fails a command that printed all the others.
        if not failed or len(action.reads) > 1:
            if files or "skill" in purposes or shapes.is_skill(output):
                self._add(index, Kind.INSTRUCTIONS, action.subject, use.result)
            self._note_reads(conversation, use)
        if "subagent" in purposes or shapes.is_report(output):
            self._add(index, Kind.REPORT, use.result, use.result)
        elif not failed:
            self._note_plan(conversation, use)
        for path in map(_normal, action.edits):
            if (read := self._read_of(path)) is not None:
                changes = (*read.changes, Place(index, TEXT))[-_CHANGES_KEPT:]
                self._file(read._replace(edited=True, changes=changes))
                self._add(index, Kind.EDITS, read.path, *changes)
                self.relied_on.append(self._add(index, Kind.FILE, read.path, read.result))

    def _note_plan(self, conversation: Conversation, use: Use) -> None:
        index, action, caller = use.result.message, use.action, conversation.messages[use.call.message]
        written = caller.content.calls[use.call.number].arguments if caller.content.calls else caller.text
        if "plan_item" in action.purposes:
            self._add(index, Kind.PLAN, use.result, use.call, use.result)
        elif "plan" in action.purposes:
            self._plan = written
            # Clients echo the list that a call set; a call that only asks for it has it in its result.
            asks = len(written) < _EMPTY_CALL
            self._add(index, Kind.PLAN, ("tool", asks), use.result if asks else use.call)
        elif any(map(shapes.is_plan_file, action.edits)) or (caller.content.calls and _writes_checklist(written)):
            # A small call ticks off an item, and the list that it belongs to must stay as well.
            self._add(index, Kind.PLAN, (action.edits or action.tool, len(written) < _SMALL_CALL), use.call)
        elif any(map(shapes.is_plan_file, action.reads)):
            self._add(index, Kind.PLAN, action.reads, use.result)

    def _note_reads(self, conversation: Conversation, use: Use) -> None:
        index = use.result.message
        for path in map(_normal, use.action.reads):
            earlier = self._read_of(path)
            read = _Read(earlier.path if earlier else path, use.result, bool(earlier and earlier.edited))
            self._file(read)
            name = posixpath.basename(path)
            if read.edited:
                self._add(index, Kind.FILE, read.path, use.result)
                self._add(index, Kind.EDITS, read.path)
            if "." in name and (name in self._plan or name in conversation.messages[conversation.turn_of(index)].text):
                self._add(index, Kind.NAMED, read.path, use.result)

    def _target(self, use: Use) -> Place | None:
        read = self._read_of(_normal(use.action.reads[0])) if use.action.reads else None
        return read.result if read else self._outputs.get((use.action.tool, use.action.subject))

    def _read_of(self, path: str) -> _Read | None:
        """Agents name one file from several folders, so a path stands for any that ends like it."""
        namesakes = self._reads.get(posixpath.basename(path), ())
        alike = [read for read in namesakes if f"/{read.path}".endswith(f"/{path}") or path.endswith(f"/{read.path}")]
        return next((read for read in alike if read.path == path), alike[0] if alike else None)

    def _file(self, read: _Read) -> None:
        name = posixpath.basename(read.path)
        others = [other for other in self._reads.get(name, ()) if other.path != read.path]
        self._reads[name] = (read, *others[:_MAX_NAMESAKES])


def working_set(conversation: Conversation, names: ToolNames) -> WorkingSet:
    return conversation.fold(names, WorkingSet(), lambda known, start: known.extended(conversation, start, names))


def _writes_checklist(arguments: str) -> bool:
    return shapes.is_checklist(arguments.replace("\\n", "\n").replace("\n+", "\n"))


def _since(item: Item) -> int:
    return item.since


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))
