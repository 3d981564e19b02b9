import os
import uuid
from functools import partial

import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy import make_url

from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.process import served
from tests.support.upstream import Upstream

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

#: A server where the tests may create databases, such as postgresql://postgres@127.0.0.1:5432/postgres.
POSTGRES = os.environ.get("TEST_POSTGRES_URL")


def pytest_generate_tests(metafunc):
    """Tests marked `storage` run on both databases."""
    if metafunc.definition.get_closest_marker("storage"):
        unavailable = pytest.mark.skipif(not POSTGRES, reason="TEST_POSTGRES_URL is not set")
        metafunc.parametrize("db", ["sqlite", pytest.param("postgresql", marks=unavailable)], indirect=True)


@pytest.fixture
async def db(request, tmp_path):
    """What to give `--db`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        yield str(tmp_path / "gateway.db")
        return
    import asyncpg

    name = f"test_{uuid.uuid4().hex}"
    server = await asyncpg.connect(POSTGRES)
    await server.execute(f"CREATE DATABASE {name}")
    yield make_url(POSTGRES).set(database=name).render_as_string(hide_password=False)
    await server.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await server.close()


@pytest.fixture
async def upstream():
    server = await Upstream().start()
    yield server
    await server.stop()


@pytest.fixture
async def start(upstream, db, tmp_path):
    """`await start(**settings)` runs a gateway in front of `upstream`. Several share the one database."""
    started = []

    async def start_gateway(**given):
        given = {"upstream": upstream.url, "db": db, "admin_token": ADMIN_TOKEN, "timeouts": {"drain": 1}, **given}
        started.append(await Gateway(tmp_path / f"settings-{len(started)}.yaml", given).start())
        return started[-1]

    yield start_gateway
    for gateway in started:
        await gateway.stop()


@pytest.fixture
async def gateway(start):
    return await start()


@pytest.fixture
def spawn(upstream, db):
    """`async with spawn(*flags)` runs a gateway as a process of its own."""
    return partial(served, upstream.url, db)
