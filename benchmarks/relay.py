"""The floor: a bare aiohttp + uvloop byte relay. Usage: python -m benchmarks.relay PORT UPSTREAM_ORIGIN"""

import sys

import aiohttp
import uvloop
from aiohttp import web


async def make_app(origin):
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)

    async def relay(request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        body = await request.read()
        async with session.request(request.method, origin + request.raw_path, data=body, headers=headers) as upstream:
            kind = {"Content-Type": upstream.headers["Content-Type"]}
            if upstream.content_length is not None:
                return web.Response(body=await upstream.read(), status=upstream.status, headers=kind)
            response = web.StreamResponse(status=upstream.status, headers=kind)
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
            return response

    async def health(_):
        return web.Response()

    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.get("/healthz", health), web.route("*", "/{path:.*}", relay)])
    app.on_cleanup.append(lambda _: session.close())
    return app


if __name__ == "__main__":
    app = make_app(sys.argv[2])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop(), access_log=None, print=None)
