"""For `log.content: false`: the gateway's own words about a request, less whatever they quote.

Quoted text comes after a colon, between quotation marks, or in a bracket that does not open with the gateway's words.
"""

import re

_QUOTING = re.compile(r""": |,? ['"]| \((?!the |no answer |\d+ tokens\))""")
_IN_A_REASON = re.compile(r"""(?<=the task) ['"].*['"]|(?<=rule): .*""", re.DOTALL)


def wordless(problem: str) -> str:
    kept = _QUOTING.split(problem, maxsplit=1)[0]
    return kept + ")" * (kept.count("(") - kept.count(")"))


def wordless_reason(reason: str) -> str:
    """Less the name that a model gave a task, and the words that a rule matched."""
    return _IN_A_REASON.sub("", reason)
