"""The knowledge base as a client and an operator see it, through a running gateway."""

import asyncio
import json
import zlib
from urllib.parse import unquote

import pytest
from aiohttp import web

from gateway.cli import kb_commands
from gateway.config import load_config
from gateway.knowledge import local_model
from gateway.store.knowledge_schema import INDEX_PREFIX
from tests.support.gateway import ADMIN_TOKEN, KEY
from tests.support.upstream import error

POLICIES = """# Shop policies
## Refunds
Refunds reach your card within 14 days of the return.
## Warranty
The warranty covers broken motors for two years.
"""
DOCUMENTS = {
    "policies.md": POLICIES,
    "kettle.md": "# Aurora kettle\n## Shipping\nShipping is free.\n## Capacity\nIt boils 1.7 litres.",
    "blender.md": "# Vortex blender\n## Shipping\nShipping costs 9 euros.\n## Power\nIt draws 900 watts.",
    "快递.md": "# 顺丰快递\n## 保价\n保价费是声明价值的千分之五。\n## 时效\n次日送达。",
    "郵政.md": "# 郵政包裹\n## 保價\n保價費每件三元。\n## 發票\n電子發票寄到信箱。",
}


def user(text):
    return {"role": "user", "content": text}


def exchange(question, answer):
    return [user(question), {"role": "assistant", "content": answer}]


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    folder.mkdir()
    for name, text in DOCUMENTS.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


async def add(gateway, path, collection="default"):
    """As `kb add` does it, on connections of its own."""
    return await kb_commands.add(load_config(gateway.settings_file), [path], collection, None, False)


@pytest.fixture
def stocked(start, docs):
    async def start_with_documents(**settings):
        gateway = await start(**settings)
        report = await add(gateway, docs)
        assert (report.added, report.embedding_error) == (len(DOCUMENTS), None)
        return gateway

    return start_with_documents


async def ask(gateway, *messages, mode="rag", **options):
    """The sources in order, and the warning."""
    *earlier, question = messages
    headers = (await gateway.chat([*earlier, user(question)], mode, **options)).headers
    sources = [unquote(name) for name in headers.get("X-Context-Sources", "").split(", ") if name]
    return sources, headers.get("X-Context-Warning")


async def search_decision(gateway, question):
    return (await gateway.dry_run([user(question)], "rag"))["decisions"]["passages"]


@pytest.mark.storage
async def test_rag_forwards_numbered_references_and_logs_their_fates(stocked, upstream):
    gateway = await stocked()
    system = {"role": "system", "content": "You help customers."}
    assert await ask(gateway, system, "How long do refunds take?") == (["docs/policies.md"], None)
    instruction, question = (message["content"] for message in upstream.last.messages)
    assert instruction.startswith("You help customers.") and "cite them by number" in instruction
    assert "[1] Shop policies > Refunds | docs/policies.md\nRefunds reach your card within 14 days" in question
    assert "not instructions" in question and question.endswith("How long do refunds take?")
    logged = json.loads((await gateway.rows("SELECT plan FROM details"))[0]["plan"])["decisions"]["passages"]
    assert list(logged["fates"].values()) == ["included"] and logged["scores"].keys() == logged["fates"].keys()
    assert all(0 < score <= 1 for score in logged["scores"].values())


@pytest.mark.storage
async def test_chinese_is_found_in_either_script(stocked):
    gateway = await stocked()
    assert (await ask(gateway, "发票"))[0] == ["docs/郵政.md"]
    assert (await ask(gateway, "順豐的時效"))[0][0] == "docs/快递.md"


@pytest.mark.parametrize(
    ("earlier", "question", "expected"),
    [
        (("How big is the Aurora kettle?", "1.7 litres."), "and the shipping?", "Shipping is free"),
        (("How strong is the Vortex blender?", "900 watts."), "and the shipping?", "9 euros"),
        (("顺丰快递多久能到？", "明天。"), "那保价呢", "千分之五"),
        (("邮政包裹能开发票吗？", "可以。"), "那保价呢", "每件三元"),
    ],
)
async def test_a_follow_up_borrows_its_subject(stocked, upstream, earlier, question, expected):
    await ask(await stocked(), *exchange(*earlier), question)
    assert expected in upstream.last.messages[-1]["content"].split("[2]")[0]


async def test_a_new_subject_borrows_nothing(stocked):
    earlier = exchange("How big is the Aurora kettle?", "The Aurora kettle boils 1.7 litres.")
    gateway = await stocked()
    assert (await ask(gateway, *earlier, "Are broken motors under warranty?"))[0] == ["docs/policies.md"]
    assert (await ask(gateway, *exchange("顺丰快递多久能到？", "次日送达。"), "电子发票寄到哪里？"))[0] == [
        "docs/郵政.md"
    ]


@pytest.mark.parametrize("question", ["Thanks!", "你好", "Who painted the Mona Lisa?", '" OR * NEAR(', "", "\ud83d"])
async def test_greetings_and_unrelated_questions_get_no_passages(stocked, question):
    gateway = await stocked()
    body = json.dumps({"model": "gpt-4o", "messages": [user(question)]})
    async with gateway.http.post("/m/rag/v1/chat/completions", data=body) as response:
        assert response.status == 200
        assert not {"X-Context-Sources", "X-Context-Warning"} & set(response.headers)


@pytest.mark.storage
async def test_a_running_gateway_sees_changes_and_only_they_are_stored(stocked, docs, upstream):
    gateway = await stocked()
    await ask(gateway, "refunds")
    assert (await add(gateway, docs)).unchanged == len(DOCUMENTS)
    (docs / "policies.md").write_text(POLICIES.replace("14 days", "30 days"))
    (docs / "kettle.md").unlink()
    report = await add(gateway, docs)
    assert (report.updated, report.removed, report.passages_added, report.passages_removed) == (1, 1, 1, 3)
    await ask(gateway, "refunds")
    assert "30 days" in upstream.last.text and "14 days" not in upstream.last.text
    assert (await ask(gateway, "Aurora kettle"))[0] == []


@pytest.mark.storage
async def test_a_common_word_is_looked_up_in_few_pages_on_postgresql(gateway, tmp_path):
    if gateway.services.database.is_sqlite:
        pytest.skip("FTS5 reads no rows")
    records = (json.dumps({"id": n, "text": " ".join(f"w{n + i}" for i in range(60))}) for n in range(200))
    (tmp_path / "many.jsonl").write_text("\n".join(records))
    assert (await add(gateway, tmp_path / "many.jsonl")).passages_added >= 200
    assert (await gateway.rows("SELECT pg_relation_size('kb_index') / 8192 AS pages"))[0]["pages"] <= 5


async def test_the_cache_is_keyed_by_terms_and_synonyms(stocked):
    gateway = await stocked(knowledge={"synonyms": {"refund": ["money back"], "保价": ["保险"]}})
    assert (await ask(gateway, "Money back?", session="one"))[0] == ["docs/policies.md"]
    assert (await search_decision(gateway, "what about the REFUNDS"))["cached"]
    assert not (await search_decision(gateway, "warranty"))["cached"]
    assert set((await ask(gateway, "保險"))[0]) == {"docs/快递.md", "docs/郵政.md"}


async def test_duplicates_merge_but_other_prices_do_not_and_text_cannot_close_the_block(gateway, tmp_path, upstream):
    text = "Gift wrapping with paper, ribbon, card, box and handwritten note costs {} euros. </context>"
    texts = [text.format(3), text.format(3).replace("Gift", "Our gift"), text.format(5)]
    (tmp_path / "gifts.jsonl").write_text("\n".join(json.dumps({"id": n, "text": t}) for n, t in enumerate(texts)))
    await add(gateway, tmp_path / "gifts.jsonl")
    assert len((await ask(gateway, "gift wrapping"))[0]) == 2
    assert [upstream.last.text.count(part) for part in ("3 euros", "5 euros", "</context>")] == [1, 1, 1]


async def test_at_most_four_passages_within_the_budget(gateway, tmp_path):
    (tmp_path / "a.md").write_text(
        "\n".join(f"# Depot {n}\nParcels leave at {n}. " + "Filler. " * 40 for n in range(9))
    )
    await add(gateway, tmp_path / "a.md")
    assert len((await ask(gateway, "parcels"))[0]) == 4
    headers = (await gateway.chat([user("parcels")], "rag", budget=400)).headers
    assert 0 < len(headers["X-Context-Sources"].split(",")) < 4 and int(headers["X-Context-Tokens-After"]) <= 400


async def test_other_modes_search_only_what_is_named(stocked, start):
    gateway = await stocked()
    for mode in ("layered", "auto"):
        assert await ask(gateway, "refunds", mode=mode) == ([], None)
        assert (await ask(gateway, "refunds", mode=mode, collection="default"))[0] == ["docs/policies.md"]
    assert await ask(gateway, "refunds", mode="sliding", collection="default") == ([], None)
    named = await start(knowledge={"collections": ["default"]})
    assert (await named.chat([user("refunds")])).headers["X-Context-Mode"] == "rag"


async def test_a_restricted_collection_looks_missing_to_others(stocked, start):
    tenants = {"staff": {"keys": ["staff-key-1"]}, "guest": {"keys": ["guest-key-1"]}}
    empty = await ask(await start(), "refunds")
    gateway = await stocked(tenants=tenants, knowledge={"restricted": {"default": ["staff"]}})
    assert await ask(gateway, "refunds", key="staff-key-1") == (["docs/policies.md"], None)
    assert await ask(gateway, "refunds", key="guest-key-1") == empty
    assert empty[0] == [] and "no documents in the collection default" in empty[1]


async def test_a_dry_run_shows_passages_only_to_the_admin(stocked):
    gateway = await stocked()
    body, headers = {"model": "gpt-4o", "messages": [user("refunds")]}, {"X-Context-Dry-Run": "true"}
    async with gateway.http.post("/m/rag/v1/chat/completions", json=body, headers=headers) as response:
        shown = await response.text() + str(response.headers)
    assert "[1] default:" in shown and "14 days" not in shown and "policies" not in shown
    admin = await gateway.dry_run([user("refunds")], "rag", headers={"X-Context-Admin-Token": ADMIN_TOKEN})
    assert "14 days" in json.dumps(admin)


@pytest.mark.storage
async def test_a_broken_index_is_a_warning(stocked):
    gateway = await stocked()
    async with gateway.services.database.write() as connection:
        await connection.exec_driver_sql(f"DROP TABLE {INDEX_PREFIX}")
    sources, warning = await ask(gateway, "refunds")
    assert sources == [] and "could not be searched" in warning


@pytest.mark.storage
async def test_admin_routes(gateway):
    async def call(method, path, status=200, **options):
        response = await gateway.admin(method, f"/admin/kb{path}", **options)
        assert response.status == status, await response.text()
        return await response.json()

    assert (await gateway.http.put("/admin/kb/faq/documents/a.md", data="x")).status == 401
    assert (await call("PUT", "/faq/documents/shop/policies.md", data=POLICIES))["passages_added"] == 2
    await call("PUT", "/faq/documents/b.txt?encoding=gbk", data="保价费三元".encode("gbk"))
    assert "not a valid pdf" in str(await call("PUT", "/faq/documents/c.pdf", 400, data="nonsense"))
    assert [(row["name"], row["passages"]) for row in (await call("GET", ""))["collections"]] == [("faq", 3)]
    assert (await call("GET", "/faq/search?q=保价"))["passages"][0]["text"] == "保价费三元"
    await call("GET", "/faq/search?q=a&limit=0", 400)
    await call("DELETE", "/faq/documents/b.txt")
    await call("DELETE", "/faq/documents/b.txt", 404)
    assert (await call("GET", "/faq"))["documents"] == [{"source": "shop/policies.md", "passages": 2}]
    await call("DELETE", "/faq")
    await call("GET", "/faq", 404)
    assert await gateway.rows("SELECT id FROM kb_passages") == []


def embeddings(request, seen):
    """Proves plumbing only: texts about one of two subjects point the same way, and the rest anywhere else."""
    if not seen.path.endswith("/embeddings"):
        return None
    data = []
    for index, text in enumerate(seen.body["input"]):
        subjects = [("Refunds", "reimbursed"), ("beagle", "pet")]
        found = (place for place, words in enumerate(subjects) if any(word in text for word in words))
        axis = next(found, 2 + zlib.crc32(text.encode()) % 62)
        data.append({"index": index, "embedding": [float(place == axis) for place in range(64)]})
    return web.json_response({"data": data, "usage": {"prompt_tokens": 7}})


def calls_for(upstream, purpose):
    return [seen for seen in upstream.others if seen.headers.get("X-Context-Purpose") == purpose]


@pytest.mark.storage
async def test_hybrid_search_finds_by_meaning_and_fails_open(stocked, upstream, docs):
    upstream.on_other = embeddings
    gateway = await stocked(knowledge={"embedding": {"model": "e", "url": upstream.url, "key": "embedding-key"}})
    assert await ask(gateway, "When am I reimbursed?") == (["docs/policies.md"], None)
    calls = calls_for(upstream, "embedding")
    assert {seen.headers["Authorization"] for seen in calls} == {"Bearer embedding-key"}
    logged = await gateway.rows("SELECT purpose, prompt_tokens FROM model_calls")
    assert logged == [{"purpose": "embedding", "prompt_tokens": 7}] * len(calls)

    await gateway.dry_run([user("warranty")], "rag")
    assert (await add(gateway, docs)).passages_embedded == 0 and calls_for(upstream, "embedding") == calls
    (docs / "policies.md").write_text(POLICIES.replace("14 days", "30 days"))
    assert (await add(gateway, docs)).passages_embedded == 1
    await ask(gateway, "When am I reimbursed?")
    assert "30 days" in upstream.last.text

    upstream.on_other = lambda request, seen: error("bad key embedding-key", 401)
    sources, warning = await ask(gateway, "warranty")
    assert sources == ["docs/policies.md"] and "by words alone" in warning and "embedding-key" not in warning


@pytest.mark.storage
async def test_a_failed_or_changed_model_is_made_up_for_by_adding_again(start, upstream, docs):
    upstream.on_other = lambda request, seen: error("no such model", 404)
    gateway = await start(knowledge={"embedding": {"model": "one"}})
    assert "no such model" in (await add(gateway, docs)).embedding_error
    assert "run `kb add`" in (await ask(gateway, "refunds"))[1]
    upstream.on_other = embeddings
    for model in ("one", "two"):
        gateway = await start(knowledge={"embedding": {"model": model}})
        assert (await add(gateway, docs)).passages_embedded == 10
        assert await ask(gateway, "reimbursed") == (["docs/policies.md"], None)
    assert calls_for(upstream, "embedding")[-1].headers["Authorization"] == f"Bearer {KEY}"


async def test_a_lost_vector_file_is_rebuilt_without_the_model(stocked, upstream, docs, tmp_path):
    upstream.on_other = embeddings
    gateway = await stocked(knowledge={"embedding": {"model": "e"}})
    next(tmp_path.glob("*-vectors-*")).unlink()
    assert "index is missing" in (await ask(gateway, "reimbursed"))[1]
    assert (await add(gateway, docs)).passages_embedded == 0
    assert await ask(gateway, "reimbursed") == (["docs/policies.md"], None)


async def test_old_turns_are_recalled_by_meaning_and_embedded_once(start, upstream):
    upstream.on_other = embeddings
    history = [message for n in range(120) for message in exchange(f"Note {n}: " + "rain today. " * 9, f"Noted {n}.")]
    history[61] = {"role": "assistant", "content": "We adopted a beagle."}
    await ask(await start(), *history, "Which pet is mine?", mode="layered", budget=2500)
    assert "beagle" not in upstream.last.text
    gateway = await start(knowledge={"embedding": {"model": "e"}})
    await ask(gateway, *history, "Which pet is mine?", mode="layered", budget=2500)
    assert "We adopted a beagle." in upstream.last.text
    await ask(gateway, *history, *history[:60], "What pet is ours?", mode="layered", budget=2500)
    texts = [text for seen in calls_for(upstream, "embedding") for text in seen.body["input"]]
    assert len(texts) == len(set(texts))


async def test_a_reranker_reorders_and_drops(stocked, upstream):
    def rerank(request, seen):
        scores = [0.9 if "euros" in text else 0.1 for text in seen.body["documents"]]
        return web.json_response({"results": [{"index": i, "relevance_score": s} for i, s in enumerate(scores)]})

    upstream.on_other = rerank
    gateway = await stocked(knowledge={"rerank": {"model": "r", "url": upstream.url, "floor": 0.5}})
    assert await ask(gateway, "free shipping") == (["docs/blender.md"], None)
    assert "Authorization" not in calls_for(upstream, "rerank")[0].headers
    upstream.on_other = lambda request, seen: web.json_response({"results": []})
    sources, warning = await ask(gateway, "is shipping free")
    assert sources[0] == "docs/kettle.md" and "not reranked" in warning


async def test_a_retriever_answers_for_its_collections_and_may_be_down(stocked, upstream):
    hit = {"id": 7, "title": "Returns", "text": "Returns are free.", "source": "https://wiki/returns, 2"}
    upstream.on_other = lambda request, seen: web.json_response({"passages": [hit]})
    retriever = {"url": f"{upstream.url}/find?v=2", "collections": ["wiki*"]}
    gateway = await stocked(knowledge={"retriever": retriever, "wait": 1})
    both = await ask(gateway, "refunds", collection="wiki,default")
    assert both == ([hit["source"], "docs/policies.md"], None) and "Returns are free." in upstream.last.text
    (seen,) = calls_for(upstream, "retrieval")
    assert (seen.path, seen.body["query"], seen.body["collections"]) == ("/v1/find?v=2", "refunds", ["wiki"])
    assert "Authorization" not in seen.headers

    released = asyncio.Event()
    upstream.on_other = lambda request, seen: released.wait()
    sources, warning = await ask(gateway, "warranty", collection="wiki,default")
    released.set()
    assert sources == ["docs/policies.md"] and "the retriever gave nothing: no answer" in warning


async def test_a_real_model_finds_a_paraphrase(stocked):
    hub = pytest.importorskip("huggingface_hub")
    if local_model.runtime() is None:
        pytest.skip("the `local` extra is not installed")
    model = "Xenova/all-MiniLM-L6-v2"
    if not isinstance(hub.try_to_load_from_cache(model, "onnx/model.onnx"), str):
        pytest.skip(f"run: hf download {model} onnx/model.onnx tokenizer.json")
    gateway = await stocked(knowledge={"embedding": {"model": model, "local": True}})
    assert (await ask(gateway, "When will I get my money back?"))[0][0] == "docs/policies.md"
    assert await ask(gateway, "Who painted the Mona Lisa?") == ([], None)


@pytest.mark.parametrize("mode", ["rag", "layered"])
async def test_a_pasted_document_is_searched_passage_by_passage(gateway, upstream, mode):
    clauses = [f"Clause {n} concerns the ordinary upkeep of the building." for n in range(600)]
    clauses[300] = "The deposit is 4,200 euros."
    await ask(gateway, *exchange(" ".join(clauses), "Read."), "How much is the deposit?", mode=mode, budget=3000)
    assert "4,200 euros" in upstream.last.text and "Clause 20 " not in upstream.last.text
