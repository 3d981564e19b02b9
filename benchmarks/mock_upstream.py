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


def _completion(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return json.dumps({**_COMMON, "object": "chat.completion", "choices": [choice], "usage": _USAGE}).encode()


def _chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return b"data: %b\n\n" % json.dumps({**_COMMON, "object": "chat.completion.chunk", "choices": choices}).encode()


_ANSWER, _SUMMARY = _completion("A short answer."), _completion(" ".join(["filler"] * 400))
_WORD, _END = _chunk({"content": " word"}), _chunk({}, "stop") + b"data: [DONE]\n\n"


async def answer(request):
    body = await request.read()
    if request.method != "POST":
        return web.json_response({"object": "list", "data": []})
    if b'"stream":true' not in (body[:200] + body[-400:]).replace(b": ", b":"):
        own_call = "X-Context-Purpose" in request.headers
        return web.Response(body=_SUMMARY if own_call else _ANSWER, content_type="application/json")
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
