"""What a text is, whichever tool or speaker it came from."""

import re

_INSTRUCTION_FILE = re.compile(
    r"(?:^|/)(?:(?:AGENTS?|CLAUDE|GEMINI|QWEN|SKILL|CONVENTIONS)(?:\.\w+)?\.md|[\w.-]*instructions\.md|\.\w+rules)\Z"
    r"|(?:^|/)\.\w+/rules/",
    re.IGNORECASE,
)
_SKILL = re.compile(
    r"(?m)^[ \t]*(?:<(?:skill|skill_content|activated_skill)[ >]|Base directory for this skill|# \S+\.md instructions)"
    r"|(?:^|\")---(?:\n|\\n)name: [^\n]{1,100}?(?:\n|\\n)description: "
)
_ATTACHMENT = re.compile(r"(?m)^(?:(<system-reminder>)|\W{0,5}(?:Newly Discovered Project Context|Instructions from:))")
_ATTACHMENT_SIGNS = ("<system-reminder>", "Newly Discovered", "Instructions from:")
_ABOUT_INSTRUCTIONS = re.compile(r"\.mdc?\b|\binstructions\b|\brules\b", re.IGNORECASE)
_ANSWER = re.compile(
    r"\s*(?:(?:the )?user (?:has )?(?:answered|responded|replied|provided)|<(?:answer|feedback|user_message)>"
    r'|\{\s*"answers"\s*:)',
    re.IGNORECASE,
)
_REPORT = re.compile(r"(?m)^<(?:task_result|subagent_\w+)>")
_POINTER = re.compile(
    r"(?:unchanged|not (?:been )?(?:changed|modified)) since"
    r"|(?:refer to|see|same as) (?:the|that|your) (?:earlier|previous)"
    r"|already (?:been )?(?:loaded|read|in (?:your |the )?context)",
    re.IGNORECASE,
)
_CHECKBOX = re.compile(r"(?m)^[ \t]*(?:(?:[-*]|\d+[.)]) +)?(?:\[[ xX~-]\]|[☐☑✅⬜]) ")
_PLAN_HEADING = re.compile(
    r"(?im)^[^\n]{0,40}(?:\bplan|\bto-?dos?(?: list)?|计划|待办)\W{0,4}\n\s{0,9}(?:1[.)、]|[-*] )[^\n]*\n"
)
_PLAN_FILE = re.compile(r"(?:plans?|todos?|tasks)(?:/[^/]+)?\.(?:md|txt)\Z", re.IGNORECASE)
_OPENING, _LONGEST_POINTER, _MAX_ATTACHMENTS = 400, 700, 10


def is_instruction_file(path: str) -> bool:
    return _INSTRUCTION_FILE.search(path.replace("\\", "/")) is not None


def is_skill(text: str) -> bool:
    return _SKILL.search(text, 0, _OPENING) is not None


def is_answer(output: str) -> bool:
    return _ANSWER.match(output, 0, _OPENING) is not None


def is_report(output: str) -> bool:
    return _REPORT.search(output, 0, _OPENING) is not None


def points_back(output: str) -> bool:
    """Whether a client sent a note in place of what it had sent before."""
    return len(output) < _LONGEST_POINTER and output.count("\n") < 6 and _POINTER.search(output) is not None


def is_checklist(text: str) -> bool:
    return len(_CHECKBOX.findall(text[:20_000])) > 1


def is_plan(text: str) -> bool:
    return is_checklist(text) or _PLAN_HEADING.search(text, 0, 20_000) is not None


def attached_instructions(output: str) -> list[str]:
    """Instruction files that a client added to some other output."""
    if not any(sign in output for sign in _ATTACHMENT_SIGNS):
        return []
    found, done = [], 0
    for _ in range(_MAX_ATTACHMENTS):
        if not (opening := _ATTACHMENT.search(output, done)):
            break
        closing = output.find("</system-reminder>", opening.end()) if opening[1] else -1
        done = len(output) if closing < 0 else closing + len("</system-reminder>")
        if not opening[1] or _ABOUT_INSTRUCTIONS.search(output, opening.end(), min(opening.end() + _OPENING, done)):
            found.append(output[opening.start() : done])
    return found


def is_plan_file(path: str) -> bool:
    return _PLAN_FILE.search(path) is not None
