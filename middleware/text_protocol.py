"""Recognises agents that write commands as text and get the output back as user messages."""

import re

_ACTION = re.compile(
    r"```[ \t]*(?:bash|sh|shell|console|python|py|json|tool\w*|\w*command\w*)\b"
    r"|^\s*(?:Action|Action Input|行动|动作)\s*[:：]"
    r"|</(?!think)[a-z][\w-]*>\s*\Z|<function=|<tool_call>",
    re.MULTILINE | re.IGNORECASE,
)
_FENCE_AT_END = re.compile(r"```\s*\Z")
_OUTPUT = re.compile(
    r"\s*(?:<[\w-]*(?:output|result|response|observation|return|stdout|stderr|error|exit)[\w-]*[ >]"
    r"|\W{0,4}(?:observation|(?:tool|command|execution|code) (?:output|result|response)|exit ?code"
    r"|return ?code|stdout|观察结果|观察|执行结果|工具(?:结果|输出|返回))[^\n:：]{0,40}[:：]"
    r"|\[[^\]\n]{1,200}\] result:|```output)",
    re.IGNORECASE,
)
_SHELL_PROMPT_AT_END = re.compile(r"(?:\A|\n)\S*[$#>] ?\Z")
_EDGE = 4000


def is_tool_output(assistant: str, reply: str, established: bool) -> bool:
    """Whether `reply`, a user message, is the output of a command in the `assistant` text before it.

    Once a run is `established`, output needs no wrapper: harnesses also send bare errors and reminders.
    """
    wrapped = _OUTPUT.match(reply) is not None
    if not (wrapped or established or (reply[-2:].strip() in ("$", "#", ">") and _prompt_ends(reply))):
        return False
    if wrapped and established:
        return True
    ending = assistant[-_EDGE:]
    return bool(_ACTION.search(ending) or _FENCE_AT_END.search(ending))


def _prompt_ends(reply: str) -> bool:
    return _SHELL_PROMPT_AT_END.search(reply[-80:]) is not None
