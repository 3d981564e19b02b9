"""The record of the user's words, and the exact facts beside it."""

import json
from itertools import pairwise

import pytest

from tests.support import rules
from tests.support.conversations import assistant, chat, prose, system, user
from tests.support.memory import block, converse

GO_ON = user("Carry on.")


def turns(count, seed=0):
    return chat(count, words=40, seed=seed)


def short_requests(count):
    return [m for n in range(count) for m in (user(f"Tell me of {prose(8, n)}"), assistant(prose(250, -n)))]


def chapters(seen):
    [host] = [message for message in seen.messages if 'kind="record"' in rules.text_of(message)]
    return [part["text"] for part in host["content"] if part["text"].startswith('<context kind="record">')]


async def test_the_users_words_stay_verbatim_with_turn_numbers_and_each_reply_leaves_a_label(gateway, upstream):
    opening = [
        user("Nothing made of leather\ncomes into my house."),
        assistant(f"Certainly! Noted for good. {prose(200, 1)}"),
    ]
    await gateway.chat([system(), *opening, *short_requests(40), GO_ON], "layered", 8000)
    record = block(upstream.last, "record")
    assert "\n[1] Nothing made of leather\ncomes into my house.\n→ Noted for good." in record
    assert f"\n[12] Tell me of {prose(8, 10)}\n→ {prose(250, -10)[:30]}" in record
    assert prose(250, -10)[:150] not in record
    assert upstream.last.messages[0] == system()


async def test_each_cut_appends_a_part_and_the_log_predicts_that_the_earlier_ones_are_cached(gateway, upstream):
    await converse(gateway, [system(prose(1100, "s")), *short_requests(60)], "layered", 8000)
    held = [chapters(seen) for seen in upstream.chats if 'kind="record"' in seen.text]
    assert len(held[-1]) >= 4
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(held))
    rows = await gateway.logs()
    cut = max(place for place, row in enumerate(rows) if row["miss_cause"] == "planned cut")
    kept = [system(prose(1100, "s")), user("\n".join(chapters(upstream.chats[cut - 1])))]
    assert rows[cut]["predicted_cached_tokens"] == pytest.approx(rules.prompt_tokens({"messages": kept}), rel=0.1)


async def test_a_full_record_is_thinned_rarely_and_a_cold_worker_makes_the_same_one(start, upstream):
    gateway, history = await start(), [*chat(150, words=30), GO_ON]
    await converse(gateway, history, "layered", 6000)
    held = [chapters(seen) for seen in upstream.chats if 'kind="record"' in seen.text]
    cuts = [(earlier, later) for earlier, later in pairwise(held) if earlier != later]
    assert 1 <= sum(later[: len(earlier)] != earlier for earlier, later in cuts) <= len(cuts) / 2
    assert all(rules.prompt_tokens(seen.body) <= 6000 for seen in upstream.chats)
    await gateway.restart()
    await gateway.chat(history, "layered", 6000)
    assert upstream.chats[-1].raw == upstream.chats[-2].raw


@pytest.mark.parametrize(
    "statement",
    [
        "I can't eat shellfish.",
        "Our kitten chews on everything.",
        "我对芝麻过敏。",
        "Soy celíaca desde pequeña.",
        "У дочери аллергия на орехи.",
        "車椅子を使っています。",
        "Minulla on vaikea pähkinäallergia.",
    ],
)
async def test_thinning_keeps_a_standing_statement_in_any_language(gateway, upstream, statement):
    history = [*turns(5), user(f"{prose(20, 1)} {statement} {prose(20, 2)}"), assistant("OK."), *turns(200, 1)]
    await gateway.chat([*history, user("Book dinner.")], "layered", 3000)
    assert statement in block(upstream.last, "record")


@pytest.mark.parametrize(
    ("pasted", "label"),
    [
        (prose(3000, "paste"), "[long text, "),
        ("```python\n" + "".join(f"value_{n} = compute({n})\n" for n in range(40)) + "```", "[code, 42 lines]"),
        ("".join(f"2026-01-05 10:00:{n:02} ERROR worker {n} died\n" for n in range(20)), "[log, 20 lines]"),
    ],
)
async def test_a_paste_leaves_its_framing_sentences_and_a_label(gateway, upstream, pasted, label):
    message = user(f"Here is what the printer gave.\n\n{pasted}\n\nWhy does it stall on Fridays?")
    await gateway.chat([message, assistant("No idea."), *short_requests(40), GO_ON], "layered", 8000)
    record = block(upstream.last, "record")
    assert all(text in record for text in ("Here is what the printer gave.", label, "Why does it stall on Fridays?"))
    assert pasted[len(pasted) // 2 :][:60] not in record


async def test_a_short_answer_keeps_what_it_chose_from(gateway, upstream):
    offer = assistant(f"{prose(60, 1)}\n1. **Juniper Hearth**\n2. **Maple Whisk**\n3. **Copper Crumb**\n{prose(60, 2)}")
    history = [user("Name my bakery."), offer, user("The second one."), assistant("Good."), *short_requests(40)]
    await gateway.chat([*history, GO_ON], "layered", 8000)
    assert "2) Maple Whisk; 3) Copper Crumb\n[2] The second one." in block(upstream.last, "record")


@pytest.mark.parametrize("mode", ["layered", "summary", "auto"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("My address is 14 Birch Street.", "Correction: it is 9 Harbour Close now."),
        ("My address is 14 Birch Street.", "We have moved to Rose Cottage."),
        ("Call me on 020 7946 0321.", "Actually, use the landline ending 88."),
        ("我的地址是幸福路14号。", "更正一下，现在是海港小区。"),
        ("Meine Adresse ist Birkenweg 14.", "Jetzt wohne ich am Hafen 9."),
    ],
)
async def test_what_was_corrected_is_never_quoted_without_its_correction(gateway, upstream, mode, old, new):
    history = [user(old), assistant("Noted."), *turns(10), user(new), assistant("Noted."), *turns(50, 1)]
    await gateway.chat([*history, user("What is my address?")], mode, 1500)
    assert new in upstream.last.text
    facts = block(upstream.last, "facts")
    assert new in facts
    assert facts.find(old) < facts.index(new)


@pytest.mark.parametrize("mode", ["layered", "summary"])
@pytest.mark.parametrize("speaker", [assistant, user])
async def test_a_run_of_ticket_numbers_cannot_push_out_an_allergy(gateway, upstream, mode, speaker):
    tickets = [
        speaker(f"I have opened ticket TK-{48100 + n} and our warehouse team will reply soon.") for n in range(40)
    ]
    exchanges = [
        m for t in tickets for m in ((user("And this?"), t) if speaker is assistant else (t, assistant("OK.")))
    ]
    history = [user("I am allergic to sesame."), assistant("Noted."), *exchanges, *turns(50)]
    await gateway.chat([*history, user("Suggest a snack box.")], mode, 2000)
    assert all(text in block(upstream.last, "facts") for text in ("sesame", "TK-48139"))


async def test_named_speakers_stay_apart_everywhere(gateway, upstream):
    async def sent(first, second):
        diets = [{**user("I am vegan."), "name": first}, {**user("I never eat gluten."), "name": second}]
        await gateway.chat([*diets, assistant("Noted."), *turns(60), user("Who is vegan?")], "lookback", 4000)
        return upstream.last

    for one, other in (("Ana", "Bo"), ("Bo", "Ana")):
        seen = await sent(one, other)
        assert f"[1] {one}: I am vegan.\n[2] {other}: I never eat gluten." in block(seen, "record")
        assert f"user ({one}): I am vegan." in block(seen, "facts")
        assert any(f"user ({one}): I am vegan." in call.text for call in upstream.own_calls)


REASONING = [
    "<think>maybe 18 kg at $18, no</think>",
    "<thinking>\nmaybe 18 kg at $18, no\n</thinking>\n",
    "<|channel>thought\nmaybe 18 kg at $18, no<channel|>",
    "maybe 18 kg at $18, no</think>\n\n",
    "[THINK]maybe 18 kg at $18, no[/THINK]",
    "<|channel|>analysis<|message|>maybe 18 kg at $18<|end|><|start|>assistant<|channel|>final<|message|>",
]


@pytest.mark.parametrize("reasoning", REASONING)
async def test_reasoning_is_never_quoted_or_stored(gateway, upstream, reasoning):
    upstream.on_own_call = lambda *_: f"{reasoning}They asked about luggage."
    reply = assistant(f"{reasoning}{prose(20, 1)} The limit is 23 kg.")
    await gateway.chat([user("Luggage?"), reply, *turns(80), user("What is the limit?")], "lookback", 4000)
    assert "23 kg" in block(upstream.last, "recall")
    assert "They asked about luggage." in block(upstream.last, "summary")
    assert not any("18 kg" in seen.text for seen in (upstream.last, *upstream.own_calls))


async def test_a_reply_about_reasoning_tags_is_left_whole(gateway, upstream):
    reply = f"{prose(20, 1)} The zebra model wraps it in `<think>` and ends with `</think>`, so strip both."
    await gateway.chat([user("Tags?"), assistant(reply), *turns(80), user("And the zebra model?")], "layered", 4000)
    assert reply in block(upstream.last, "recall")


@pytest.mark.parametrize("mode", ["sliding", "layered", "summary", "auto"])
async def test_a_run_of_assistant_messages_is_cut(gateway, upstream, mode):
    upstream.strict = False
    play = [{**assistant(prose(40, n)), "name": ("Ivy", "Jon")[n % 2]} for n in range(120)]
    await gateway.chat([system(), user("Improvise a scene."), *play], mode, 2000)
    assert rules.prompt_tokens(upstream.last.body) <= 2000
    assert rules.text_of(upstream.last.messages[1]).startswith("Improvise a scene.")
    assert upstream.last.messages[-3:] == play[-3:]


async def test_the_log_and_the_page_show_what_the_record_holds_and_lost(gateway):
    history = [user("I am allergic to sesame."), assistant(prose(40, 0)), *turns(120), user("Thanks!")]
    decisions = (await gateway.dry_run(history, "layered", 3000))["decisions"]
    assert decisions["messages"][0]["fate"] == "recorded"
    assert {"recorded", "thinned", "kept"} <= {message["fate"] for message in decisions["messages"]}
    assert len(json.dumps(decisions["record"])) < len(history) + 100
    response = await gateway.chat(history, "layered", 3000)
    await gateway.settle()
    page = await (await gateway.admin("GET", f"/ui/requests/{response.headers['X-Context-Request-Id']}")).text()
    assert all(text in page for text in ("Added: record", "thinned from the record", "in the record word for word"))
