"""Prompts are shown only with the admin token, and never to another site's page."""

import aiohttp
import pytest

from gateway.server.app import make_app
from gateway.web import admin_access
from tests.support.conversations import user
from tests.support.gateway import ADMIN_TOKEN, KEY

BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
SECRET = "my card is 4111"


@pytest.fixture
async def visitor(gateway):
    await gateway.chat([user(SECRET)], session="s")
    async with aiohttp.ClientSession(gateway.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        yield session


async def test_every_route_under_ui_and_admin_needs_the_token(gateway, visitor, upstream):
    routes = [(route.method, route.resource.canonical) for route in make_app(gateway.services).router.routes()]
    guarded = [(method.replace("*", "GET"), path) for method, path in routes if path.startswith(("/ui", "/admin"))]
    assert len(guarded) > 20
    for method, path in guarded:
        for headers in ({}, {"Authorization": f"Bearer {KEY}"}):
            response = await visitor.request(method, path.replace("{", "").replace("}", ""), headers=headers)
            assert response.status == 401, path
            assert SECRET not in await response.text()
    assert {seen.path for seen in upstream.others} <= {"/v1/models"}


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1", "http://["])
async def test_a_foreign_origin_gets_nothing_with_or_without_the_token(visitor, origin):
    for method, headers in (("GET", {}), ("GET", BEARER), ("OPTIONS", {"Access-Control-Request-Method": "GET"})):
        response = await visitor.request(method, "/admin/logs", headers={"Origin": origin, **headers})
        assert response.status == 403
        assert SECRET not in await response.text()
        assert "Access-Control-Allow-Origin" not in response.headers


async def test_only_addresses_localhost_and_listed_names_are_served(start):
    gateway = await start(admin_hosts=["Gateway.example"])
    expected = {"localhost:8400": 200, "[::1]:8400": 200, "gateway.example": 200, "localhost.other.example": 403}
    for host, status in expected.items():
        assert (await gateway.http.get("/admin/stats", headers={"Host": host, **BEARER})).status == status, host
    behind_proxy = {"Origin": "https://gateway.example", **BEARER}
    assert (await gateway.http.get("/admin/stats", headers=behind_proxy)).status == 200


async def test_the_printed_link_logs_in_and_neither_token_nor_cookie_goes_further(visitor, upstream):
    response = await visitor.get("/ui/requests", params={"token": ADMIN_TOKEN, "mode": "full"})
    assert (response.status, response.url.path_qs) == (200, "/ui/requests?mode=full")
    assert all(ADMIN_TOKEN not in cookie.value and cookie["httponly"] for cookie in visitor.cookie_jar)
    assert SECRET in await (await visitor.get("/admin/logs")).text()
    await visitor.get("/v1/files")
    assert "Cookie" not in upstream.others[-1].headers
    assert (await visitor.post("/ui/logout")).status == 401


async def test_a_login_does_not_let_another_site_post(gateway, visitor):
    await visitor.post("/ui/login", data={"token": ADMIN_TOKEN})
    for headers in ({"Origin": "https://other.example"}, {"Sec-Fetch-Site": "same-site"}):
        assert (await visitor.post("/ui/session/delete?id=s", headers=headers)).status == 403
    assert len(await gateway.logs()) == 1


async def test_a_wrong_token_an_old_login_and_a_foreign_destination_are_refused(visitor, monkeypatch):
    assert (await visitor.get("/ui?token=wrong")).status == 401
    monkeypatch.setattr(admin_access, "_LOGIN_SECONDS", -5)
    response = await visitor.post(
        "/ui/login?next=//other.example/ui", data={"token": ADMIN_TOKEN}, allow_redirects=False
    )
    assert response.headers["Location"] == "/ui"
    expired = response.headers["Set-Cookie"].partition(";")[0]
    assert (await visitor.get("/ui", headers={"Cookie": expired})).status == 401


async def test_with_no_token_set_one_is_made_that_all_workers_share(start):
    one, other = await start(admin_token=None), await start(admin_token=None)
    assert (await one.http.get("/admin/stats", headers={"Authorization": "Bearer "})).status == 401
    made = {"Authorization": f"Bearer {other.services.admin_token}"}
    assert (await one.http.get("/admin/stats", headers=made)).status == 200
