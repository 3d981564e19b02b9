"""What the client should be told of a request that the gateway can do little with."""

from middleware.history.request import Request
from middleware.wire.message import Message

_LONGEST_REFERENCE = 400


def uncuttable(request: Request) -> str | None:
    envelope, conversation = request.envelope, request.conversation
    if envelope.history_is_upstream:
        field = next(filter(envelope.get, envelope.wire.remote_history_fields))
        return f"nothing can be cut, since `{field}` keeps the history upstream; send the whole history in its place"
    if any(_is_reference(conversation.messages[index]) for index in conversation.essential):
        return (
            "`item_reference` items cannot be cut or counted; set `store: false`, so that the client sends the items "
            "themselves, or use Chat Completions"
        )
    return None


def _is_reference(message: Message) -> bool:
    if message.role != "assistant" or len(message.raw) > _LONGEST_REFERENCE:
        return False
    return message.data().get("type") in (None, "item_reference") and not (message.text or message.content.calls)
