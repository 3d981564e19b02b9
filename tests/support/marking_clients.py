"""Clients whose prompts do not simply grow. Each takes a history that ends in a question, and the turn's number."""

from gateway.config import build_config
from gateway.engine.offline import Offline
from middleware.codec import dumps, loads
from middleware.wire import CHAT, MESSAGES
from tests.support.blocks import as_request
from tests.support.conversations import assistant, chat, prose, requests_of, system, user
from tests.support.marker_cache import MarkerCache

NOTE = "Author's note: stay in character."


def note_at_depth(history, turn):
    at = max(len(history) - 4, 1)
    return [*history[:at], user(NOTE), *history[at:]]


def every_other_turn_trimmed(history, turn):
    return [history[0], *history[1 + 4 * max(turn // 2 - 10, 0) :]]


CLIENTS = {
    "appends": lambda history, turn: history,
    "a note four from the end": note_at_depth,
    "a note after the question": lambda history, turn: [*history, user(NOTE)],
    "a system note after the question": lambda history, turn: [*history, system(NOTE)],
    "wraps its latest turn": lambda history, turn: [*history[:-1], user(f"Context: x. Q: {history[-1]['content']}")],
    "ends on a prefill": lambda history, turn: [*history, assistant("Answer:")],
    "keeps 40 messages": lambda history, turn: [history[0], *history[1:][-40:]],
    "keeps 20 turns": lambda history, turn: [history[0], *history[1:][-39:]],
    "trims every other turn": every_other_turn_trimmed,
    "stamps the time": lambda history, turn: [
        system(f"It is 10:{turn % 60:02}:07. {history[0]['content']}"),
        *history[1:],
    ],
}


async def marker_bill(
    client, wire=CHAT, system_words=300, turns=range(60), pause=20, mode=None, budget=None, workers=1
):
    """Against the same forwarded prompts with no marker."""
    config = build_config({"upstream": "http://127.0.0.1:9/v1", "cache_markers": "cache_control"})
    gateways, cache = [Offline(config) for _ in range(workers)], MarkerCache()
    requests = requests_of([system(prose(system_words, "system")), *chat(turns.stop, words=60)])
    for turn in turns:
        messages, offline = client(requests[turn], turn), gateways[turn % workers]
        fields = as_request(messages) if wire is MESSAGES else {"messages": messages}
        call = offline.call(mode, budget)
        call.created_at = cache.now = cache.now + pause
        rewrite, _ = await offline.rewrite(call, dumps({"model": "claude-sonnet-4-5", **fields}), wire)
        cache.usage(loads(rewrite.prompt.body()))
    return cache.bill
