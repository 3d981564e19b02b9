from urllib.parse import quote

import pytest

from gateway.reports.matching import has_terms, terms_of
from tests.support.conversations import user
from tests.test_admin_routes import get

KETTLE, CHINESE, FRENCH = (
    "Where is the refund for my blue kettle?",
    "我的蓝色水壶的退款在哪里？订单ZX-48213",
    "L’été à Évian",
)
RUSSIAN, PLAIN, SIGNS = "Где мой ЗАКАЗ?", "I can't log in", "100% [a*b] off_peak"
QUESTIONS = (KETTLE, CHINESE, FRENCH, RUSSIAN, PLAIN, SIGNS)
SEARCHES = {
    KETTLE: ("refund kettle", "KETTLE, refund?", '"blue kettle"'),
    CHINESE: ("退款 水壶", "退款水壶", "退款，蓝色", "zx-48213退款", "壶"),
    FRENCH: ("évian L'ÉTÉ", "À"),
    RUSSIAN: ("заказ где",),
    PLAIN: ("can’t", "LOG canʼt"),
    SIGNS: ("%", "[a*b]", "f_p", "["),
    None: ("refund teapot", "退款茶壶", "èvian", "заказы", "a?b", "é*", "é[a-z]é", "b_ue", "é\\"),
}


@pytest.mark.storage
async def test_search_finds_all_the_words_in_any_order_case_and_script(gateway):
    for question in QUESTIONS:
        await gateway.chat([user(question)])
    for question, searches in SEARCHES.items():
        for search in searches:
            rows = await get(gateway, f"/admin/logs?search={quote(search)}")
            assert [row["question"] for row in rows] == [question] * bool(question), search
            assert [each for each in QUESTIONS if has_terms(each, terms_of(search))] == [question] * bool(question)
    assert await get(gateway, "/admin/sessions?search=" + quote("".join(map(chr, range(0x4E00, 0x4F00))))) == []
