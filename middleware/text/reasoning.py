"""Reasoning that a model leaves inside its reply. It is nobody's word, so it is never quoted or stored."""

import re

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|scratchpad)"
_OPENS = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel>thought|(?:<\|start\|>assistant)?<\|channel\|>analysis"
)
_CLOSES = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>"
    r"|<channel\|>|<\|channel\|>final<\|message\|>"
)
# In the middle of a line a tag is being talked about. One that never closes was cut off.
_BLOCK = re.compile(rf"^[ \t]*(?:{_OPENS}).*?(?:{_CLOSES}|\Z)\s*", re.DOTALL | re.MULTILINE | re.IGNORECASE)
_OPENING, _CLOSING = re.compile(_OPENS, re.IGNORECASE), re.compile(rf"(?<!`)(?:{_CLOSES})\s*", re.IGNORECASE)


def without_reasoning(text: str) -> str:
    if not ("<" in text or "THINK]" in text or "◁" in text):
        return text
    fence = text.find("```")
    opening = _OPENING.search(text)
    if opening and not 0 <= fence < opening.start():
        return _BLOCK.sub("", text)
    # Some chat templates write the opening tag themselves, so only the closing one is in the reply.
    closing = None if opening else _CLOSING.search(text)
    return text[closing.end() :] if closing else text
