"""What is said of each message that was left out."""

import json
import re

from tests.support.conversations import assistant, chat, prose, user
from tests.support.measuring import command as command

ORDER = "My order number is ZX-48213."


async def test_a_message_is_quoted_only_if_all_of_it_is(gateway):
    for first, fate in ((f"{ORDER} {prose(250, 1)}", "partly quoted"), (ORDER, "quoted")):
        found = await gateway.dry_run([user(first), assistant("Noted."), *chat(30), user("Well?")], "summary", 1500)
        assert found["decisions"]["messages"][0]["fate"] == fate
        assert f"{fate} by facts" in found["decisions"]["messages"][0]["reason"]


async def test_the_terminal_folds_fates_that_alternate(command, tmp_path):
    file = tmp_path / "request.json"
    file.write_text(json.dumps({"model": "gpt-4o", "messages": [*chat(100), user("Well?")]}))
    options = ("preview", file, "--mode", "layered", "--budget", 4000)
    folded, whole = [(await command(*options, *more)).out.partition("\nAfter")[0] for more in ((), ("--full",))]
    assert "recorded" in folded and folded.count("\n") < 50 and whole.count("\n") > 200
    hidden = sum(map(int, re.findall(r"\((\d+) messages\)", folded)))
    assert hidden + len(re.findall(r"^ *\d+ +(?:user|assistant)", folded, re.MULTILINE)) == 201
