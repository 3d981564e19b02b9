"""A summary call that repeats the start of a forwarded request, so that the provider reads it from its cache."""

from gateway.call import Call
from gateway.upstream.catalog import Profile
from gateway.upstream.model_calls import Repeated
from middleware.codec import Json, dumps, loads
from middleware.history.request import Request
from middleware.rewrite.markers import MOST_MARKERS, cache_key
from middleware.rewrite.prompt import Prompt
from middleware.wire import CHAT
from middleware.wire.base import MARKERS

#: Besides the wire's prompt fields, these decide which cache a request finds, or how its prompt is rendered.
_CACHE_FIELDS = (
    *("prompt_cache_key", "prompt_cache_retention", "cache_salt", "provider", "user", "safety_identifier"),
    *("parallel_tool_calls", "chat_template_kwargs", "tool_choice", "cache_control"),
)
_CLIENT_SIDE_TOOLS = (None, "function", "custom")


def can_ride(call: Call, request: Request) -> bool:
    """Not where the same request would shape the reply, or let the provider run a tool."""
    envelope, wire, upstream = request.envelope, request.conversation.wire, call.upstream
    if call.user_id:
        return False  # the prompt holds that user's memory, and a summary serves anyone with the same history
    if call.config.settings.summary.model not in (None, call.model) or upstream.api not in (None, wire.name):
        return False
    if upstream.litellm is not None and wire is not CHAT:
        return False
    shaped = (envelope.fields.get(name, b"") for name in ("response_format", "text", "output_config"))
    # A change in the thinking settings loses Anthropic's cache, and with them the reply would be dear.
    if any(b'"json_' in value for value in shaped) or envelope.get("thinking") not in (None, {"type": "disabled"}):
        return False
    if envelope.get("tool_choice") not in (None, "auto", "none", {"type": "auto"}, {"type": "none"}):
        return False
    tools = envelope.get("tools") or ()
    return all(isinstance(tool, dict) and tool.get("type") in _CLIENT_SIDE_TOOLS for tool in tools)


def repeated(prompt: Prompt, end: int, profile: Profile) -> Repeated | None:
    """The part of `prompt` before message `end`, if a user's message may follow it."""
    request = prompt.request
    wire, envelope = request.conversation.wire, request.envelope
    messages = [prompt.message(index) for index in prompt.indexes() if index < end]
    if not messages or messages[-1].role != "assistant" or messages[-1].content.calls:
        return None
    fields: Json = {
        name: envelope.get(name) for name in (*wire.prompt_fields, *_CACHE_FIELDS) if name in envelope.fields
    }
    if profile.takes_cache_key and prompt.shape:
        fields.setdefault("prompt_cache_key", cache_key(request, profile.prices))
    history = [message.raw for message in messages]
    if profile.markers != "none" and _has_a_marker_to_spare([*history, dumps(fields)], profile.markers):
        history[-1] = dumps(marked) if (marked := wire.mark(messages[-1].data(), profile.markers)) else history[-1]
    lead = request.conversation.lead
    laid_out = wire.history_fields(history, range(lead, lead + len(prompt.carried)))
    return Repeated(fields | {name: loads(raw) for name, raw in laid_out.items()}, messages, request.overhead)


def _has_a_marker_to_spare(pieces: list[bytes], form: str) -> bool:
    """A client's own marker on its latest message is not in the repeated part, but its others are."""
    name = f'"{MARKERS[form][0]}"'.encode()
    return sum(piece.count(name) for piece in pieces) < MOST_MARKERS[form]
