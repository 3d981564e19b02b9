"""A person who pastes a command's output is no agent, and an agent that gets its output as user messages is one."""

import pytest

from middleware.text.text_protocol import STEADY_RUN, is_tool_output
from tests.support.conversations import assistant, bare_loop, prose, shell_loop, user

COMMAND = "Run this:\n```bash\nsyncctl init\n```"
ERRORS = "ERROR: config not found\nERROR: startup aborted"
LISTING = "\n".join(f"ERROR: worker_{number} could not open /var/sync/{number}.cfg" for number in range(25))
SPEECH = [
    "Thanks, that worked. Please send the drive to my office.",
    "Gracias, ya funciona. Enviad el disco a mi oficina.",
    "Заработало, отправьте диск в офис",
    "動きました。ドライブは会社に送ってください。",
    "好了，硬盘寄到公司。",
]


@pytest.mark.parametrize("steps", [1, STEADY_RUN])
@pytest.mark.parametrize("speech", SPEECH)
def test_speech_ends_a_run_in_any_language(speech, steps):
    assert not is_tool_output(COMMAND, speech, ERRORS, steps)
    assert not is_tool_output(COMMAND, speech, "<output>done</output>", steps)


@pytest.mark.parametrize(
    "reply",
    [
        f"{ERRORS}\nWhat now? Send the drive to my office.",
        f"Sale esto al arrancar.\n{ERRORS}",
        f"Output:\n{ERRORS}\n\nIs that bad?",
        "Result: it worked, so send the drive to my office",
        "still broken",
    ],
)
@pytest.mark.parametrize("previous", [None, ERRORS])
def test_words_around_a_paste_are_a_persons(reply, previous):
    assert not is_tool_output(COMMAND, reply, previous, int(previous is not None))


@pytest.mark.parametrize(
    ("asked", "reply", "previous", "steps"),
    [
        (COMMAND, ERRORS, None, 0),
        (COMMAND, "", ERRORS, 1),
        (COMMAND, "Patch applied.\n", ERRORS, STEADY_RUN),
        (COMMAND, "This is how we build it.\n\n    make -j4\n", ERRORS, STEADY_RUN),
        (COMMAND, "<output>\nWhat is this?\n</output>", None, 0),
        ("Thought: look it up.\nAction: search[Oslo]", "Observation: It is the capital of Norway.", None, 0),
    ],
)
def test_output_is_still_output(asked, reply, previous, steps):
    assert is_tool_output(asked, reply, previous, steps)


@pytest.mark.parametrize("pasted", [ERRORS, LISTING], ids=["short", "long"])
async def test_a_person_who_pastes_errors_stays_in_a_chat(gateway, pasted):
    messages = [user("How do I set up syncctl?"), assistant(COMMAND), user(pasted)]
    for number, speech in enumerate(SPEECH * 2):
        messages += [assistant(f"{prose(10, number)}\n```bash\nsyncctl step {number}\n```")]
        messages += [user(f"{speech} {prose(50, number)}")]
    for end in range(3, len(messages) + 1, 2):
        assert (await gateway.dry_run(messages[:end], budget=750))["mode"] in ("full", "layered"), end
    assert (await gateway.dry_run(messages, budget=750))["mode"] == "layered"


@pytest.mark.parametrize("loop", [shell_loop, bare_loop])
async def test_a_run_of_outputs_is_an_agents(gateway, loop):
    assert (await gateway.dry_run([user("Fix it."), *loop(12)], budget=1000))["mode"] == "agent"


async def test_a_printed_readme_does_not_end_a_steady_run(gateway):
    readme = [assistant("```bash\ncat README\n```"), user("This is how we build it.\n\n    make -j4\n")]
    await gateway.chat([user("Fix it."), *bare_loop(STEADY_RUN), *readme])
    assert (await gateway.logs())[0]["question"] == "Fix it."
