"""A client's own requests, and those in which nothing can be cut."""

import pytest

from tests.support.conversations import assistant, system, tool_loop, user
from tests.support.items import as_items

RUN = [system(), user("Fix it."), *tool_loop(40), assistant("Done.")]
CODEX = user("You are performing a CONTEXT CHECKPOINT COMPACTION. Create a handoff summary.")
TITLE = [system("You are a title generator. You output ONLY a thread title."), user("Fix it.")]


@pytest.mark.parametrize(
    ("messages", "headers"),
    [
        ([*RUN, CODEX], {}),
        ([*RUN, user("First, reason in your <analysis> block. Then, produce the <state_snapshot> XML.")], {}),
        ([system("You are a context summarization agent."), *RUN[1:], user("Go.")], {}),
        ([*RUN, user("Sum up.")], {"x-codex-turn-metadata": '{"request_kind":"compaction"}'}),
        ([*RUN, user("Sum up.")], {"X-Claude-Code-Request-Class": "compaction"}),
    ],
)
async def test_a_compaction_request_goes_whole_with_nothing_added(start, upstream, messages, headers):
    gateway = await start(cache_markers="cache_control")
    response = await gateway.chat(messages, "agent", 3000, headers=headers)
    assert upstream.last.body == {"model": "gpt-4o", "messages": messages}
    assert "went whole, over the budget of 3000" in response.headers["X-Context-Warning"]


async def test_a_compaction_trigger_goes_whole(gateway, upstream):
    items = [*as_items(RUN), {"type": "compaction_trigger"}]
    await gateway.client.responses.create(model="gpt-4o", input=items, extra_headers={"X-Context-Budget": "3000"})
    assert upstream.last.messages == items


async def test_a_compaction_request_that_the_window_cannot_hold_is_cut(start, upstream):
    gateway = await start(models={"gpt-4o": {"window": 6000}})
    response = await gateway.chat([*RUN, CODEX], "agent")
    assert int(response.headers["X-Context-Tokens-After"]) <= 4200
    assert "its summary will lack what was cut" in response.headers["X-Context-Warning"]


async def test_talk_about_compaction_is_no_compaction_request(gateway):
    for last in ([user("Why does the parser choke on <state_snapshot>?")], [CODEX, *tool_loop(1)]):
        assert int((await gateway.chat([*RUN, *last], "agent", 3000)).headers["X-Context-Tokens-After"]) <= 3000


async def test_a_title_request_leaves_the_session_as_it_was(gateway, upstream):
    await gateway.http.post("/gateway/sessions/s/notes", json={"text": "Ships free."})
    await gateway.chat(RUN[:2], "agent", session="s")
    await gateway.chat(TITLE, "task", session="s")
    assert (upstream.last.messages, upstream.own_calls) == (TITLE, [])
    assert (await gateway.chat(RUN[:4], session="s")).headers["X-Context-Mode"] == "agent"
    assert [row["conversation_id"] == "s" for row in await gateway.logs()] == [True, False, True]


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        (
            {"input": "More.", "previous_response_id": "resp_0"},
            "`previous_response_id` keeps the history upstream; send",
        ),
        ({"input": [user("Hi."), {"type": "item_reference", "id": "msg_1"}, user("More.")]}, "set `store: false`"),
    ],
)
async def test_when_nothing_can_be_cut_a_warning_names_the_remedy(gateway, fields, remedy):
    create = gateway.client.responses.with_raw_response.create
    assert remedy in (await create(model="gpt-4o", **fields)).headers["X-Context-Warning"]
    untouched = await create(model="gpt-4o", **fields, extra_headers={"X-Context-Mode": "off"})
    assert "X-Context-Warning" not in untouched.headers
