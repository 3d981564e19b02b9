"""Claude refuses a thinking block once the history before it has been rewritten.

Over its own API it can be asked to drop such blocks itself. Over any other they have to be removed.
"""

from gateway.call import Call
from gateway.upstream.reply import Headers
from middleware.cache import MIB, ByteCache
from middleware.cuts import reduce
from middleware.rewrite.prompt import Prompt
from middleware.wire import MESSAGES

DROP_BLOCK = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_SIGN = b"bound to a different conversation"
_BETA_HEADER, _BETA = "anthropic-beta", "thinking-binding-controls-2026-08-01"
_SIGNED_FIELDS = (b'thinking"', b'"thinking_blocks"', b'"reasoning_details"')


def refuses_stale_thinking(prompt: Prompt, body: bytes) -> bool:
    return _SIGN in body and not _client_decides(prompt)


def can_ask_to_drop(prompt: Prompt) -> bool:
    thinking = prompt.request.envelope.get("thinking") or {"type": "adaptive"}  # the default of the models that bind
    asks_for_thinking = isinstance(thinking, dict) and thinking.get("type") in ("adaptive", "enabled")
    return prompt.request.envelope.wire is MESSAGES and asks_for_thinking


def ask_to_drop(prompt: Prompt) -> None:
    if not _client_decides(prompt):
        prompt.fields["thinking"] = (prompt.request.envelope.get("thinking") or {"type": "adaptive"}) | DROP_BLOCK


def headers_for(call: Call, prompt: Prompt) -> Headers:
    """The client's, with the beta that `ask_to_drop` needs."""
    if "thinking" not in prompt.fields:
        return call.headers
    betas = [value for name, value in call.headers if name.lower() == _BETA_HEADER]
    others = [(name, value) for name, value in call.headers if name.lower() != _BETA_HEADER]
    return [*others, (_BETA_HEADER, ",".join(betas if _BETA in ",".join(betas) else [*betas, _BETA]))]


def remove_thinking(prompt: Prompt, indexes: list[int]) -> bool:
    """True if any of these messages had some."""
    conversation, removed = prompt.request.conversation, False
    for index in indexes:
        message = prompt.message(index)
        if message.role == "assistant" and any(name in message.raw for name in _SIGNED_FIELDS):
            if (data := conversation.wire.without_thinking(message.data())) is not None:
                prompt.edit(index, reduce.edited(conversation, data), "thinking removed: bound to an earlier history")
                removed = True
    return removed


class Bindings:
    """The prompts that were forwarded. A reply's thinking is valid while it follows the one that it answered."""

    def __init__(self) -> None:
        self._forwarded: ByteCache[int, bool] = ByteCache(4 * MIB)

    def remove_stale(self, prompt: Prompt, remember: bool) -> bool:
        if _client_decides(prompt):
            return False
        conversation, fields = prompt.request.conversation, prompt.request.envelope.fields
        prefix, stale = hash((conversation.chain[0], *map(fields.get, conversation.wire.prompt_fields))), []
        for index in prompt.indexes():
            if not self._forwarded.get(prefix):
                stale.append(index)
            prefix = hash((prefix, prompt.message(index).digest))
        if remember:
            self._forwarded.put(prefix, True)
        return remove_thinking(prompt, stale)


def _client_decides(prompt: Prompt) -> bool:
    return b'"block_binding"' in prompt.request.envelope.fields.get("thinking", b"")
