"""What an app gets from the knowledge base: the right passages or none, filters, citations and its own collections."""

import json
import re

import numpy as np
import openai
import pytest

from gateway.cli import kb_commands
from gateway.config import build_config, load_config
from gateway.errors import UsageError
from gateway.knowledge import filtering, views
from gateway.knowledge.local_model import MULTILINGUAL, embed
from tests.support.gateway import KEY
from tests.support.process import run_command
from tests.support.upstream import error
from tests.test_knowledge import add, ask, calls_for, embeddings, exchange, user

HELP = """---
url: https://shop.example/help
---
## Refunds
Refunds are paid within 10 business days.
## Gift cards
Gift cards cannot be refunded.
## Hours
We are open every day from 9 to 5.
"""
RETURNS = [
    {"id": "eu", "text": "Returns are accepted for 14 days.", "region": "EU", "plans": ["basic", "pro"]},
    {"id": "us", "text": "Returns are accepted for 30 days.", "metadata": {"Region": "US, Canada"}, "plans": ["pro"]},
    {"id": "all", "text": "Returns need a receipt.", "url": "javascript:alert(1)"},
]


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)))
        return tmp_path / name

    return write


async def sources(gateway, request_id, key=KEY, status=200):
    async with gateway.http.get(
        f"/gateway/requests/{request_id}/sources", headers={"Authorization": f"Bearer {key}"}
    ) as response:
        assert response.status == status, await response.text()
        return (await response.json()).get("sources")


async def command(gateway, *arguments):
    done = await run_command(*map(str, arguments), "--config", str(gateway.settings_file))
    return done.stdout + done.stderr


async def test_auto_gives_passages_to_questions_and_none_to_small_talk(gateway, file):
    await add(gateway, file("help.md", HELP))

    async def gets(*messages):
        return bool((await ask(gateway, *messages, mode=None, collection="default"))[0])

    for question in ("How long do refunds take?", "When are you open?", "Hi! Can a gift card be refunded?", "refund"):
        assert await gets(question), question
    earlier = exchange("How long do refunds take?", "Refunds are paid within 10 business days.")
    assert await gets(*earlier, "Does that include weekends?")
    for remark in (
        "Have a nice day!",
        "What a day",
        "I walk my dog every day",
        "How was your day?",
        "Business is good",
    ):
        assert not await gets(remark), remark
    for remark in ("Have a nice day!", "Great, that makes my day"):
        assert not await gets(*earlier, remark), remark


async def test_knowledge_match_still_moves_the_bar(start, file):
    gateway = await start(routing={"knowledge_match": 0.95})
    await add(gateway, file("help.md", HELP))
    assert (await ask(gateway, "How long do refunds take?", mode=None, collection="default"))[0] == []


@pytest.mark.storage
async def test_a_filter_chooses_by_metadata(gateway, file, upstream):
    await add(gateway, file("r.jsonl", RETURNS))

    async def found(condition):
        names, warning = await ask(gateway, "returns", headers={"X-Context-Filter": condition})
        return warning or sorted(name.partition("#")[2] for name in names)

    assert await found("") == ["all", "eu", "us"] and "Canada" not in upstream.last.text
    assert await found("Region = eu") == ["eu"]
    assert await found("region=US%2C Canada") == ["us"]
    assert await found("region=EU, region=") == ["all", "eu"]
    assert await found("plans=pro") == ["eu", "us"]
    assert await found("plans=pro, region=EU") == ["eu"]
    assert await found("region=' OR 1") == "no passage passes the filter region=' or 1"
    for wrong in ("region", "=EU", "region!=EU", "region=EU;plan=pro", "a=b," * 40):
        with pytest.raises(openai.BadRequestError, match="X-Context-Filter"):
            await found(wrong)
    await add(gateway, file("r.jsonl", [{**RETURNS[0], "region": "UK"}]))
    assert await found("region=UK") == ["eu"] and len(await gateway.rows("SELECT * FROM kb_fields")) == 3


@pytest.mark.storage
@pytest.mark.parametrize("compared_exactly", [0, 2000])
async def test_a_filter_finds_a_passage_that_many_others_outrank(start, file, upstream, monkeypatch, compared_exactly):
    monkeypatch.setattr(filtering, "_COMPARED_EXACTLY", compared_exactly)
    upstream.on_other = embeddings
    gateway = await start(knowledge={"embedding": {"model": "e"}})
    others = [{"id": n, "title": "Refunds", "text": f"Refunds take {n} days.", "shop": "a"} for n in range(60)]
    await add(gateway, file("r.jsonl", [*others, {"id": "b", "text": "Refunds: " + "wait. " * 50, "shop": "b"}]))
    for question in ("refunds", "reimbursed"):
        assert await ask(gateway, question, headers={"X-Context-Filter": "shop=b"}) == (["r.jsonl#b"], None)


async def test_a_search_says_why_it_found_nothing(gateway, file):
    await add(gateway, file("r.jsonl", RETURNS))

    async def why(question, **query):
        response = await gateway.admin("GET", "/admin/kb/default/search", params={"q": question, **query})
        return (await response.json())["nothing_found"]

    assert await why("returns") is None
    assert "holds a word" in (paraphrase := await why("Can I send it back?")) and "--multilingual" in paraphrase
    assert "too common" in await why("What is it?")
    assert "floor" in await why("receipt printer paper ink toner cable driver software manual warranty")
    assert "the fields are: plans, region" in await why("returns", filter="country=EU")
    assert "another language" in (await ask(gateway, "退款需要多长时间？"))[1]
    await add(gateway, file("zh.md", "退货需要发票。"), "zh")
    assert await ask(gateway, "Philadelphia 在哪？", collection="zh") == ([], None)
    assert "values of region include: eu" in await command(gateway, "kb", "search", "returns", "--filter", "region=UK")


@pytest.mark.storage
async def test_the_app_reads_what_the_model_saw_even_after_the_documents_change(start, file, upstream):
    gateway = await start(knowledge={"links": {"r.": "https://shop.example/r."}})
    await add(gateway, file("help.md", HELP))
    await add(gateway, file("r.jsonl", RETURNS[2:]))
    request_id = (await gateway.chat([user("What about gift cards and receipts?")], "rag")).headers[
        "X-Context-Request-Id"
    ]
    await add(gateway, file("help.md", "Nothing."))
    cited = await sources(gateway, request_id)
    assert {(each["title"], each["source"], each["link"]) for each in cited} == {
        ("help > Gift cards", "help.md", "https://shop.example/help"),
        ("", "r.jsonl#all", "https://shop.example/r.jsonl#all"),
    }
    for each in cited:
        label = " | ".join(filter(None, (each["title"], each["source"])))
        assert f"[{each['number']}] {label}\n{each['text']}\n" in upstream.last.messages[-1]["content"]
    await sources(gateway, request_id, "sk-someone-else", 404)
    await sources(gateway, "%00", status=404)
    assert await sources(gateway, (await gateway.chat([user("Hi")])).headers["X-Context-Request-Id"]) == []


async def test_sources_come_from_another_worker_but_not_from_a_log_with_no_content(start, file):
    one, other = await start(), await start()
    await add(one, file("help.md", HELP))
    assert await sources(other, (await one.chat([user("hours")], "rag")).headers["X-Context-Request-Id"])
    quiet = await start(log={"content": False})
    await sources(quiet, (await quiet.chat([user("hours")], "rag")).headers["X-Context-Request-Id"], status=409)


async def test_a_tenant_searches_only_its_allowed_collections(start, file):
    tenants = {
        name: {"keys": [f"{name}-key-1"], "allowed_collections": [own]}
        for name, own in (("shop", "help"), ("staff", "hr"))
    }
    tenants["other"] = {"keys": ["other-key-1"], "collections": ["help"]}
    gateway = await start(tenants=tenants, knowledge={"collections": ["hr"]})
    for name in ("help", "hr", "open"):
        await add(gateway, file(f"{name}.md", HELP), name)
    for key, name in (("shop-key-1", "help"), ("staff-key-1", "hr"), (KEY, "open"), ("other-key-1", "open")):
        assert (await ask(gateway, "hours", key=key, collection=name))[0] == [f"{name}.md"]
    for key, name in (("shop-key-1", "hr"), ("shop-key-1", "help,open"), ("shop-key-1", "nope"), (KEY, "hr")):
        with pytest.raises(openai.PermissionDeniedError, match="may not search"):
            await ask(gateway, "hours", key=key, collection=name)
    assert (await ask(gateway, "hours", key="shop-key-1"))[0] == []
    listed = (await (await gateway.admin("GET", "/admin/kb")).json())["collections"]
    assert [row["tenants"] for row in listed] == [["shop"], ["staff"], ["other", "(unnamed keys)"]]
    public = await start(tenants=tenants, knowledge={"allowed_collections": ["help"]})
    assert (await ask(public, "hours", collection="help"))[0] == ["help.md"]
    with pytest.raises(openai.PermissionDeniedError):
        await ask(public, "hours", collection="open")


def test_a_default_outside_the_allow_list_is_refused():
    with pytest.raises(Exception, match="'hr', which is not in"):
        build_config(
            {"upstream": "http://127.0.0.1:9/v1", "tenants": {"a": {"collections": ["hr"], "allowed_collections": []}}}
        )


async def test_an_exported_case_searches_as_its_request_did(gateway, file):
    await add(gateway, file("r.jsonl", RETURNS), "hr")
    answer = await gateway.chat([user("returns")], "rag", collection="hr", headers={"X-Context-Filter": "region=EU"})
    await gateway.http.post(
        "/gateway/feedback", json={"request_id": answer.headers["X-Context-Request-Id"], "rating": -1}
    )
    case = json.loads((await command(gateway, "export-cases")).splitlines()[0])
    assert (case["collections"], case["filter"]) == (["hr"], ["region=eu"])
    for point, kept in (("14 days", 1), ("30 days", 0)):
        cases = file("cases.jsonl", [{**case, "points": [point]}])
        shown = await command(gateway, "eval", cases, "--mode", "rag", "--out", cases.with_name("report"))
        assert re.search(rf"(?m)^rag +{kept:.1%} ", shown), shown


async def test_support_keeps_the_customers_words_beside_the_passages(gateway, file, upstream):
    await add(gateway, file("help.md", HELP))
    history = exchange("I am in a wheelchair.", "Noted.")
    history += [each for n in range(60) for each in exchange(f"And item {n}?", "It is a fine item. " * 40)]
    assert (await ask(gateway, *history, "What are your hours?", mode="support", budget=4000))[0] == ["help.md"]
    assert all(part in upstream.last.text for part in ("in a wheelchair", "9 to 5", "say so", 'kind="record"'))
    await ask(gateway, "Who painted the Mona Lisa?", mode="support")
    assert "If there are none" in upstream.last.text and "[1] help" not in upstream.last.text


@pytest.mark.parametrize("status", [400, 500])
async def test_a_refused_text_is_named_and_the_rest_are_embedded(start, file, upstream, status):
    upstream.on_other = lambda request, seen: (
        error("filtered", status) if "poison" in str(seen.body) else embeddings(request, seen)
    )
    gateway = await start(knowledge={"embedding": {"model": "e"}})
    path = file("r.jsonl", [{"id": n, "text": "poison" if n == 3 else f"Rule {n}."} for n in range(40)])
    for embedded in (39, 0):
        report = await add(gateway, path)
        assert (report.passages_embedded, report.embedding_error) == (embedded, None)
        assert [text.split()[0] for text in report.not_embedded] == ["r.jsonl#3"] and "filtered" in report.not_embedded[
            0
        ]


async def test_calls_shrink_to_what_a_provider_takes_and_stop_if_it_takes_nothing(start, file, upstream):
    limit = 0

    def limited(request, seen):
        return error("too many", 400) if len(seen.body["input"]) > limit else embeddings(request, seen)

    upstream.on_other = limited
    gateway = await start(knowledge={"embedding": {"model": "e"}})
    path = file("r.jsonl", [{"id": n, "text": f"Rule {n}."} for n in range(160)])
    assert "too many" in (await add(gateway, path)).embedding_error and len(calls_for(upstream, "embedding")) < 10
    limit = 10
    report = await add(gateway, path)
    assert (report.passages_embedded, report.embedding_error, report.not_embedded) == (160, None, [])
    assert len(calls_for(upstream, "embedding")) < 35


async def test_the_header_flag_is_remembered_with_its_file(gateway, file):
    async def added(table, header=None):
        path = file("t.csv", table)
        report = await kb_commands.add(load_config(gateway.settings_file), [path], "default", None, False, header)
        return report.notes, {row["text"] for row in await gateway.rows("SELECT text FROM kb_passages")}

    assert "--header none" in await command(gateway, "kb", "add", file("t.csv", "France,Paris\nSpain,Madrid"))
    assert await added("France,Paris\nSpain,Madrid", "none") == ({}, {"France\nParis", "Spain\nMadrid"})
    assert await added("France,Paris\nItaly,Rome") == ({}, {"France\nParis", "Italy\nRome"})
    assert (await added("France,Paris\nItaly,Rome", "auto"))[0]
    with pytest.raises(UsageError, match="row's number"):
        await added("", "first")


@pytest.fixture
def model():
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(MULTILINGUAL.model, "model.safetensors"), str):
        pytest.skip(f"run: hf download {MULTILINGUAL.model} config.json model.safetensors tokenizer.json")
    return MULTILINGUAL.model


def test_the_encoder_gives_the_cosines_on_the_models_card(model, tmp_path):
    texts = [
        "富士山は、静岡県と山梨県にまたがる活火山で、標高3776.12 mで日本最高峰の独立峰である。",
        "What is the tallest mountain in Japan?",
        "Wer hat das Lied Achy Breaky Heart geschrieben?",
        "ドイツの首都はどこですか？",
    ]
    passage, *questions = (each / np.linalg.norm(each) for each in embed(tmp_path / "none", model, "cls", texts))
    assert [each @ passage for each in questions] == pytest.approx([0.8869, 0.6792, 0.7534], abs=2e-4)


async def test_one_flag_finds_paraphrases_and_other_languages_and_is_remembered(start, file, model):
    gateway, path = await start(knowledge={"collections": ["default"]}), file("help.md", HELP)
    config = load_config(gateway.settings_file)
    await kb_commands.add(config, [path], "default", None, False, multilingual=True)
    assert (await add(gateway, file("more.md", "# Parking\nCars stand behind the shop."))).passages_embedded == 1
    await add(gateway, file("words.md", "# Money\nWe take no cash."), "plain")

    async def best(question, names="default"):
        async with kb_commands.opened(config) as (database, knowledge):  # which waits for the model, however slow
            found = await views.search(config, database, knowledge, question, names, 4, ())
        return [passage["title"] for passage in found["passages"]]

    async def under_auto(message):
        shown = await command(gateway, "preview", file("chat.json", [[user(message)]]), "--json")
        return "10 business days" in shown or "9 to 5" in shown

    for question in ("退款需要多长时间？", "When do I get my money back?", "¿Cuánto tarda un reembolso?"):
        assert (await best(question))[0] == "help > Refunds"
    assert (await best("哪里可以停车？"))[0] == "Parking"
    assert {"Money", "help > Refunds"} <= set(await best("When do I get my money back?", "default,plain"))
    assert await under_auto("退款需要多长时间？") and not await under_auto("Have a nice day!")
    await kb_commands.add(config, [path], "default", None, False, multilingual=False)
    assert await best("哪里可以停车？") == [] and await gateway.rows("SELECT passage FROM kb_vectors") == []
