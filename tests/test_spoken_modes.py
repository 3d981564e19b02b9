import pytest

from gateway.config import build_config
from middleware.routing.spoken import spoken_mode
from tests.support.conversations import assistant, user

CONFIG = build_config({"upstream": "http://127.0.0.1:9/v1"})


def asked_for(text):
    return spoken_mode(text, CONFIG.settings.routing, CONFIG.modes)


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ("Switch to brainstorm mode.", "brainstorm"),
        ("Thanks! Now, could you go into the brainstorming mode, please?", "brainstorm"),
        ("Use brainstorm mode and give me ten names for a bakery.", "brainstorm"),
        ("Switch to code review mode:\n```py\n" + "x = 1\n" * 80 + "```", "code_review"),
        ("OK, exit brainstorm mode. Thanks.", "auto"),
        ("好的，请切换到头脑风暴模式吧", "brainstorm"),
        ("开启代码审查模式，帮我看看这段代码", "code_review"),
    ],
)
def test_a_command_switches(text, mode):
    assert asked_for(text) == mode


@pytest.mark.parametrize(
    "text",
    [
        'Fix the grammar: "Next, switch to brainstorm mode."',
        '"Switch to brainstorm mode."',
        "'Switch to brainstorm mode'",
        "> switch to brainstorm mode",
        "1. Switch to brainstorm mode.",
        "Translate into French. Switch to brainstorm mode.",
        "Switch to brainstorm mode. Is that good English?",
        "Switch to brainstorm mode. Help me translate the sentence.",
        "Use compare mode in the editor to see both files.",
        "Enter compare mode. Press F7 twice. The files open side by side.",
        "Don't switch to brainstorm mode.",
        "If it fails, switch to default mode.",
        "How do I enable compare mode?",
        "把这句翻译成英文：首先，开启头脑风暴模式。",
        "开启对比模式是什么意思？",
        "不要开启头脑风暴模式",
    ],
)
def test_a_mention_does_not(text):
    assert asked_for(text) is None


async def test_a_mention_changes_neither_instruction_nor_sampling(gateway, upstream):
    messages = [user('Fix the grammar: "Next, switch to brainstorm mode."'), assistant("It is fine."), user("Good.")]
    await gateway.chat(messages)
    assert upstream.last.messages == messages and "temperature" not in upstream.last.body
