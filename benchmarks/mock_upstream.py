"""An upstream that answers at once. Usage: python -m benchmarks.mock_upstream PORT

A stream has 200 chunks. A model named `slow` spreads them over ten seconds.
"""

import asyncio
import json
import sys

import uvloop
from aiohttp import web

CHUNKS = 200
_COMMON = {"id": "chatcmpl-1", "created": 1, "model": "gpt-4o"}
_USAGE = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}


def _answers(text):
    """By the last part of the path."""
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    output = [{**item, "content": [{"type": "output_text", "text": text, "annotations": []}]}]
    answers = {
        "completions": {"object": "chat.completion", "choices": [choice], "usage": _USAGE},
        "responses": {"object": "response", "created_at": 1, "status": "completed", "output": output, "usage": usage},
        "messages": {**item, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage},
    }
    return {path: json.dumps({**_COMMON, **answer}).encode() for path, answer in answers.items()}


def _chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return b"data: %b\n\n" % json.dumps({**_COMMON, "object": "chat.completion.chunk", "choices": choices}).encode()


_ANSWERS, _SUMMARIES = _answers("A short answer."), _answers(" ".join(["filler"] * 400))
_WORD, _END = _chunk({"content": " word"}), _chunk({}, "stop") + b"data: [DONE]\n\n"


async def answer(request):
    body = await request.read()
    if request.method != "POST":
        return web.json_response({"object": "list", "data": []})
    if b'"stream":true' not in (body[:200] + body[-400:]).replace(b": ", b":"):
        answers = _SUMMARIES if "X-Context-Purpose" in request.headers else _ANSWERS
        return web.Response(body=answers[request.path.rpartition("/")[2]], content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(CHUNKS):
        await response.write(_WORD)
        await asyncio.sleep(10 / CHUNKS if b'"slow"' in body[:40] else 0)
    await response.write(_END)
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 27)
    app.router.add_route("*", "/{path:.*}", answer)
    options = {"loop": uvloop.new_event_loop(), "access_log": None, "print": None, "backlog": 4096}
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), **options)
