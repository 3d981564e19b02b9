"""What a call sets out to do, from its tool's name and from the shape of its arguments."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from middleware.codec import loads
from middleware.steps.shell import files_of, patched_files, with_bodies
from middleware.steps.tools import Purpose, ToolNames, plain

_PATH_KEYS = ("filepath", "path", "absolutepath", "targetfile", "filename", "file", "notebookpath", "files", "paths")
_COMMAND_KEYS = ("cmd", "command", "commands", "script")
_CHANGE_KEY = re.compile(r"(?:old|new)\w*|contents?|filetext|text|diff|patch\w*|edits|replace\w*|codeedit")
_VIEW_KEY = re.compile(r"offset|limit|(?=\w*(?:range|line))\w*+|start\w*|end\w*|encoding|explanation|description")
_INNER_CALL = re.compile(r"\btools\.(\w+)\s*\(")
# An escaped quote opens none, or each would be read to the end of an unclosed literal.
STRING_LITERAL = re.compile(
    r""""(?<!\\")(?:[^"\\\n]++|\\.)*+"|'(?<!\\')(?:[^'\\\n]++|\\.)*+'|`(?<!\\`)(?:[^`\\]++|\\.)*+`""", re.DOTALL
)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_FENCED = re.compile(r"(?ms)^```[^\n]*\n(.*?)^```|```\w*[ \n](.*?)```")
_TAG = re.compile(r"<([\w-]{1,40})>([^<]*)</\1>")
_TOOL_TAG = re.compile(r"<(?:function=)?(?!think)([a-z][\w-]{1,40})>\s*<")
_ACTION_LINE = re.compile(r"(?m)^[ \t]*Action:[ \t]*(\S.*)(?:\n\s*Action Input:\s*(.*))?")
_MAX_FILES = 20
_MAX_SUBJECT = 300
_MAX_SCRIPT = 200_000


class Action(NamedTuple):
    #: Empty for a command written as text.
    tool: str
    #: The command, path or arguments, on one line.
    subject: str
    purposes: frozenset[Purpose] = frozenset()
    reads: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.subject if not self.tool or "shell" in self.purposes else f"{self.tool} {self.subject}"


def parsed(arguments: str) -> Any:
    """JSON arguments as a value; any others as they are."""
    try:
        return loads(arguments.encode("utf-8", "replace")) if arguments.lstrip()[:1] in ("{", "[") else arguments
    except (ValueError, RecursionError):
        return arguments


def of_call(tool: str, arguments: str, names: ToolNames) -> Action:
    return _of_value(tool, parsed(arguments), arguments, names)


def of_text(text: str, names: ToolNames) -> Action:
    """The command in the words of an agent that has no tool calls."""
    text = text[-_MAX_SCRIPT:]
    if (tagged := _TOOL_TAG.search(text)) and text.rstrip().endswith(">"):
        return _of_value(tagged[1], dict(_TAG.findall(text, tagged.start() + 1)), text[tagged.start() :], names)
    if blocks := _FENCED.findall(text):
        command = "".join(blocks[-1])
        return _of_value("", parsed(command), command, names)
    if written := _ACTION_LINE.search(text):
        return of_call(written[1], written[2], names) if written[2] else _of_command("", written[1], names)
    return Action("", _one_line(text[-160:]))


def command_span(text: str) -> tuple[int, int] | None:
    """Where the last fenced block stands."""
    blocks = list(_FENCED.finditer(text, max(len(text) - _MAX_SCRIPT, 0)))
    return blocks[-1].span() if blocks else None


def unquoted(literal: str) -> str:
    return _ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), literal[1:-1])


def _of_value(tool: str, value: Any, written: str, names: ToolNames) -> Action:
    if isinstance(value, str):
        return _of_command(tool, value, names)
    fields = {plain(key): item for key, item in value.items()} if isinstance(value, dict) else {}
    if fields.keys() == {"name", "arguments"} and isinstance(inner := fields["name"], str):  # a tool that calls tools
        given = fields["arguments"]
        given = parsed(given) if isinstance(given, str) else given
        if not (isinstance(given, dict) and "arguments" in given):
            return _of_value(inner, given, written, names)
    named = names.purpose(tool)
    paths = [path for key in _PATH_KEYS for path in _strings(fields.get(key)) if path][:_MAX_FILES]
    command = next(filter(None, (_command(fields.get(key)) for key in _COMMAND_KEYS)), "")
    purpose = named or _by_shape(fields, bool(paths), command)
    if purpose == "shell" or (purpose is None and "tools." in (code := str(fields.get("code") or fields.get("input")))):
        return _of_command(tool, command if purpose else code, names)
    patched = [path for text in _strings(list(fields.values())) for path in patched_files(text)][:_MAX_FILES]
    if purpose == "edit" or (purpose is None and patched):
        paths = paths or patched
        return Action(tool, _one_line(" ".join(paths) or written), frozenset({"edit"}), edits=tuple(paths))
    if purpose == "read":
        return Action(tool, _one_line(" ".join(paths) or written), frozenset({"read"}), reads=tuple(paths))
    return Action(tool, _one_line(written), frozenset({purpose} if purpose else ()))


def _by_shape(fields: dict[str, Any], has_path: bool, command: str) -> Purpose | None:
    if has_path and any(_CHANGE_KEY.fullmatch(key) and value for key, value in fields.items()):
        return "edit"
    if has_path and command in ("view", "read", "open"):
        return "read"
    if command:
        return "shell"
    if has_path and all(key in _PATH_KEYS or _VIEW_KEY.fullmatch(key) for key in fields):
        return "read"
    if fields.keys() & {"todos", "plan", "todolist", "checklist"} or any(map(_lists_work, fields.values())):
        return "plan"
    if "questions" in fields or ("question" in fields and fields.keys() & {"options", "choices", "followup"}):
        return "ask"
    if fields.keys() & {"subagenttype", "agenttype", "subagent"}:
        return "subagent"
    return "skill" if fields.keys() & {"skill", "skillname"} else None


def _lists_work(value: Any) -> bool:
    return (
        isinstance(value, list)
        and len(value) > 1
        and all(isinstance(item, dict) and item.keys() & {"status", "done", "completed"} for item in value)
    )


def _of_command(tool: str, text: str, names: ToolNames) -> Action:
    """A shell command, a bare patch, or a script whose strings hold those."""
    text = text[:_MAX_SCRIPT]
    purposes = {names.purpose(name) for name in _INNER_CALL.findall(text)} if tool else set()
    commands = [unquoted(literal) for literal in STRING_LITERAL.findall(text)] if purposes else [text]
    purposes = purposes or {names.purpose(tool) or "shell"}
    reads: list[str] = []
    edits: list[str] = []
    subjects = []
    for command in commands[:200]:
        is_patch = command.lstrip().startswith(("*** Begin Patch", "--- ", "diff --git"))
        read, edited = ([], patched_files(command)) if is_patch else files_of(command)
        reads += read
        edits += edited
        if is_patch:
            subjects.append(f"{'' if 'shell' not in purposes else 'patch '}{' '.join(edited)}")
        elif " " in command or len(commands) == 1:
            subjects.append(with_bodies(command, lambda _: "… "))
    return Action(
        tool,
        _one_line("; ".join(subjects) or text),
        frozenset(purpose for purpose in purposes if purpose),
        tuple(dict.fromkeys(reads))[:_MAX_FILES],
        tuple(dict.fromkeys(edits))[:_MAX_FILES],
    )


def _command(value: Any) -> str:
    words = list(_strings(value))
    if len(words) > 2 and words[1] in ("-c", "-lc"):
        return words[2]
    return ("\n" if words and " " in words[0] else " ").join(words)


def _strings(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        item = item.get("path") if isinstance(item, dict) else item
        if isinstance(item, str):
            yield item


def _one_line(text: str) -> str:
    return " ".join(text[: 4 * _MAX_SUBJECT].split())[:_MAX_SUBJECT]
