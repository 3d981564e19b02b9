"""Recognises agents that write commands as text and get the output back as user messages."""

import re

_ACTION = re.compile(
    r"```[ \t]*(?:bash|sh|shell|console|python|py|json|tool\w*|\w*command\w*)\b"
    r"|^\s*(?:Action|Action Input|行动|动作)\s*[:：]"
    r"|</(?!think)[a-z][\w-]*>\s*\Z|<function=|<tool_call>|```\s*\Z|\A\s*\{.*\}\s*\Z",
    re.MULTILINE | re.IGNORECASE,
)
_ENDS_IN_COMMAND = re.compile(
    r"```(?:bash|sh|shell|\w*command\w*|)\n(?:(?!```).)*```\s*\Z|\nAction(?: Input)?:[^\n]*\s*\Z", re.DOTALL
)
_WRAPPED = re.compile(
    r"\s*(?:<[\w-]*(?:output|result|response|observation|return|stdout|stderr|error|exit)[\w-]*[ >]"
    r"|\W{0,4}(?:observation|(?:(?:tool|command|execution|code|function) )?(?:output|result|response)|exit ?code"
    r"|return ?code|stdout|观察结果|观察|输出|执行结果|工具(?:结果|输出|返回))[^\n:：]{0,40}[:：]"
    r"|\[[^\]\n]{1,200}\] result:|```output)",
    re.IGNORECASE,
)
_PERSON = re.compile(
    r"\b(?:i|me|my|we|you|it|that|this|please|thanks|ok|okay|now|yes|no|why|how|what)\b|[我你请吗这那？?]",
    re.IGNORECASE,
)
_EDGE, _OPENING = 4000, 80


def is_tool_output(assistant: str, reply: str, previous: str | None) -> bool:
    """Whether `reply`, a user message, is the output of a command in the `assistant` text before it.

    `previous` is the output just before that, when a run is under way.
    """
    ending = assistant[-_EDGE:]
    if _WRAPPED.match(reply):
        return previous is not None or _ACTION.search(ending) is not None
    from_a_person = _PERSON.search(reply[:_OPENING].partition("\n")[0]) is not None
    if previous is not None:
        # A harness that wraps its output wraps all of it, so unwrapped prose is a person stepping in.
        return not (from_a_person and _WRAPPED.match(previous)) and _ACTION.search(ending) is not None
    if ("```" not in ending[-8:] and "\nAction" not in ending) or not _ENDS_IN_COMMAND.search(ending):
        return False
    return not from_a_person and (len(reply) > 200 or "\n" in reply.strip())
