"""Recognises agents that write commands as text and get the output back as user messages.

People paste output too. Output may be stubbed and a person's words may not, so doubt means a person.
"""

import re

_ACTION = re.compile(
    r"```[ \t]*(?:bash|sh|shell|console|python|py|json|tool\w*|\w*command\w*)\b"
    r"|^[^\S\n]*+(?:Action|Action Input|行动|动作)\s*[:：]"
    r"|</(?!think)[a-z][\w-]*>\s*\Z|<function=|<tool_call>|```\s*\Z|\A\s*\{.*\}\s*\Z",
    re.MULTILINE | re.IGNORECASE,
)
_ENDS_IN_COMMAND = re.compile(
    r"```(?:bash|sh|shell|(?=\w*command)\w*+|)\n(?:[^`]++|`(?!``))*+```\s*+\Z|\nAction(?: Input)?:[^\n]*+\s*+\Z"
)
_WRAPPED = re.compile(
    r"\s*+(?:<(?=[\w-]{0,80}(?:output|result|response|observation|return|stdout|stderr|error|exit))[\w-]*+[ >]"
    r"|\W{0,4}(?:observation|(?:(?:tool|command|execution|code|function) )?(?:output|result|response)|exit ?code"
    r"|return ?code|stdout|观察结果|观察|输出|执行结果|工具(?:结果|输出|返回))[^\n:：]{0,40}[:：]"
    r"|\[[^\]\n]{1,200}\] result:|```output)",
    re.IGNORECASE,
)
_PERSON = re.compile(
    r"\b(?:i|me|my|we|you|it|that|this|please|thanks|ok|okay|now|yes|no|why|how|what)\b|[我你请吗这那？?]",
    re.IGNORECASE,
)
_LABEL = re.compile(r"\A[^\n:：<]{0,60}[:：]")
_REACT = re.compile(r"^[^\S\n]*+(?:Action|行动|动作)", re.MULTILINE | re.IGNORECASE)
# Indented, decorated, or headed like "error:" and "main.py:12:".
_PRINTED_START = re.compile(r"[^\w¿¡\"“]|[\w./-]+:|\d")
_SYMBOL = re.compile(r"[=_/\\{}\[\]<>$|#@*\t]|\w\(|  ")
_SENTENCE_END = re.compile(r"[.!?。！？](?:\s|$)|[。！？，]")
_EDGE, _OPENING, _LINE = 4000, 80, 400
#: A person seldom pastes this many outputs in a row without a word.
STEADY_RUN = 3


def is_tool_output(assistant: str, reply: str, previous: str | None, steps: int = 0) -> bool:
    """Whether `reply`, a user message, is the output of a command in the `assistant` text before it.

    When a run is under way, `previous` is the output just before that, and `steps` is how many there have been.
    """
    ending, steady = assistant[-_EDGE:], steps >= STEADY_RUN
    if _WRAPPED.match(reply):
        if previous is None and not _ACTION.search(ending):
            return False
        # A person also writes "Output:", but never a tag, and is never asked for an "Action:".
        labelled = _LABEL.match(reply) and not (steady or _REACT.search(ending))
        return not (labelled and any(_PERSON.search(line) for line in _prose_at_edges(_LABEL.sub("", reply))))
    if previous is not None and (steady or _WRAPPED.match(previous)):
        # A harness that wraps its output wraps all of it, so there less is needed to show a person stepping in.
        stepping_in = _has_a_persons_words(reply) if _WRAPPED.match(previous) else _is_all_speech(reply)
        return not stepping_in and _ACTION.search(ending) is not None
    if ("```" not in ending[-8:] and "\nAction" not in ending) or not _ENDS_IN_COMMAND.search(ending):
        return False
    if len(reply) <= 200 and "\n" not in reply.strip() and (previous is None or _prose_at_edges(reply)):
        return False
    return not _has_a_persons_words(reply)


def _has_a_persons_words(reply: str) -> bool:
    """People speak before what they paste, or after it."""
    return bool(_PERSON.search(reply[:_OPENING].partition("\n")[0])) or _speaks(_prose_at_edges(reply), reply)


def _is_all_speech(reply: str) -> bool:
    """In a steady run, a file that is printed may well open or end with a sentence."""
    lines = [line[:_LINE] for line in reply[:_EDGE].splitlines() if line.strip()]
    return len(reply) < _EDGE and all(map(_is_prose, lines)) and _speaks(lines, reply)


def _prose_at_edges(reply: str) -> list[str]:
    first, last = reply.lstrip()[:_LINE].partition("\n")[0], reply.rstrip().rpartition("\n")[2][:_LINE]
    return list(filter(_is_prose, (first, last)))


def _is_prose(line: str) -> bool:
    """By its shape, so in any language. A person may name a path or two."""
    printed = _PRINTED_START.match(line) or "</" in line or len(_SYMBOL.findall(line)) > len(line) // 25
    return bool(line) and not printed


def _speaks(lines: list[str], reply: str) -> bool:
    """Programs print sentences too, but they end the last with a newline."""
    typed = not reply.endswith("\n")
    return any(_PERSON.search(line) or (typed and (_SENTENCE_END.search(line) or not line.isascii())) for line in lines)
