"""When the model is told that the subject changed, and when a search goes without the earlier turns."""

import pytest

from benchmarks import support_chats
from benchmarks.topics import MOST_FALSE, switches
from middleware.retrieval.query import Synonyms, make_query
from middleware.text.topics import relation
from tests.support.conversations import assistant, user

KETTLE = ["My kettle arrived broken and I want a refund.", "Sorry about that. Send it back and we will repay you."]
KETTLE_ZH = ["我买的水壶坏了，想退款。", "很抱歉，我们会为您办理。"]
FOLLOW_UPS = [
    *((KETTLE, text) for text in ("Do I need a receipt?", "Who pays for postage?", "Is Friday possible?")),
    *((KETTLE_ZH, text) for text in ("怎么寄回去？", "明天能到账吗？", "知道了。要发票吗？")),
]
CASE = "My train to Naples on 8 August was 128 minutes late. Am I owed compensation?"


def borrows(earlier, text):
    before = list(zip(("user", "assistant"), earlier, strict=True))
    return len(make_query(text, before, Synonyms({})).earlier) > 0


@pytest.mark.parametrize(("earlier", "text"), FOLLOW_UPS)
async def test_a_short_question_in_new_words_is_a_follow_up(gateway, earlier, text):
    assert borrows(earlier, text)
    messages = [user(earlier[0]), assistant(earlier[1])]
    for asked, noted in ((text, False), ("Different question: is parking free?", True)):
        seen = await gateway.dry_run([*messages, user(asked)], "rag")
        assert ('kind="topic"' in seen["request"]["messages"][-1]["content"]) == noted


@pytest.mark.parametrize(
    "text",
    [
        "Do you accept PayPal?",
        "When will you collect my parcel?",
        "Can you suggest a cheaper model with glass sides?",
        "Should I change the subject line?",
        "Could a new issue come up later?",
        "Wer zahlt das Porto?",
        "¿Necesito el recibo original?",
        "你们包运费吗？",
        "我想问清楚再决定，要押金吗？",
    ],
)
def test_new_words_alone_are_no_switch(text):
    assert relation(text, KETTLE if text.isascii() else KETTLE_ZH) != "switch"


@pytest.mark.parametrize(
    "text",
    [
        "What are your opening hours?",
        "Who painted the Mona Lisa?",
        "Write a short poem about autumn leaves.",
        CASE,
        "Мой поезд в Казань 8 августа опоздал на 128 минут. Положена компенсация?",
        "今天天气怎么样？",
        "帮我找一家便宜的川菜馆。",
    ],
)
def test_a_subject_of_its_own_is_a_switch(text):
    assert relation(text, KETTLE) == "switch" and not borrows(KETTLE, text)


def test_particulars_that_were_asked_for_are_no_switch():
    assert relation(CASE, ["I have a complaint.", "What happened?"]) != "switch"


def test_a_whole_question_is_searched_alone_without_being_a_switch():
    text = "Are spare filters covered under warranty?"
    assert relation(text, KETTLE) != "switch" and not borrows(KETTLE, text)


@pytest.mark.parametrize("language", support_chats.LANGUAGES)
def test_follow_ups_in_a_support_chat_are_seldom_noted(language):
    chat = support_chats.generate(language, 1)
    assert sum(switches(chat["messages"], at) for at in chat["follow_ups"]) <= MOST_FALSE * len(chat["follow_ups"])
