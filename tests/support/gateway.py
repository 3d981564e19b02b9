"""A gateway on a real socket and a real database, driven with the real SDK."""

from contextlib import AsyncExitStack

import aiohttp
import openai
import yaml
from sqlalchemy import text

from gateway.config import load_config
from gateway.server.run import listen, serving

KEY = "sk-test-key-of-the-first-tenant"
ADMIN_TOKEN = "admin-token-for-tests"


def context_headers(mode=None, budget=None, session=None, collection=None):
    named = {"X-Context-Mode": mode, "X-Context-Budget": budget, "X-Session-Id": session}
    return {name: str(value) for name, value in {**named, "X-Context-Collection": collection}.items() if value}


class Gateway:
    def __init__(self, settings_file, settings):
        self.settings_file = settings_file
        self.settings = {}
        self.write_settings(**settings)

    def write_settings(self, **changes):
        self.settings |= changes
        self.settings_file.write_text(yaml.safe_dump(self.settings, allow_unicode=True), encoding="utf-8")

    async def start(self):
        self._stack = AsyncExitStack()
        listener = self._stack.enter_context(listen("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.services = await self._stack.enter_async_context(serving(load_config(self.settings_file), listener))
        client = openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=KEY, max_retries=0)
        self.client = await self._stack.enter_async_context(client)
        self._anthropic = None
        http = aiohttp.ClientSession(self.url, headers={"Authorization": f"Bearer {KEY}"})
        self.http = await self._stack.enter_async_context(http)
        return self

    async def stop(self):
        await self._stack.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def chat(self, messages, mode=None, budget=None, session=None, collection=None, key=KEY, **fields):
        """The SDK's raw response: `.headers`, and `.parse()` for the completion."""
        headers = context_headers(mode, budget, session, collection) | fields.pop("headers", {})
        create = self.client.with_options(api_key=key).chat.completions.with_raw_response.create
        # In `extra_body` the SDK does not walk the messages, which is slow for long histories.
        body = {"messages": messages, **fields.pop("extra_body", {})}
        return await create(**{"model": "gpt-4o", **fields}, messages=[], extra_body=body, extra_headers=headers)

    @property
    def anthropic(self):
        import anthropic  # slow, and most tests do without it

        if self._anthropic is None:
            self._anthropic = anthropic.AsyncAnthropic(base_url=self.url, api_key=KEY, max_retries=0)
            self._stack.push_async_callback(self._anthropic.close)
        return self._anthropic

    async def messages(self, request, mode=None, budget=None, session=None, key=KEY, headers=None):
        """The same through Anthropic's SDK."""
        create = self.anthropic.with_options(api_key=key).messages.with_raw_response.create
        headers = context_headers(mode, budget, session) | (headers or {})
        return await create(
            model="claude-sonnet-4-5", max_tokens=100, messages=[], extra_body=request, extra_headers=headers
        )

    async def dry_run(self, messages, mode=None, budget=None, session=None, collection=None, headers=None, **fields):
        headers = {"X-Context-Dry-Run": "true", **context_headers(mode, budget, session, collection), **(headers or {})}
        body = {"model": "gpt-4o", "messages": messages, **fields}
        async with self.http.post("/v1/chat/completions", json=body, headers=headers) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def admin(self, method, path, **options):
        response = await self.http.request(method, path, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}, **options)
        await response.read()
        return response

    async def settle(self):
        """Waits for background jobs and the log."""
        await self.services.jobs.idle()
        await self.services.writer.flush()

    async def rows(self, sql):
        await self.services.writer.flush()
        return [row._asdict() for row in await self.services.database.rows(text(sql))]

    async def logs(self):
        return await self.rows("SELECT * FROM logs ORDER BY request_id")
