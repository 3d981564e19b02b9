"""What `Jobs` holds between a store and its callers."""

import asyncio

import pytest

from gateway.background import Tasks
from gateway.call import Call
from gateway.config import build_config
from gateway.memory import jobs as jobs_module
from gateway.memory.jobs import Jobs
from gateway.store.database import StoreUnavailable
from gateway.store.memos import Address, LocalMemos
from gateway.upstream.own_client import CallFailed

ADDRESS = Address("summary", "variant", b"key")


@pytest.fixture
def call():
    config = build_config({"upstream": "http://127.0.0.1:9/v1"})
    return Call(config, config.upstreams[-1])


class SlowToAnswer(LocalMemos):
    """It reads at once, and its answer arrives when it is let go."""

    def __init__(self):
        super().__init__()
        self.has_read, self.let_go = asyncio.Event(), asyncio.Event()

    async def find(self, variant, keys):
        found = await super().find(variant, keys)
        self.has_read.set()
        await self.let_go.wait()
        return found


@pytest.mark.parametrize("is_wide", [False, True])
async def test_a_value_read_just_before_its_deletion_is_not_kept(call, is_wide):
    store = SlowToAnswer()
    jobs = Jobs(store, Tasks())
    await store.publish(call, ADDRESS, "deleted text")

    def find():
        return jobs.find(call, ADDRESS.variant, [ADDRESS.key])

    def look():
        return jobs.settled(call, ADDRESS, find) if is_wide else find()

    early = asyncio.create_task(look())
    await store.has_read.wait()
    await store.discard(ADDRESS.variant, [ADDRESS.key])
    jobs.forget()
    store.let_go.set()
    await early
    assert await look() is None


async def test_a_job_that_succeeds_leaves_no_failure_behind(call, monkeypatch):
    monkeypatch.setattr(jobs_module, "_BACKOFF", (0, 0))
    jobs = Jobs(LocalMemos(), Tasks())

    async def fail():
        raise CallFailed("the reply was empty")

    failures = []
    for make in (fail, lambda: asyncio.sleep(0, "text")):
        jobs.start(call, ADDRESS, make)
        await jobs.idle()
        failures.append(jobs.last_failure(call, ADDRESS))
    assert failures == ["the reply was empty", None]


async def test_a_value_that_cannot_be_stored_is_used_and_the_loss_is_logged(call, monkeypatch, caplog):
    class Full(LocalMemos):
        async def publish(self, call, address, value):
            raise StoreUnavailable("the disk is full")

    monkeypatch.setattr(jobs_module, "_PUBLISH_PAUSES", (0.4,))
    tasks = Tasks()
    jobs = Jobs(Full(), tasks)
    await jobs.put(call, ADDRESS, "text")
    await tasks.finish(5)
    assert await jobs.find(call, ADDRESS.variant, [ADDRESS.key]) == (0, "text")
    assert "the disk is full" in caplog.text
