"""What a model demands of the gateway's own calls. A name, such as a deployment's, need not tell; a refusal does."""

from enum import Enum, auto

from middleware.codec import Json
from middleware.wire import CHAT, Wire
from middleware.wire.answer import Answer

_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_CHARACTERS_A_TOKEN = 2


class Quirk(Enum):
    NO_TEMPERATURE = auto()
    NEWER_CAP_FIELD = auto()
    #: It thinks unasked, and pays for that from the reply's cap.
    THINKS = auto()
    THINKS_ONLY_IN_STREAMS = auto()
    ONLY_STREAMS = auto()
    NO_STREAM_OPTIONS = auto()


def quirks_in_refusal(said: str, body: Json) -> set[Quirk]:
    said, found = said.lower(), set()
    if "temperature" in body and ("temperature" in said or "max_completion_tokens" in said):
        found.add(Quirk.NO_TEMPERATURE)
    if "max_completion_tokens" in said and "max_tokens" in body:
        found |= {Quirk.NEWER_CAP_FIELD, Quirk.THINKS}
    if "enable_thinking" in said and "false" in said and "enable_thinking" not in body:
        found.add(Quirk.THINKS_ONLY_IN_STREAMS)
    elif "stream_options" in said and "stream_options" in body:
        found.add(Quirk.NO_STREAM_OPTIONS)
    elif "stream" in said.replace("upstream", "") and not body.get("stream"):
        found |= {Quirk.ONLY_STREAMS, Quirk.THINKS}
    return found


def quirks_in_answer(answer: Answer, visible_text: str, reply_tokens: int) -> set[Quirk]:
    """A reply that was cut off long before its own length had its cap spent on reasoning."""
    spent = answer.finish_reason == "length" and len(visible_text) < reply_tokens * _CHARACTERS_A_TOKEN // 4
    return {Quirk.THINKS} if spent else set()


def adapted(wire: Wire, body: Json, quirks: frozenset[Quirk], thinking_tokens: int) -> Json:
    body = dict(body)
    if Quirk.NO_TEMPERATURE in quirks:
        body.pop("temperature", None)
    if Quirk.NEWER_CAP_FIELD in quirks and "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")
    if Quirk.THINKS in quirks:
        body |= {name: body[name] + thinking_tokens for name in _CAPS if isinstance(body.get(name), int)}
    if Quirk.ONLY_STREAMS in quirks:
        body["stream"] = True
        if wire is CHAT and Quirk.NO_STREAM_OPTIONS not in quirks:
            body["stream_options"] = {"include_usage": True}
    elif Quirk.THINKS_ONLY_IN_STREAMS in quirks:
        body["enable_thinking"] = False
    return body
