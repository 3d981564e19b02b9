"""A strict loopback mock of Anthropic's native Messages API."""

import hashlib
import inspect
import json
import re

from aiohttp import web

from tests.support import rules
from tests.support.blocks import as_chat
from tests.support.marker_cache import blocks_of
from tests.support.upstream import Seen, Upstream, event, stream

BINDING_BETA = "thinking-binding-controls-2026-08-01"
USAGE = {"input_tokens": 10, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 300, "output_tokens": 7}
_FIELDS = {
    *("model", "messages", "system", "max_tokens", "stream", "tools", "tool_choice", "temperature", "top_p", "top_k"),
    *("thinking", "output_config", "stop_sequences", "metadata", "cache_control"),
}


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_block(text):
    return {"type": "text", "text": text}


def tool_use(id, name="read", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def refusal(message, status=400, kind="invalid_request_error", **headers):
    return web.json_response(
        {"type": "error", "error": {"type": kind, "message": message}}, status=status, headers=headers
    )


def problem(body):
    if unknown := body.keys() - _FIELDS:
        return f"{unknown}: Extra inputs are not permitted"
    if "max_tokens" not in body or rules.markers(body) > 4:
        return "max_tokens is required, and a maximum of 4 blocks with cache_control may be provided"
    lifetimes = [marker.get("ttl", "5m") for _, _, marker in blocks_of(body) if marker]
    if lifetimes != sorted(lifetimes):
        return "a ttl='1h' cache_control block must not come after a ttl='5m' one"
    roles = "".join(message["role"][0] for message in body["messages"])
    if not re.fullmatch("(?:us*a)*us*", roles):
        return "roles must alternate from user to user, with system messages only after a user's"
    asked, started = [], set()
    for index, message in enumerate(body["messages"]):
        parts = blocks(message)
        if not parts or message.keys() != {"role", "content"}:
            return f"messages.{index}: a message has content, and no other field"
        started |= {part["id"] for part in parts if part["type"] == "server_tool_use"}
        if any(part["type"].endswith("_tool_result") and part["tool_use_id"] not in started for part in parts):
            return f"messages.{index}: a server tool's result has no call"
        if sorted(part.get("tool_use_id", "") for part in parts[: len(asked)]) != sorted(asked):
            return f"messages.{index}: tool_use ids were found without tool_result blocks immediately after"
        if any(part["type"] == "tool_result" for part in parts[len(asked) :]):
            return f"messages.{index}: unexpected tool_use_id found in tool_result blocks"
        if any(part["type"] == "text" and not part["text"].strip() for part in parts):
            return f"messages.{index}: text content blocks must be non-empty"
        if any(part["type"] == "thinking" and "cache_control" in part for part in parts):
            return f"messages.{index}: cache_control cannot be set on thinking blocks"
        asked = [part["id"] for part in parts if part["type"] == "tool_use"]
    return None


def signature(body, end):
    """Binds a thinking block to all that came before it, markers and earlier thinking aside."""

    def meaning(value):
        if isinstance(value, list):
            return [meaning(item) for item in value if not (isinstance(item, dict) and item.get("type") == "thinking")]
        if isinstance(value, dict):
            value = {**value, "content": blocks(value)} if "content" in value else value
            return {name: meaning(item) for name, item in value.items() if name != "cache_control"}
        return value

    prefix = meaning([body.get("system"), body.get("tools"), body["messages"][:end]])
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def stale_thinking(body):
    """The indexes of messages whose thinking was written for another history."""
    return [
        index
        for index, message in enumerate(body["messages"])
        if any(part["type"] == "thinking" and part["signature"] != signature(body, index) for part in blocks(message))
    ]


def events(content, usage=USAGE):
    opening = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    made = [{"type": "message_start", "message": {**opening, "usage": {**usage, "output_tokens": 1}}}, {"type": "ping"}]
    for index, block in enumerate(content):
        if block["type"] == "text":
            start = text_block("")
            deltas = [{"type": "text_delta", "text": piece} for piece in _halves(block["text"])]
        elif block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": block["thinking"]}]
            deltas += [{"type": "signature_delta", "signature": block["signature"]}]
        else:
            start = {**block, "input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": part} for part in _halves(json.dumps(block["input"]))
            ]
        made += [{"type": "content_block_start", "index": index, "content_block": start}]
        made += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        made += [{"type": "content_block_stop", "index": index}]
    ending = {"delta": {"stop_reason": _stop_reason(content)}, "usage": {"output_tokens": usage["output_tokens"]}}
    made += [{"type": "message_delta", **ending}, {"type": "message_stop"}]
    return [named_event(item) for item in made]


def named_event(item):
    return f"event: {item['type']}\n".encode() + event(item)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _stop_reason(content):
    return "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"


class Anthropic(Upstream):
    """The hooks may also return a list of content blocks. With `thinks`, every answer opens with a bound block."""

    def __init__(self):
        super().__init__()
        self.thinks = False
        self.refused = []
        #: A MarkerCache, for usage that depends on the request.
        self.cache = None

    @property
    def base(self):
        return self.url.removesuffix("/v1")

    async def _handle(self, request):
        seen = Seen(request.method, request.raw_path, request.headers.copy(), await request.read())
        if request.path.endswith("/v1/messages/count_tokens"):
            self.others.append(seen)
            if cause := problem({**seen.body, "max_tokens": 1}) or seen.body.keys() & {"temperature", "max_tokens"}:
                return refusal(f"{cause}")
            return web.json_response({"input_tokens": rules.prompt_tokens(as_chat(seen.body))})
        if not request.path.endswith("/v1/messages"):
            return await super()._handle(request)
        own = "X-Context-Purpose" in seen.headers
        kept, hook = (self.own_calls, self.on_own_call) if own else (self.chats, self.on_chat)
        kept.append(seen)
        answer = hook(request, seen) if hook else None
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, web.StreamResponse):
            return answer
        return await self._message(request, seen, answer or (f"Summary number {len(kept)}." if own else "OK."))

    async def _message(self, request, seen, answer):
        body = seen.body
        if "anthropic-version" not in seen.headers:
            return refusal("anthropic-version: header is required")
        if cause := problem(body) or self._too_long(body) or self._binding_problem(seen):
            self.refused.append(cause)
            return refusal(cause)
        content = [text_block(answer)] if isinstance(answer, str) else answer
        if self.thinks:
            content = [{"type": "thinking", "thinking": "Hm.", "signature": signature(body, None)}, *content]
        usage = self.cache.usage(body) if self.cache else USAGE
        if body.get("stream"):
            return await stream(request, events(content, usage))
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": content}
        whole = {**message, "stop_reason": _stop_reason(content), "usage": usage}
        return web.json_response(whole, headers={"request-id": "req_1"})

    def _too_long(self, body):
        tokens = self.window and rules.prompt_tokens(as_chat(body))
        return self.window and tokens > self.window and f"prompt is too long: {tokens} tokens > {self.window} maximum"

    def _binding_problem(self, seen):
        binding = seen.body.get("thinking", {}).get("block_binding")
        if binding and BINDING_BETA not in seen.headers.get("anthropic-beta", ""):
            return "thinking.block_binding: Extra inputs are not permitted"
        if (
            self.thinks
            and binding != {"prefix_mismatch_behavior": "drop_block"}
            and (stale := stale_thinking(seen.body))
        ):
            where = f"messages.{stale[0]}.content.0"
            return f"{where}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        return None
