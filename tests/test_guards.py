"""Checks that are one line in the source, and that no ordinary request needs."""

import pytest

from tests.support.conversations import chat, prose, tool_loop, user
from tests.support.gateway import KEY
from tests.support.upstream import Upstream


@pytest.fixture
async def second():
    server = await Upstream().start()
    yield server
    await server.stop()


async def test_the_summary_models_upstream_never_sees_the_clients_key(start, upstream, second):
    """Its `forward_key` is for clients that ask for its models, whose keys are for that provider."""
    other = {"name": "second", "models": ["qwen-*"], "url": second.url, "forward_key": True}
    gateway = await start(upstreams=[other], summary={"model": "qwen-max"})
    await gateway.chat([*chat(60), user("So?")], "summary", 2000)
    await gateway.settle()
    assert upstream.last.headers["Authorization"] == f"Bearer {KEY}"
    assert second.own_calls
    assert KEY not in str([(seen.path, seen.headers, seen.raw) for seen in (*second.own_calls, *second.others)])


async def test_remembered_cuts_are_made_again_when_an_old_message_becomes_pinned(start, upstream):
    """The first tool result makes the user messages before it the task statement, which takes room."""
    upstream.strict = False  # the user messages come in a row
    talk = [*chat(10, words=100), *(user(prose(200, number)) for number in range(5))]
    warm = await start()
    await warm.chat(talk, "agent", 3000)
    for gateway in (warm, await start()):
        await gateway.chat([*talk, *tool_loop(1)], "agent", 3000)
    assert upstream.chats[1].messages == upstream.chats[2].messages


async def test_an_edit_of_equal_length_in_the_middle_of_a_known_body_is_read(gateway, upstream):
    def history(day):
        return [*chat(10), user(f"We meet on {day}."), *chat(10, seed=1)[1:], user("When do we meet?")]

    await gateway.chat(history("Monday"), "sliding", 1200)
    await gateway.chat(history("Friday"), "sliding", 1200)
    assert len(upstream.last.messages) < len(history("Friday"))  # an uncut body would be forwarded as it came
    assert "We meet on Friday." in upstream.last.text
    assert "Monday" not in upstream.last.text
