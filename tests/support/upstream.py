"""A strict OpenAI-compatible upstream on loopback."""

import inspect
import json
from dataclasses import dataclass

from aiohttp import web

from tests.support import rules


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def text(self):
        return rules.all_text(self.messages)


def completion(text, finish="stop", usage=None, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    usage = usage or {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return {"id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def chunk(delta=None, finish=None, **more):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return event(
        {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, **more}
    )


def event(value):
    return b"data: %b\n\n" % json.dumps(value, ensure_ascii=False).encode()


def response_object(output, usage=None):
    usage = usage or {"prompt_tokens": 0, "completion_tokens": 0}
    counts = {
        "input_tokens": usage["prompt_tokens"],
        "output_tokens": usage["completion_tokens"],
        "total_tokens": usage["prompt_tokens"] + usage["completion_tokens"],
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0, **usage.get("prompt_tokens_details", {})},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if isinstance(output, str):
        content = [{"type": "output_text", "text": output, "annotations": []}]
        output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
    fixed = {"object": "response", "created_at": 1, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {"id": "resp_1", "model": "m", "status": "completed", "output": output, "usage": counts, **fixed}


def error(message, status=400, code=None, **headers):
    body = {"error": {"message": message, "type": "invalid_request_error", "code": code}}
    return web.json_response(body, status=status, headers=headers)


async def stream(request, chunks):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for piece in chunks:
        await response.write(piece)
    return response


class Upstream:
    """Refuses invalid sequences, and reports a prefix cache as a provider would.

    Set `on_chat`, `on_own_call` or `on_other` to a function of (request, seen) that returns a text, a response,
    or None for the usual answer.
    """

    def __init__(self):
        self.chats, self.own_calls, self.others = [], [], []
        self.on_chat = self.on_own_call = self.on_other = None
        self.strict = True
        self.window = None
        self._last = []

    async def start(self):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        return self

    async def stop(self):
        await self._runner.cleanup()

    @property
    def last(self):
        return self.chats[-1]

    async def _handle(self, request):
        seen = Seen(request.method, request.raw_path, request.headers.copy(), await request.read())
        is_chat = request.method == "POST" and request.path.endswith(("/chat/completions", "/responses"))
        if not is_chat:
            kept, hook = self.others, self.on_other
        elif "X-Context-Purpose" in seen.headers:
            kept, hook = self.own_calls, self.on_own_call
        else:
            kept, hook = self.chats, self.on_chat
        kept.append(seen)
        answer = hook(request, seen) if hook else None
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, web.StreamResponse):
            return answer
        if not is_chat:
            return web.json_response({"object": "list", "data": [{"id": "gpt-4o", "object": "model"}]})
        default = "OK." if kept is self.chats else f"Summary number {len(kept)}."
        return await self._answer(request, seen, answer or default, cached=kept is self.chats)

    async def _answer(self, request, seen, text, cached):
        body, is_responses = seen.body, request.path.endswith("/responses")
        if isinstance(body.get("input"), str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        messages = body["input"] if is_responses else body["messages"]
        if self.strict and (problem := (rules.responses_problem if is_responses else rules.chat_problem)(messages)):
            return error(f"invalid sequence: {problem}")
        if rules.markers(body) > 4:
            return error("more than four cache markers")
        tokens = rules.prompt_tokens(body)
        if self.window and tokens > self.window:
            message = f"This model's maximum context length is {self.window} tokens. You resulted in {tokens}."
            return error(message, code="context_length_exceeded")
        details = {"cached_tokens": self._cached(messages) if cached else 0}
        usage = {"prompt_tokens": tokens, "completion_tokens": rules.count(text), "prompt_tokens_details": details}
        usage["total_tokens"] = tokens + usage["completion_tokens"]
        pieces = [text[start : start + 3] for start in range(0, len(text), 3)]
        if is_responses and body.get("stream"):
            deltas = [{"type": "response.output_text.delta", "delta": piece, "item_id": "msg_1"} for piece in pieces]
            events = [*deltas, {"type": "response.completed", "response": response_object(text, usage)}]
            return await stream(request, (f"event: {item['type']}\n".encode() + event(item) for item in events))
        if is_responses:
            return web.json_response(response_object(text, usage))
        if not body.get("stream"):
            return web.json_response(completion(text, usage=usage))
        ending = [chunk(usage=usage)] * bool((body.get("stream_options") or {}).get("include_usage"))
        deltas = [chunk({"role": "assistant", "content": ""}), *(chunk({"content": piece}) for piece in pieces)]
        return await stream(request, [*deltas, chunk({}, "stop"), *ending, b"data: [DONE]\n\n"])

    def _cached(self, messages):
        plain = [(message.get("role"), rules.text_of(message)) for message in messages]
        shared = next((i for i, pair in enumerate(zip(plain, self._last, strict=False)) if pair[0] != pair[1]), None)
        shared = min(len(plain), len(self._last)) if shared is None else shared
        self._last = plain
        tokens = rules.prompt_tokens({"messages": messages[:shared], "input": []})
        return tokens if tokens >= 1024 else 0
