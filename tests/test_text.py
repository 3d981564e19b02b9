"""The language rules, by example."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.upstream.tokenizers import load_tokenizer
from middleware.text.facts import find_facts
from middleware.text.intent import asking_sentences, is_small_talk, refers_back
from middleware.text.sentences import sentences
from middleware.text.terms import terms
from middleware.text.topics import relation
from tests.support import rules


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("My order is A-20931-KX, thanks.", "identifier", "A-20931-KX"),
        ("订单号是20240512987654。", "identifier", "20240512987654"),
        ("订单号SF1234567890已发货", "identifier", "SF1234567890"),
        ("It is ticket #4471.", "identifier", "#4471"),
        ("my user id is sara_doe_496", "identifier", "sara_doe_496"),
        ("The confirmation code is QWXRTZ.", "identifier", "QWXRTZ"),
        ("房间号是1208", "identifier", "1208"),
        ("Ring +44 20 7946 0958 after six.", "phone", "+44 20 7946 0958"),
        ("Call (415) 555-0134 first.", "phone", "(415) 555-0134"),
        ("我的手机是13812345678。", "phone", "13812345678"),
        ("The refund was $1,249.50.", "amount", "$1,249.50"),
        ("我们的预算是三万元", "amount", "三万元"),
        ("一共花了2999元", "amount", "2999元"),
        ("Deliver by March 7th, 2027 please.", "date", "March 7th, 2027"),
        ("The call is at 3:30 pm.", "date", "3:30 pm"),
        ("改到12月3日吧", "date", "12月3日"),
        ("下午三点开会", "date", "下午三点"),
        ("Send it to 48 Alder Street.", "address", "48 Alder Street"),
        ("寄到朝阳区建国路88号2单元", "address", "路88号2单元"),
        ("Write to dana.k@example.org.", "email", "dana.k@example.org"),
        ("See https://example.org/a?b=1&c=2.", "url", "https://example.org/a?b=1&c=2"),
        ("I can do only Friday afternoon.", "rule", "I can do only Friday afternoon."),
        ("I’m allergic to peanuts.", "rule", "I’m allergic to peanuts."),
        ("Please don't use tables.", "rule", "Please don't use tables."),
        ("报告里不要图表。", "rule", "报告里不要图表。"),
        ("I'm allergic to nuts, what is good?", "rule", "I'm allergic to nuts, what is good?"),
        ("不要图表，可以吗？", "rule", "不要图表，可以吗？"),
        ("收货地址是杭州市金色家园3幢2单元501室", "address", "杭州市金色家园3幢2单元501室"),
        ("寄到上海市张江路 88 号 5 楼", "address", "上海市张江路 88 号 5 楼"),
        ("Call 06 12 34 56 78", "phone", "06 12 34 56 78"),
        ("Hi, my name is Dana.", "identity", "Hi, my name is Dana."),
    ],
)
def test_facts_are_found_and_quoted_verbatim(text, kind, value):
    [fact] = [fact for fact in find_facts(text) if (fact.kind, fact.value) == (kind, value)]
    assert value in fact.quote
    assert fact.quote in text


@pytest.mark.parametrize(
    "text", ["That must be great!", "We came 3rd in a 5-star race.", "今天天气真好。", "Must I come?"]
)
def test_chatter_holds_no_fact(text):
    assert find_facts(text) == []


def test_a_fact_in_a_long_sentence_keeps_the_words_that_explain_it():
    [fact] = find_facts("so " * 100 + "and the invoice number is INV-99812 which " + "goes on " * 100)
    assert "invoice number is INV-99812" in fact.quote
    assert len(fact.quote) < 160


@pytest.mark.parametrize(
    "text",
    [
        *("what was that hotel", "Nice. Did I give you my address", "remind me of the price", "Anyway who came"),
        *("预算是多少", "能退吗", "会议在何处举行", "他喜欢干嘛"),
    ],
)
def test_questions_need_no_question_mark(text):
    assert asking_sentences(text)


@pytest.mark.parametrize(
    "text",
    [
        "What a lovely day!",
        "I know where it is.",
        "Have a good trip.",
        "我没什么事。",
        "心情一下子好了。",
        "任何人都行。",
    ],
)
def test_statements_ask_for_nothing(text):
    assert not asking_sentences(text)


def test_back_references_and_small_talk():
    assert all(map(refers_back, ["what was that hotel", "刚才说的那家店", "the one you suggested"]))
    assert not refers_back("这本书你听说过吗")
    assert all(map(is_small_talk, ["Thanks so much!", "你好", "好的，谢谢啦", "hello there"]))
    assert not any(map(is_small_talk, ["Hi, where is my order", "你好，怎么退款"]))


REFUND = ["how do I get a refund", "Open your orders and choose Refund. The money returns in a week."]
REFUND_ZH = ["怎么申请退款", "在订单页点击退款，一周内到账。"]


@pytest.mark.parametrize(
    ("text", "earlier", "expected"),
    [
        ("when do you close", REFUND, "switch"),
        ("Different question: is it raining?", REFUND, "switch"),
        ("and price protection?", REFUND, "follow_up"),
        ("how long does that take", REFUND, "follow_up"),
        ("can I get a refund in cash", REFUND, "follow_up"),
        ("你们几点关门", REFUND_ZH, "switch"),
        ("那保价呢", REFUND_ZH, "follow_up"),
        ("需要手续费吗", REFUND_ZH, "follow_up"),
    ],
)
def test_a_new_subject_is_told_from_a_follow_up(text, earlier, expected):
    assert relation(text, earlier) == expected


@given(st.text(st.sampled_from(list('ab A.?!。\n"的，\ud83d9@:/'))), st.integers(0, 20))
def test_any_text_can_be_split_clipped_and_searched_for_facts(text, limit):
    tokenizer = load_tokenizer()
    assert "".join(sentences(text)) == text
    for clipped, found in (
        (tokenizer.head(text, limit), text.startswith),
        (tokenizer.tail(text, limit), text.endswith),
    ):
        assert found(clipped)
        assert tokenizer.count(clipped) <= limit
    assert all(fact.value in " ".join(text.split()) for fact in find_facts(text))


@settings(max_examples=500)
@given(
    st.lists(
        st.text(st.sampled_from(list("abAB's1.,/\n\t\r \u3000\x85é中\ud83d")), max_size=5), min_size=8, max_size=16
    )
)
def test_counting_by_words_gives_tiktokens_own_count(words):
    text = " ".join(words)
    for name in ("o200k_base", "cl100k_base"):
        for sample in (text, " ".join(text.split()), f" {text.replace('  ', ' x ')} "):
            assert load_tokenizer(name).count(sample) == len(rules.encoding(name).encode_ordinary(sample))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["Running", "the", "went", "A_1", "x" * 41, " ", "’", "—", "…", "‼", "🎻", "-"])))
def test_english_has_the_same_terms_beside_chinese_as_alone(pieces):
    text = "".join(pieces)
    assert terms(f"{text} 琴") == [*terms(text), "琴"]
