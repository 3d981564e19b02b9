"""Real client libraries, unchanged but for their base URL."""

import json
from itertools import pairwise

import agents
import pytest
from aiohttp import web
from langchain_openai import ChatOpenAI

from tests.support import rules
from tests.support.conversations import calls, chat, prose
from tests.support.gateway import KEY
from tests.support.upstream import completion, event, response_object, stream

STEPS = 40
TASK = "Read every part of the report."


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    agents.set_tracing_disabled(True)
    agents.set_trace_processors([])
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@agents.function_tool
def read(n: str) -> str:
    """Reads a part."""
    return prose(250, n)


def keep_calling(upstream):
    """A model that calls `read` until STEPS. The mock's usual answer then refuses or finishes."""

    async def answer(request, seen):
        step, is_responses = len(upstream.chats), "input" in seen.body
        if step > STEPS or (rules.responses_problem if is_responses else rules.chat_problem)(seen.messages):
            return None
        if not is_responses:
            return web.json_response(completion(None, "tool_calls", tool_calls=calls(f"c{step}")["tool_calls"]))
        thought = {"type": "reasoning", "id": f"rs_{step}", "summary": [], "encrypted_content": f"secret {step}"}
        call = {"type": "function_call", "id": f"fc_{step}", "call_id": f"c{step}", "name": "read"}
        whole = response_object([thought, {**call, "arguments": json.dumps({"n": str(step)})}])
        if seen.body.get("stream"):
            return await stream(request, [event({"type": "response.completed", "response": whole})])
        return web.json_response(whole)

    return answer


@pytest.mark.parametrize("way", ["responses", "responses, streamed", "chat"])
async def test_the_agents_sdk_finishes_a_long_tool_loop_within_budget(gateway, upstream, way):
    upstream.on_chat = keep_calling(upstream)
    client = gateway.client.with_options(default_headers={"X-Context-Budget": "4000"})
    model = (agents.OpenAIChatCompletionsModel if way == "chat" else agents.OpenAIResponsesModel)("gpt-4o", client)
    agent = agents.Agent(name="reader", instructions="Be thorough.", tools=[read], model=model)
    if way.endswith("streamed"):
        run = agents.Runner.run_streamed(agent, TASK, max_turns=STEPS + 1)
        assert [item async for item in run.stream_events()]
    else:
        run = await agents.Runner.run(agent, TASK, max_turns=STEPS + 1)
    assert run.final_output == "OK." and len(upstream.chats) == STEPS + 1
    assert all(TASK in seen.text and rules.prompt_tokens(seen.body) <= 4000 for seen in upstream.chats)
    for before, item in pairwise(upstream.last.messages):
        if item.get("type") == "function_call":
            assert before["encrypted_content"] == f"secret {item['call_id'][1:]}"
    last = (await gateway.logs())[-1]
    assert last["mode"] == "agent" and last["tokens_before"] > 10_000


@pytest.mark.parametrize("use_responses_api", [False, True])
async def test_langchain(gateway, upstream, use_responses_api):
    model = ChatOpenAI(
        model="gpt-4o",
        base_url=f"{gateway.url}/v1",
        api_key=KEY,
        default_headers={"X-Context-Mode": "sliding", "X-Context-Budget": "1000"},
        use_responses_api=use_responses_api,
    )
    history = [
        ("system", "Be brief."),
        *((message["role"], message["content"]) for message in chat(60)),
        ("user", "Hi"),
    ]
    answer = await model.ainvoke(history)
    assert answer.text == "OK." and answer.usage_metadata["input_tokens"] <= 1000
    assert ("input" in upstream.last.body) == use_responses_api
    if not use_responses_api:
        assert "".join([chunk.text async for chunk in model.astream(history)]) == "OK."

    upstream.on_chat = keep_calling(upstream)
    tool = {"name": "read", "description": "Reads a part.", "parameters": {"type": "object", "properties": {}}}
    for step in range(5):
        answer = await model.bind_tools([tool]).ainvoke(history)
        history += [answer, {"role": "tool", "tool_call_id": answer.tool_calls[0]["id"], "content": prose(250, step)}]
    assert rules.prompt_tokens(upstream.last.body) <= 1000
