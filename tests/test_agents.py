"""An agent's working set, stubs and digest, through the gateway and a strict upstream."""

import asyncio
import json
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.common import offline
from benchmarks.working_set import generated, planted
from gateway.evaluation.measures import Bill, Dialogue
from middleware.codec import dumps
from middleware.wire import MESSAGES
from tests.support import rules
from tests.support.agent_runs import DIALECTS, CodeMode, Codex, Opencode, Qwen, busywork, exchange, lines, next_task
from tests.support.blocks import as_request, in_parallel
from tests.support.conversations import assistant, prose, requests_of, system, tool_loop, user
from tests.support.items import as_items

TASK = user("Fix the rounding.")
every_client = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: type(dialect).__name__)


def busy(dialect, steps, seed=0):
    chance = random.Random(seed)
    return [message for _ in range(steps) for message in busywork(dialect, chance)]


def marked(mark, tokens=600):
    return f"{lines(tokens // 2, mark)}\n{mark}\n{lines(tokens // 2, mark * 2)}"


async def sent(gateway, upstream, messages, budget=12_000, mode="agent"):
    response = await gateway.chat(messages, mode, budget)
    assert int(response.headers["X-Context-Tokens-After"]) <= budget
    return json.dumps(upstream.last.messages, ensure_ascii=False)


def prompts_of(requests, budget):
    async def run():
        gateway, bodies = offline(), [dumps({"model": "gpt-4o", "messages": messages}) for messages in requests]
        return [(await gateway.rewrite(gateway.call("agent", budget), body))[0].prompt for body in bodies]

    return asyncio.run(run())


async def test_every_instruction_of_forty_tasks_is_kept(gateway, upstream):
    agent, chance, messages = Opencode(), random.Random(0), [TASK]
    said = [f"{prose(40, task)} Keep rule {task}." for task in range(40)]
    for words in said:
        messages += [*busy(agent, 3, words), *next_task(words, chance)]
    text = await sent(gateway, upstream, [*messages, *busy(agent, 30)], 16_000)
    assert [words for words in said if words not in text] == []


@pytest.mark.parametrize(("before", "after"), [(18, 0), (60, 0), (60, 40)], ids=["stubbed", "dropped", "mid-task"])
async def test_an_order_recalls_old_tool_output(gateway, upstream, before, after):
    agent, rule = Codex(), "The rounding rule: halves go to the even cent."
    messages = [user("Look around."), *agent.shell("make docs", f"{lines(500, 0)}\n{rule}\n{lines(500, 1)}")]
    messages += [*tool_loop(before, 700), assistant("I have looked.")]
    assert rule not in await sent(gateway, upstream, [*messages, user("Now rename the package.")])
    assert rule in await sent(
        gateway, upstream, [*messages, user("Now implement the rounding rule."), *busy(agent, after)]
    )


@every_client
async def test_the_working_set_outlives_many_cuts_and_tasks(gateway, upstream, dialect):
    chance = random.Random(1)
    steps = {
        "OLD_PLAN": dialect.plan(["OLD_PLAN", "Then this"]),
        "OLD_READ": dialect.read("src/a.py", marked("OLD_READ")),
        "ANSWER": dialect.ask("Which way?", f"ANSWER {lines(200, 0)}"),
        "SKILL": dialect.skill("release", marked("SKILL") + "_"),
        "NESTED": dialect.instructions("billing", marked("NESTED")),
        "NEW_PLAN": dialect.plan(["Begin", "NEW_PLAN"]),
        "NEW_READ": dialect.read("src/a.py", marked("NEW_READ")),
        "EDIT": dialect.edit("src/a.py", "a", "EDIT"),
        "REPORT": dialect.delegate("Look.", marked("REPORT")),
    }
    messages = [system(), TASK]
    for mark, step in steps.items():
        messages += [*(step or ()), *busy(dialect, 5, mark), *next_task(f"Now part {len(messages)}.", chance)]
    text = (await sent(gateway, upstream, [*messages, *busy(dialect, 40)])).replace("SKILL.md", "")
    assert [mark for mark in steps if mark in text] == [m for m, step in steps.items() if step and "OLD" not in m]


async def test_when_room_is_tight_instructions_outrank_the_plan_and_the_plan_a_file(gateway, upstream):
    agent = Opencode()
    messages = [TASK, *agent.ask("Which?", marked("ANSWER")), *agent.skill("s", marked("SKILL"))]
    messages += [
        *agent.plan([marked("PLAN"), "Test"]),
        *agent.read("a.py", marked("FILE")),
        *agent.edit("a.py", "a", "b"),
    ]
    marks, seen = ["ANSWER", "SKILL", "PLAN", "FILE"], set()
    for budget in range(600, 7000, 300):
        text = await sent(gateway, upstream, [*messages, *tool_loop(80, 100)], budget)
        held = [mark for mark in marks if mark in text]
        assert held == marks[: len(held)]
        seen.add(len(held))
    assert seen == {0, 1, 2, 3, 4}


async def test_of_a_read_that_brought_instructions_only_those_stay(gateway, upstream):
    await sent(gateway, upstream, [TASK, *Opencode().instructions("billing", "Whole cents."), *tool_loop(100)])
    kept = upstream.last.messages[2]["content"]
    assert "Whole cents." in kept and rules.count(kept) < 100


async def test_a_mode_can_name_other_clients_tools(start, upstream):
    gateway = await start(
        modes={"ours": {"extends": "agent", "layers": {"recent": {"tools": {"skill": ["handbook"]}}}}}
    )
    messages = [TASK, *exchange("handbook", {"topic": "x"}, marked("RULES")), *tool_loop(100)]
    assert ["RULES" in await sent(gateway, upstream, messages, mode=mode) for mode in ("agent", "ours")] == [
        False,
        True,
    ]


async def test_a_result_that_points_back_gets_its_target_back(gateway, upstream):
    agent = Qwen()
    messages = [TASK, *agent.read("rates.py", marked("TARGET")), *busy(agent, 40)]
    assert "TARGET" not in await sent(gateway, upstream, messages)
    before = upstream.last.messages
    messages += [*agent.read_again("rates.py"), *agent.read_again("rates.py")]
    assert (await sent(gateway, upstream, messages)).count("TARGET") == 1
    assert upstream.last.messages[: len(before)] == before
    assert (await sent(gateway, upstream, [*messages, *busy(agent, 40, 1)])).count("TARGET") == 1


async def test_a_file_comes_back_once_it_is_edited(gateway, upstream):
    agent = Codex()
    messages = [TASK, *agent.read("/repo/src/a.py", marked("FILE")), *busy(agent, 40)]
    assert "FILE" not in await sent(gateway, upstream, [*messages, *agent.edit("test/a.py", "a", "b")])
    assert "FILE" in await sent(gateway, upstream, [*messages, *agent.edit("src/a.py", "a", "b")])


def test_a_run_of_edits_to_files_that_were_cut_moves_the_prefix_rarely():
    agent = Opencode()
    messages = [TASK, *(message for n in range(24) for message in agent.read(f"f{n}.py", lines(600, n)))]
    messages += [message for n in range(24) for message in agent.edit(f"f{n}.py", "a", "b")]
    assert len({prompt.shape for prompt in prompts_of(requests_of(messages)[24:], 12_000)}) <= 5


async def test_what_one_huge_result_pushed_out_is_back_on_the_next_step(gateway, upstream):
    agent = Opencode()
    messages = [TASK, *agent.skill("s", marked("SKILL", 4000)), *busy(agent, 20), *agent.shell("ls", lines(9000, 0))]
    assert "SKILL" not in await sent(gateway, upstream, messages)
    assert "SKILL" in await sent(gateway, upstream, [*messages, *agent.shell("pwd", "/repo")])


@every_client
async def test_a_failed_run_is_told_as_failed_in_its_stub_and_in_the_digest(gateway, upstream, dialect):
    failing = [TASK, *dialect.shell("pytest tests/money", f"{lines(9000, 0)}\n2 failed, 9 passed in 1s", 1)]
    await sent(gateway, upstream, [*failing, *dialect.shell("ls", lines(5000, 1))])
    stub = upstream.last.messages[2]["content"]
    assert "pytest tests/money -> failed" in stub and stub.endswith("2 failed, 9 passed in 1s]")
    later = [*failing, *busy(dialect, 60)]
    assert "] pytest tests/money -> 2 failed, 9 passed" in await sent(gateway, upstream, later)
    fixed = [*later, *dialect.shell("pytest tests/money", "11 passed"), *busy(dialect, 60, 1)]
    assert "2 failed" not in await sent(gateway, upstream, fixed)


@pytest.mark.parametrize("dialect", [Opencode(), Codex(), CodeMode()])
async def test_an_old_write_loses_its_bulk_unless_it_is_signed(gateway, upstream, dialect):
    write = dialect.write("out/big.py", marked("BULK", 8000))
    later = dialect.shell("ls", lines(5000, 0))
    assert "BULK" not in await sent(gateway, upstream, [TASK, *write, *later])
    arguments = upstream.last.messages[1]["tool_calls"][0]["function"]["arguments"]
    assert "out/big.py" in arguments and "removed from this old call" in arguments
    assert json.loads(arguments.removeprefix("text(await tools.apply_patch(").removesuffix("));"))

    write[0]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "sig"}}
    assert "removed from this old call" not in await sent(gateway, upstream, [TASK, *write, *later])


@pytest.mark.parametrize("mode", ["agent", "sliding"])
async def test_a_task_that_ended_in_a_long_reply_is_not_joined_to_the_next(gateway, upstream, mode):
    first = [user("Do X."), *tool_loop(10), assistant(f"X is done. {prose(1500, 0)}")]
    await sent(gateway, upstream, [*first, user("Do Y."), *tool_loop(40)], 2500, mode)
    assert [rules.text_of(message)[:5] for message in upstream.last.messages[:2]] == ["Do X.", "X is "]
    assert "Do Y." in rules.text_of(upstream.last.messages[2])


async def test_a_finished_task_is_marked_so_when_even_its_reply_has_no_room(gateway, upstream):
    first = [user("Do X."), *tool_loop(2), assistant(prose(150, 0))]
    await sent(gateway, upstream, [*first, user("Do Y."), *tool_loop(5)], 320)
    assert "Do X.\n\n[The request above was answered" in upstream.last.text


async def test_a_clients_own_notes_do_not_displace_the_task(gateway, upstream):
    task, skill = user(f"Do Y. {prose(300, 0)}"), user(f"<skill>\n{marked('SKILL')}\n</skill>")
    nag = user("<system-reminder>\nYou have unfinished items.\n</system-reminder>")
    upstream.strict = False
    messages = [TASK, *tool_loop(2), assistant("Done."), task, skill, *tool_loop(30), nag, *tool_loop(60)]
    await sent(gateway, upstream, messages, 4000)
    assert upstream.last.messages[2] == task and skill["content"] in rules.text_of(upstream.last.messages[3])


async def test_a_harness_notice_is_output_and_can_be_stubbed(gateway, upstream):
    agent = DIALECTS[-1]
    step = agent.shell("pylint .", "")
    step[1]["content"] = (
        f"The last command <command>pylint .</command> timed out. Please retry.\n{marked('BULK', 6000)}"
    )
    assert "BULK" not in await sent(gateway, upstream, [TASK, *busy(agent, 2), *step, *busy(agent, 20)])


async def test_responses_items_keep_their_reasoning_when_carried(gateway, upstream):
    agent = Codex()
    messages = [TASK, *agent.skill("s", marked("RULES")), *next_task("Go on to Y.", random.Random(0)), *busy(agent, 40)]
    headers = {"X-Context-Mode": "agent", "X-Context-Budget": "8000"}
    await gateway.client.responses.create(model="gpt-4o", input=as_items(messages, True), extra_headers=headers)
    assert "RULES" in upstream.last.text and len(upstream.last.messages) < 60


@pytest.mark.parametrize("dialect", DIALECTS[::3], ids=lambda dialect: type(dialect).__name__)
async def test_with_no_header_the_running_bill_never_passes_the_untouched_one(dialect):
    messages, bill = [system(prose(1200, 0)), TASK, *dialect.skill("s", marked("SKILL")), *busy(dialect, 110)], Bill()
    async for _ in bill.replay(offline(), Dialogue("run", messages), "auto", None):
        assert bill.ratio < 1.005
    assert bill.ratio < 0.9


@settings(max_examples=8)
@given(seed=st.integers(0, 999), dialect=st.sampled_from(DIALECTS), budget=st.integers(3000, 14_000))
def test_planted_runs_stay_valid_within_budget_and_the_same_after_a_restart(seed, dialect, budget):
    chance = random.Random(seed)
    requests = requests_of(planted(generated(dialect, chance)[:110], dialect, chance)[0])
    prompts = prompts_of(requests, budget)
    bodies = [json.loads(prompt.body()) for prompt in prompts]
    for prompt, body in zip(prompts, bodies, strict=True):
        assert rules.chat_problem(body["messages"]) is None
        assert prompt.warnings or rules.prompt_tokens(body) <= budget
    cold = [prompts_of([request], budget)[0] for request in requests[::-7]]
    assert [json.loads(prompt.body()) for prompt in cold] == bodies[::-7]
    for (earlier, before), (later, after) in pairwise(zip(prompts, bodies, strict=True)):
        if earlier.shape == later.shape and earlier.volatile is later.volatile is None:
            assert after["messages"][: len(before["messages"])] == before["messages"]


async def test_of_several_results_in_one_message_only_the_needed_one_stays_whole():
    agent, gateway = Qwen(), offline()
    batch = [*agent.shell("make", lines(600, 0)), *agent.skill("s", marked("RULES")), *agent.write("a", marked("BULK"))]
    body = {"model": "claude-sonnet-4-5", **as_request([TASK, *in_parallel(batch), *tool_loop(60)])}
    body["messages"][2]["content"][0]["is_error"] = True
    rewrite, _ = await gateway.rewrite(gateway.call("agent", 6000), dumps(body), MESSAGES)
    calls, results = (message["content"] for message in json.loads(rewrite.prompt.body())["messages"][1:3])
    assert "make -> failed" in str(results[0]["content"])
    assert results[1:] == body["messages"][2]["content"][1:]
    assert "BULK" not in str(calls) and calls[2]["input"]["filePath"] == "/repo/a"
