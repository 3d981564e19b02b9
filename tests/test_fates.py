"""What is said of each message that was left out."""

from tests.support.conversations import assistant, chat, prose, user

ORDER = "My order number is ZX-48213."


async def test_a_message_is_quoted_only_if_all_of_it_is(gateway):
    for first, fate in ((f"{ORDER} {prose(250, 1)}", "partly quoted"), (ORDER, "quoted")):
        found = await gateway.dry_run([user(first), assistant("Noted."), *chat(30), user("Well?")], "summary", 1500)
        assert found["decisions"]["messages"][0]["fate"] == fate
        assert f"{fate} by facts" in found["decisions"]["messages"][0]["reason"]
