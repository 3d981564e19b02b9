"""Recovers when Claude refuses thinking blocks because the history before them was rewritten."""

from middleware.cuts import reduce
from middleware.rewrite.prompt import Prompt

_SIGN = b"bound to a different conversation"


def drop_refused_thinking(prompt: Prompt, status: int, body: bytes) -> bool:
    """True if the prompt is worth sending again. All blocks go, since each is bound to those before it."""
    if status != 400 or _SIGN not in body or b'"block_binding"' in prompt.request.envelope.fields.get("thinking", b""):
        return False  # a client that set `block_binding` has said what it wants
    conversation, dropped = prompt.request.conversation, False
    for index in prompt.indexes():
        message = prompt.message(index)
        if message.role == "assistant" and (data := conversation.wire.without_thinking(message.data())) is not None:
            prompt.edit(index, reduce.edited(conversation, data), "thinking removed: bound to an earlier history")
            dropped = True
    return dropped
