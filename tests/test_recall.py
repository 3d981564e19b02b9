"""Recall: what it finds, things that come back whole, and what it may spend."""

import pytest

from gateway.config import build_config
from gateway.evaluation.measures import Bill, Dialogue
from gateway.offline import Offline
from tests.support import rules
from tests.support.conversations import assistant, chat, prose, system, user
from tests.support.memory import block

TURNS = chat(60, words=40)
ENGRAVING = "The engraving on the watch should read Forever Onward, in italic script."
TABLE = "| City | Nights | Price |\n|---|---|---|\n" + "\n".join(
    f"| Town {n} | {n % 7} | {90 + n} |" for n in range(40)
)
CODE = (
    "```python\n"
    + "\n\n".join(f"def step_{n}(rows):\n    return [row + {n} for row in rows]" for n in range(20))
    + "\n```"
)
LETTER = (
    "Dear Ms Okafor,\n\n" + "\n\n".join(f"The damp, point {n}: {prose(90, n)}" for n in range(5)) + "\n\nYours, Sam"
)


def buried(text):
    """A reply whose label does not show `text`."""
    return assistant(f"{prose(20, 'lead')} {text}")


@pytest.mark.parametrize("budget", [1000, 4000])
@pytest.mark.parametrize(
    "request_",
    [
        "What should the engraving on the watch read?",
        "Translate the engraving into French.",
        "Put the engraving on the gift card too.",
        "engraving, shorter",
        "That helps a lot with the planning, since the children have been restless all week. Redo the engraving.",
        "Redo the engraving. I will be on the train, so keep it short and do not expect an answer before tonight.",
    ],
)
async def test_any_wording_gets_recall(gateway, upstream, request_, budget):
    await gateway.chat([user("And?"), buried(ENGRAVING), *TURNS, user(request_)], "layered", budget)
    assert f"[1] assistant: {prose(20, 'lead')} {ENGRAVING}" in block(upstream.last, "recall")
    assert upstream.last.text.endswith(request_)


@pytest.mark.parametrize(
    ("said", "request_"),
    [
        ("我们的预算是三万元。", "预算是多少"),
        ("收货地址在金色家园东门。", "确认一下收货地址。"),
        ("Гравировка на часах: «Только вперёд».", "Переведи гравировку на французский."),
        ("La dedicatoria del reloj dirá Siempre adelante.", "Traduce las dedicatorias al francés."),
        ("時計の刻印は「前へ」です。", "刻印をフランス語にして。"),
    ],
)
async def test_other_languages_get_recall(gateway, upstream, said, request_):
    await gateway.chat([user("?"), buried(said), *TURNS, user(request_)], "layered", 3000)
    assert said in block(upstream.last, "recall")


async def test_a_chinese_chat_gets_chinese_headings(gateway, upstream):
    filler = [
        m for n in range(150) for m in (user(f"第{n}次聊聊天气和心情，今天还不错。"), assistant("是啊，适合出去走走。"))
    ]
    await gateway.chat([user("多少？"), buried("预算是三万元。"), *filler, user("预算是多少")], "lookback", 3000)
    assert "用中文" in upstream.own_calls[0].text
    assert all("仅供参考" in block(upstream.last, kind) for kind in ("record", "summary", "recall"))


async def test_nothing_is_recalled_for_thanks_or_that_the_record_holds(gateway, upstream):
    history = [user(ENGRAVING), assistant("Noted."), *TURNS]
    for text in ("Thanks!", "Translate the engraving into French."):
        await gateway.chat([*history, user(text)], "layered", 4000)
        assert ENGRAVING in block(upstream.last, "record")
        assert ENGRAVING not in (block(upstream.last, "recall") or "")


async def test_a_request_finds_the_reply_that_only_its_own_request_names(gateway, upstream):
    quote = buried("That comes to £376 for labour and £14 for cables.")
    replies = [m for n in range(60) for m in (user(prose(10, n)), assistant(prose(120, -n)))]
    await gateway.chat(
        [user("What would my bicycle cost?"), quote, *replies, user("Halve the bicycle bill.")], "layered", 4000
    )
    assert "£376 for labour" in block(upstream.last, "recall")


THINGS = [
    ("List the hotel rates.", TABLE, "Show me the rates table you gave me earlier.", "Now sort it by price."),
    ("Write the pipeline.", CODE, "Bring back the pipeline code.", "Now add logging to it."),
    ("Write to my landlord.", LETTER, "Make the letter to my landlord firmer.", "Shorter, please."),
    ("列一下酒店费率。", TABLE, "把费率表拿来。", "按价格排序。"),
    ("Составь расценки гостиниц.", TABLE, "Верни расценки гостиниц.", "Отсортируй по цене."),
]


@pytest.mark.parametrize("budget", [2500, 4000])
@pytest.mark.parametrize(("asked", "thing", "named", "follow_up"), THINGS, ids=range(len(THINGS)))
async def test_a_thing_comes_back_whole_and_stays_while_the_talk_is_about_it(
    gateway, upstream, asked, thing, named, follow_up, budget
):
    history = [user(asked), assistant(f"Here it is.\n\n{thing}\n\nAnything else?"), *TURNS]
    for text in (named, follow_up, "Hm, once more."):
        await gateway.chat(history := [*history, user(text)], "layered", budget)
        assert upstream.last.text.count(thing) == 1
        assert rules.prompt_tokens(upstream.last.body) <= budget
        history.append(assistant("Done."))
    await gateway.chat(
        [*history, user("Another matter now: " + "the parcel for my aunt never arrived, " * 4)], "layered", budget
    )
    assert thing not in upstream.last.text


@pytest.mark.parametrize("gap", [0, 10])
async def test_a_thing_comes_back_in_its_latest_version(gateway, upstream, gap):
    revised = TABLE.replace("| Town 7 | 0 | 97 |", "| Town 7 | 0 | 555 |")
    other = "| Car | Seats |\n|---|---|\n" + "\n".join(f"| Model {chr(65 + n)}x | many |" for n in range(20))
    history = [
        user("List the hotel rates."),
        assistant(TABLE),
        *TURNS[: 2 * gap],
        user("Seven is 555."),
        assistant(revised),
    ]
    history += [user("And cars?"), assistant(other), *TURNS]
    await gateway.chat([*history, user("Show me the hotel rates table.")], "layered", 4000)
    assert revised in upstream.last.text
    assert "| Town 7 | 0 | 97 |" not in upstream.last.text


async def test_a_go_ahead_gets_the_plan_even_when_the_cut_falls_just_before_it(gateway, upstream):
    plan = "My plan:\n" + "\n".join(f"{n}. {prose(110, n)}" for n in range(1, 9))
    history = [*TURNS[:90], user(prose(500, "long")), assistant(plan)]
    await gateway.chat([*history, user("Go ahead.")], "layered", 3000)
    assert plan in upstream.last.text


@pytest.mark.parametrize("between", [[], [system("Be kind.")]])
async def test_an_apps_note_after_the_question_is_not_taken_for_it(gateway, upstream, between):
    upstream.strict = False
    history = [user("Any good?"), buried("You liked the Rioja wine."), *TURNS]
    for question in ("Which wine did I like?", f"{prose(900, 'long')} Which wine did I like?"):
        await gateway.chat([*history, user(question), *between, user("(Answer in one line.)")], "layered", 2500)
        assert "Rioja" in block(upstream.last, "recall")
        assert user(question) in upstream.last.messages or question in rules.text_of(upstream.last.messages[0])


async def running_bills(messages, mode=None, budget=None):
    offline, bill = Offline(build_config({"upstream": "http://127.0.0.1:9/v1"})), Bill()
    replayed = Dialogue("one", [system(prose(280, "s")), *messages])
    return [(bill.ratio, made.mode) async for made in bill.replay(offline, replayed, mode, budget)]


@pytest.mark.parametrize(("asked", "answered"), [(20, 200), (450, 450), (450, 30), (100, 3000), (4000, 4000)])
async def test_with_no_header_the_running_bill_stays_under_a_tenth_more(asked, answered):
    count = 90_000 // (asked + answered)
    messages = [
        m
        for n in range(count)
        for m in (user(f"{prose(asked, n)} Did I say w{n // 2}?"), assistant(prose(answered, -n)))
    ]
    ratios, modes = zip(*await running_bills(messages), strict=True)
    assert modes[-1] != "full"
    assert max(ratios) <= 1.1
    assert ratios[-1] < 1


async def test_wording_raises_the_allowance_and_a_weak_match_spends_little_of_it(gateway):
    history = [user("A pet?"), buried("Get a quokka."), *chat(400)]

    async def allowed(text):
        return (await gateway.dry_run([*history, user(text)], "layered"))["decisions"]["recall"]["allowed"]

    plain, asking, back = [await allowed(t) for t in ("Quokka.", "Which quokka?", "Which quokka did I mean?")]
    assert 0 < plain < asking <= back
    assert await allowed("Which zebra, narwhal or axolotl could learn a violin?") < asking / 10


async def test_a_table_too_large_for_the_budget_comes_back_from_its_header_in_whole_rows(gateway, upstream):
    rows = [f"| Town {n} | {n % 7} | {90 + n} |" for n in range(140)]
    history = [
        user("List the hotel rates."),
        assistant("\n".join([*TABLE.split("\n")[:2], *rows])),
        *chat(150, words=40),
    ]
    await gateway.chat([*history, user("Show me the rates table you gave me earlier.")], "layered", 2000)
    shown = [text for text in block(upstream.last, "recall").split("\n") if text.startswith("|")]
    assert shown[0] == "| City | Nights | Price |"
    assert shown[2:] == rows[: len(shown) - 2] != []
