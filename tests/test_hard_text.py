"""Hard text breaks nothing, and the work on it is bounded. benchmarks/hard_text.py measures the time."""

import random
import unicodedata

import pytest

from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.upstream.overflow import read_overflow
from gateway.upstream.tokenizers import load_tokenizer
from middleware.text.blocks import spans
from middleware.text.facts import find_facts
from middleware.text.normal import normal
from middleware.text.phrases import Phrases
from middleware.text.sentences import lines, sentences
from middleware.text.terms import terms
from tests.support.hard_texts import KINDS, SETUPS, bodies, random_unit, text_of


def hard_texts(size, seed=0):
    rng = random.Random(seed)
    return [text_of(unit, size, rng) for unit in (*KINDS.values(), *(random_unit(rng) for _ in range(43)))]


@pytest.mark.parametrize("setup", [name for name in SETUPS if name not in ("rag", "user")])
async def test_no_text_makes_a_rewrite_fail(setup):
    gateway, texts = Offline(build_config({"upstream": "http://127.0.0.1:9/v1"})), hard_texts(600)
    for start in range(0, len(texts), 16):
        requests, wire = bodies(setup, texts[start : start + 16])
        for body in requests:
            call = gateway.call(SETUPS[setup][0], 2000)
            await gateway.rewrite(call, body, wire)
            assert not [warning for warning in call.warnings if "failed" in warning]


def test_pieces_are_few_and_lose_nothing():
    for text in hard_texts(9000):
        for pieces, most in ((sentences(text), 552), (lines(text), 1000), ([span.text for span in spans(text)], 140)):
            assert "".join(pieces) == text and len(pieces) <= most


def test_ligatures_give_no_more_terms_than_other_text():
    assert len(terms("\ufdfa" * 9000)) < 4500
    assert terms("\ufdfa o\ufb03ce") == terms("صلى الله عليه وسلم office")


def test_the_words_around_rows_of_data_give_their_facts():
    rows = text_of(KINDS["CSV"], 9000, random.Random(0))
    facts = find_facts(f"My order is AB12345.\n{rows}\nYou must refund invoice ZX98765.", most=40)
    assert {"AB12345", "ZX98765"} <= {fact.value for fact in facts}
    assert len(facts) < 200 and any(fact.kind == "rule" for fact in facts)


def test_no_id_is_cut_in_half_where_the_scan_ends():
    ids = [f"ORD{number:08}" for number in range(2000)]
    for shift in range(12):
        assert {fact.value for fact in find_facts(" " * shift + " ".join(ids))} <= set(ids)


@pytest.mark.parametrize("name", ["o200k_base", "cl100k_base"])
def test_counting_by_words_is_exact(name):
    tokenizer, rng = load_tokenizer(name), random.Random(0)
    for _ in range(50):
        words = [rng.choice(["a", "it's", "", "\n", "b\n", "\t", "好", ".", str(rng.random())[:5]]) for _ in range(400)]
        text = " ".join(words)
        # With too few spaces for prose, a text is counted in one piece. Digits join no token before them.
        padding = "\n" + "1" * 4500
        assert tokenizer.count(f"{text} a") + tokenizer.count(padding) == tokenizer.count(f"{text} a{padding}")


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_long_runs_of_marks_are_normalised_as_ever(form):
    rng, marks = random.Random(0), "\u0301\u0323\u0308\u0344\u0345\u0f73\uff9e\u3099…"
    for _ in range(50):
        text = "".join(rng.choice("aeαかé ") + "".join(rng.choices(marks, k=rng.randrange(99))) for _ in range(9))
        assert normal(form, text) == unicodedata.normalize(form, text)


def test_phrases_start_at_a_word_and_the_first_is_found():
    phrases = Phrases("not any ?more", "changed?", then=r"\b")
    assert phrases.search("exchange, changes") is None
    assert phrases.search("好，change: not anymore").group() == "change"


def test_an_error_full_of_digits_is_still_an_overflow():
    assert read_overflow(400, b"maximum context length is " + b"1" * 8000) is not None
