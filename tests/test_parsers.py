"""Fuzzes the request parser and the stream reader against the standard library's JSON."""

import json

from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.upstream.answer import AnswerReader
from gateway.upstream.tokenizers import load_tokenizer
from middleware.cache import ByteCache
from middleware.errors import ClientError
from middleware.history.request import Reader
from middleware.rewrite.prompt import Prompt
from middleware.wire import CHAT, RESPONSES
from tests.support.conversations import chat
from tests.support.upstream import chunk

texts = st.text(st.one_of(st.characters(), st.sampled_from(list('\ud83d\\"{}[],:u\n'))), max_size=12)
KEYS = ["role", "content", "type", "text", "tool_calls", "function", "name", "arguments", "output", "messages", "id"]
WORDS = ["user", "assistant", "tool", "system", "text", "image_url", "function_call", "function_call_output"]
values = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), texts, st.sampled_from(WORDS)),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)),
    max_leaves=12,
)
objects = st.dictionaries(st.sampled_from(KEYS), values, max_size=4)
OPENING = chat(4, words=100)


def read(reader, body, wire=CHAT):
    request = reader.read(reader.open(body, wire, "t", reader.find(body, wire, "t")), load_tokenizer())
    prompt = Prompt.untouched(request)
    prompt.fields["added"] = 1
    return json.loads(prompt.body()) if request.envelope.has_history else None


@settings(max_examples=200)
@given(
    before=objects,
    after=objects,
    more=st.lists(objects, max_size=4),
    indent=st.sampled_from([None, 1]),
    wire=st.sampled_from([CHAT, RESPONSES]),
)
@example(before={"id": {"messages": OPENING}}, after={}, more=[{"role": "user"}], indent=None, wire=CHAT)
def test_a_growing_body_reads_as_json_does(before, after, more, indent, wire):
    reader = Reader()
    for end in range(len(more) + 1):
        body = json.dumps({**before, wire.field: [], **after, wire.field: OPENING + more[:end]}, indent=indent)
        assert read(reader, body.encode(), wire) == {**json.loads(body), "added": 1}


@settings(max_examples=300)
@given(
    cut=st.integers(0, 60),
    tail=st.lists(st.sampled_from([*'{}[],:"1 ', '"messages"', '"model"', ',{"a":1}', "]}"]), max_size=9),
)
@example(cut=2, tail=["]", ",", '"messages"', ":", "[", "{", "}", "]}"])
def test_a_known_body_with_any_new_ending_is_read_as_json_would_or_refused(cut, tail):
    reader, known = Reader(), json.dumps({"model": "m", "messages": OPENING})
    read(reader, known.encode())
    body = known[: len(known) - cut] + "".join(tail)
    try:
        result = read(reader, body.encode())
    except ClientError:
        result = None
    try:
        expected = json.loads(body)
        valid = isinstance(expected["messages"], list) and all(isinstance(m, dict) for m in expected["messages"])
    except ValueError:
        valid = False
    assert result == ({**expected, "added": 1} if valid else None)


def test_only_the_new_end_of_a_known_body_is_parsed():
    reader = Reader()
    read(reader, json.dumps({"messages": chat(50), "model": "m"}).encode())
    body = json.dumps({"messages": chat(51), "model": "m"}).encode()
    assert len(reader.open(body, CHAT, "t", reader.find(body, CHAT, "t")).new_messages) == 2
    assert reader.find(body, CHAT, "another tenant") is None


noise = st.one_of(
    st.binary(max_size=20).map(lambda data: b": %b\n\n" % data.replace(b"\n", b"")), st.just(b"data: {\n\n")
)


@settings(max_examples=200)
@given(parts=st.lists(st.one_of(st.text(max_size=5), noise), max_size=10), size=st.integers(1, 300), crlf=st.booleans())
def test_a_stream_gives_the_same_answer_however_it_is_split(parts, size, crlf):
    data = b"".join(chunk({"content": part}) if isinstance(part, str) else part for part in parts)
    data += chunk(usage={"prompt_tokens": 5}) + b"data: [DONE]\n\n"
    data = data.replace(b"\n", b"\r\n") if crlf else data
    reader = AnswerReader(CHAT, streamed=True)
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
    answer = reader.finish()
    assert (answer.text, answer.prompt_tokens, answer.complete) == (
        "".join(p for p in parts if isinstance(p, str)),
        5,
        True,
    )


@settings(max_examples=50)
@given(parts=st.lists(st.text(max_size=4), min_size=30, max_size=60), odd_one=st.sampled_from([None, "call", "other"]))
def test_a_long_stream_is_read_whole(parts, odd_one):
    chunks = [chunk({"content": part}) for part in parts]
    if odd_one == "call":
        chunks.insert(15, chunk({"tool_calls": [{"function": {"name": "f"}}]}))
        parts = [*parts[:15], "\n[calls f] ", *parts[15:]]
    elif odd_one == "other":
        chunks.insert(15, chunk({"content": "a second choice"}).replace(b'"index": 0', b'"index": 1'))
    reader = AnswerReader(CHAT, streamed=True)
    reader.feed(b"".join(chunks) + chunk({}, "stop") + chunk(usage={"prompt_tokens": 5}))
    answer = reader.finish()
    assert (answer.text, answer.finish_reason, answer.prompt_tokens) == ("".join(parts), "stop", 5)


ANSWER_KEYS = [
    "choices",
    "delta",
    "message",
    "content",
    "usage",
    "prompt_tokens",
    "error",
    "response",
    "output",
    "type",
]
answers = st.recursive(
    st.one_of(st.none(), st.integers(), texts),
    lambda inner: st.one_of(
        st.lists(inner, max_size=2), st.dictionaries(st.sampled_from(ANSWER_KEYS), inner, max_size=3)
    ),
)


@settings(max_examples=300)
@given(payload=st.one_of(st.binary(), answers.map(lambda value: json.dumps(value).encode())), streamed=st.booleans())
def test_no_answer_can_break_the_side_reader(payload, streamed):
    reader = AnswerReader(CHAT, streamed)
    reader.feed(b"data: %b\n\n" % payload if streamed else payload)
    answer = reader.finish()
    assert isinstance(answer.text, str)
    assert answer.prompt_tokens is None or 0 <= answer.prompt_tokens < 2**31


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3000))))
def test_a_cache_never_holds_more_than_its_bytes(entries):
    cache = ByteCache(2500)
    for key, size in entries:
        cache.put(key, size, size)
        assert sum(cache.get(held) or 0 for held in range(10)) <= cache.bytes <= 2500
