"""/admin/kb: what the `kb` commands do, over HTTP. The handlers are in kb_api.py, which is slow to import."""

import asyncio
from importlib import import_module

from aiohttp import web
from aiohttp.typedefs import Handler

routes = web.RouteTableDef()


def _loaded_later(name: str) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        handlers = await asyncio.to_thread(import_module, "gateway.dashboard.kb_api")
        response: web.Response = await handlers.answer(getattr(handlers, name), request)
        return response

    return handle


routes.get("/admin/kb")(_loaded_later("list_collections"))
routes.get("/admin/kb/{collection}")(_loaded_later("list_documents"))
routes.delete("/admin/kb/{collection}")(_loaded_later("delete_collection"))
routes.get("/admin/kb/{collection}/search")(_loaded_later("search"))
routes.put("/admin/kb/{collection}/documents/{source:.+}")(_loaded_later("put_document"))
routes.delete("/admin/kb/{collection}/documents/{source:.+}")(_loaded_later("delete_document"))
