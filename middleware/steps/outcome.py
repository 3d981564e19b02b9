"""How a step ended. Only evidence makes it ok or failed: many clients report no exit code."""

import re
from typing import Literal, NamedTuple

from middleware.steps.action import Action, parsed

Verdict = Literal["ok", "failed", "unknown"]

_CODE = r"(?:(?:process|command) (?:exited|failed|finished) with (?:exit )?|(?:exit|return)[ _]?)(?:code|status)"
_EXIT_LINE = re.compile(rf"\W{{0,3}}{_CODE}\W{{0,4}}?(-?\d{{1,10}})(?:</\w+>|\W{{0,3}})", re.IGNORECASE)
_EXIT_FIELD = re.compile(r'(?<!\\)"(?:exit_?code|return_?code)"\s*:\s*(-?\d{1,10})', re.IGNORECASE)
_WRAPPING = re.compile(
    r"</?[\w-]+>|```\w*|(?:observation|output|stdout|stderr):|script completed|(?:error|signal): \(none\)|signal: 0"
    r"|(?:chunk id|wall time|original token count|process group pgid|background pids|directory)\b.{0,200}"
    r"|\(end of file.{0,40}|[-=_*]{3,}",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"\W*(?:error\b|failed\b|fatal\b|invalid\b|script (?:failed|error)|tool_use_error|错误|失败)"
    r"|.{0,400}?(?:no such file|command not found|permission denied|(?:file|string) not found|does not exist"
    r"|verification failed|could not find|no replacement was|timed out)",
    re.IGNORECASE,
)
_TESTS_FAILED = re.compile(
    r"(?i:(?<![\w.])[1-9]\d* (?:tests? |examples? )?(?:failed|failing|failures?|errors?)\b"
    r"|\b(?:failures|errors|failed|fail)[=:] ?[1-9]|\bbuild fail)|^\W*FAIL(?:ED|URES?)?\b|^npm (?:ERR!|error)"
    r"|^make\S*: \*\*\*"
)
_CRASHED = re.compile(r"(?:[\w.]*(?:Error|Exception)|error(?:\[\w+\])?|fatal|panic)(?::|$)|Segmentation fault")
_TESTS_PASSED = re.compile(r"(?i:(?<![\w.])[1-9]\d* (?:tests? )?pass(?:ed|ing)\b|\bbuild succe)|^(?:OK|PASS|ok)\b")
_APPLIED = re.compile(r"success|has been (?:updated|edited|created)|\b(?:created|applied|wrote)\b", re.IGNORECASE)
_SEARCH = re.compile(r"(?:cd \S+ && )?(?:git )?(?:grep|rg|find|ls|diff|log|show)\b")
_EDGE_CHARACTERS, _EDGE_LINES = 3000, 8
_MAX_JSON = 1_000_000


class Outcome(NamedTuple):
    verdict: Verdict
    exit_code: int | None
    #: The last lines of the output itself, without the client's wrapping.
    ending: tuple[str, ...]
    #: The line that says it failed, if one does.
    evidence: str = ""

    def __str__(self) -> str:
        return f"{self.verdict}, exit code {self.exit_code}" if self.exit_code else self.verdict


def outcome_of(action: Action, output: str, flagged: bool | None = None) -> Outcome:
    """`flagged` is the wire's own mark of an error."""
    text, codes, error = _unwrapped(output)
    first, last = _lines(text[:_EDGE_CHARACTERS])[:_EDGE_LINES], _lines(text[-_EDGE_CHARACTERS:])[-2 * _EDGE_LINES :]
    shows_a_file = bool(action.reads) and not action.edits
    if "read" not in action.purposes:
        codes = codes or _exit_codes(first, last)
    opening = next(filter(_is_output, first), "")
    ending = tuple(filter(_is_output, last))[-_EDGE_LINES:]
    code = next(filter(None, codes), 0) if codes else None

    # What a file or a search says of failures is no news about the step that printed it.
    telling = () if shows_a_file or _SEARCH.match(action.subject) else ending[::-1]
    evidence = next(filter(_TESTS_FAILED.search, telling), "")
    if code is None and not evidence:
        refused = _REFUSED.match(opening) and (len(text) < 600 or not shows_a_file)
        evidence = error or (opening if refused else next(filter(_CRASHED.match, telling[:3]), ""))
    if code or flagged or evidence:
        return Outcome("failed", code, ending, evidence)
    if code == 0:  # a pipe or `|| true` hides the real code
        return Outcome("unknown" if any(map(_CRASHED.match, telling[:1])) else "ok", code, ending)
    confirmed = _APPLIED.search(opening) if action.edits else any(map(_TESTS_PASSED.search, telling[:4]))
    return Outcome("ok" if confirmed or (shows_a_file and len(text) >= 600) else "unknown", code, ending)


def _unwrapped(output: str) -> tuple[str, list[int], str]:
    """Output that a client sent inside JSON, with the exit codes and the error that stood beside it."""
    if len(output) > _MAX_JSON or not output.rstrip().endswith("}") or (start := output.find("{", 0, 200)) < 0:
        return output, [], ""
    whole = parsed(output[start:])
    records = [whole] if isinstance(whole, dict) else [parsed(line) for line in output[start:].splitlines()[-20:]]
    fields = [record for record in records if isinstance(record, dict)]
    streams = [record.get(name) for record in fields for name in ("output", "stdout", "stderr")]
    texts = [text for text in streams if isinstance(text, str)]
    error = next((str(record["error"])[:200] for record in fields if record.get("error")), "")
    codes = [int(code) for code in _EXIT_FIELD.findall(output)] if fields else []
    return (output[:start] + "\n".join(texts) if texts else output), codes, error


def _exit_codes(first: list[str], last: list[str]) -> list[int]:
    """A client puts the code before the output or after it. One in the midst of the output is the output's own."""
    for lines in (first, last[::-1]):
        for text in lines:
            if found := _EXIT_LINE.fullmatch(text):
                return [int(found[1])]
            if not (_WRAPPING.fullmatch(text) or text.startswith(("Command", "Signal:"))):
                break
    return []


def _lines(text: str) -> list[str]:
    return [stripped for line in text.splitlines() if (stripped := line.strip())]


def _is_output(text: str) -> bool:
    return not (_WRAPPING.fullmatch(text) or _EXIT_LINE.fullmatch(text))
