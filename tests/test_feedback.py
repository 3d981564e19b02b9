"""An app rates the answers of its own tenant."""

import pytest

from gateway.call import new_request_id
from gateway.config.settings import LogSettings
from gateway.reports.queries import badly_rated
from gateway.store import deletion
from tests.support.conversations import user
from tests.support.gateway import KEY

OTHER_KEY = "sk-test-key-of-another-tenant"


async def ask(gateway, text="Hello", **options):
    return (await gateway.chat([user(text)], **options)).headers["X-Context-Request-Id"]


async def rate(gateway, request_id, rating, key=KEY, **more):
    body = {"request_id": request_id, "rating": rating, **more}
    async with gateway.http.post("/gateway/feedback", json=body, headers={"Authorization": f"Bearer {key}"}) as answer:
        return answer.status, await answer.json()


@pytest.mark.storage
async def test_a_rating_right_after_the_answer_is_kept_and_a_later_one_replaces_it(gateway):
    request_id, database = await ask(gateway), gateway.services.database
    assert (await rate(gateway, request_id, "Bad", comment=f"答非所问\0 {KEY}"))[0] == 200
    expected = {"request_id": request_id, "rating": -1, "comment": "答非所问\ufffd [credential]"}
    assert await badly_rated(database, 10) == [expected]
    assert (await rate(gateway, request_id, 1))[0] == 200
    assert await badly_rated(database, 10) == []


async def test_another_tenants_request_looks_like_one_that_does_not_exist(gateway):
    for request_id in (await ask(gateway), "0" * 23, "nonsense"):
        status, answer = await rate(gateway, request_id, -1, key=OTHER_KEY)
        assert (status, answer["error"]["code"]) == (404, "request_not_found")
    assert await gateway.rows("SELECT * FROM feedback") == []


@pytest.mark.storage
async def test_a_row_still_queued_in_another_worker_gets_only_its_own_tenants_rating(start):
    one, other = await start(), await start()
    async with one.services.writer._flushing:
        request_id = await ask(one)
        assert (await rate(other, request_id, -1, comment="mine"))[0] == 202
        assert (await rate(other, request_id, -1, key=OTHER_KEY, comment="theirs"))[0] == 202
    await one.settle()
    assert [row["comment"] for row in await badly_rated(one.services.database, 10)] == ["mine"]


@pytest.mark.storage
async def test_a_pending_rating_whose_request_never_comes_is_cleared(gateway, monkeypatch):
    real = await ask(gateway)
    assert [(await rate(gateway, request_id, 1))[0] for request_id in (real, new_request_id())] == [200, 202]
    monkeypatch.setattr(deletion, "PENDING_SECONDS", -1)
    await deletion.apply_retention(gateway.services.database, LogSettings())
    assert await gateway.rows("SELECT request_id FROM feedback") == [{"request_id": real}]


@pytest.mark.parametrize(
    ("fields", "named"),
    [({"rating": 4}, "rating"), ({"rating": None}, "rating"), ({"rating": 1, "comment": "x" * 4001}, "comment")],
)
async def test_bad_feedback_is_refused_with_its_cause(gateway, fields, named):
    status, answer = await rate(gateway, await ask(gateway), **fields)
    assert status == 400
    assert named in answer["error"]["message"]
