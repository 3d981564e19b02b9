"""The packed recall index against a plain count of terms."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.upstream.tokenizers import load_tokenizer
from middleware.codec import dumps
from middleware.history.request import Reader
from middleware.memory.recall_index import RecallIndex
from middleware.text.terms import terms
from middleware.wire import CHAT
from tests.support.conversations import user

WORDS = ["violin", "kettle", "the", "退款", "A-20931"]
TEXTS = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=40).map(" ".join), min_size=1, max_size=8)


@given(TEXTS, st.integers(0, 8))
def test_an_index_finds_exactly_the_holders_of_a_term_wherever_it_was_extended(texts, cut):
    reader, cut = Reader(), min(cut, len(texts))
    envelope = reader.open(dumps({"messages": list(map(user, texts))}), CHAT, "tenant")
    conversation = reader.read(envelope, load_tokenizer()).conversation
    whole = RecallIndex().extended(conversation, 0, len(texts), False)
    grown = RecallIndex().extended(conversation, 0, cut, False).extended(conversation, cut, len(texts), False)
    for term in terms(" ".join([*WORDS, "absent"])):
        holds = [term in terms(text) for text in texts]
        scores = grown.scores({term: 1.0})
        assert (scores > 0).tolist() == holds and grown.holders([term]) == [sum(holds)]
        assert scores.tolist() == whole.scores({term: 1.0}).tolist()
    assert not grown.scores({}).any()
