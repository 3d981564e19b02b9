"""Long customer-support chats with planted probes. The texts and labels are model-written.

Markup in the phrase files:

    {a|b}, {2-9}    one of the alternatives, a number in the range
    {city}          a slot, which keeps its value through an episode or probe; {city2} is another city
    <<text>>        a quote that the probe's question needs
    [[old=>new]]    in a probe's `draft`: {draft} shows the old text and {revised} the new
    {rows}          the probe's `row`, repeated with # as the row's number

A probe's `say` alternates user and assistant. Even seeds take the even places of each category's pool and odd
seeds the odd places, so append probes in pairs. Filler is common to both.
"""

import random
import re
from functools import cache
from pathlib import Path

import yaml

LANGUAGES = ("en", "zh", "es", "ru", "ja")

_FIELD = re.compile(r"\{([^{}]*)\}")
_QUOTE = re.compile(r"<<(.*?)>>", re.DOTALL)
_CHANGE = re.compile(r"\[\[(.*?)=>(.*?)\]\]", re.DOTALL)


@cache
def _load(name: str) -> dict:
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text(encoding="utf-8"))


class _Writer:
    def __init__(self, language: str, seed: int) -> None:
        self.rng = random.Random(f"{language}-{seed}")
        self.phrases = _load(language)
        self.slots = _load("common")["slots"] | self.phrases["slots"]
        self.seen: set[str] = set()

    def fill(self, text: str, scope: dict) -> str:
        while _FIELD.search(text):
            text = _FIELD.sub(lambda match: self.value(match[1], scope), text)
        return text

    def value(self, field: str, scope: dict) -> str:
        if "|" in field:
            return self.rng.choice(field.split("|"))
        if span := re.fullmatch(r"(\d+)-(\d+)", field):
            return str(self.rng.randint(int(span[1]), int(span[2])))
        while field not in scope:
            value = self.fill(self.slots[field.rstrip("0123456789")], scope)
            if value not in scope.values():  # a correction must differ from what it corrects
                scope[field] = value
        return scope[field]

    def shuffled(self, items: list) -> list:
        return self.rng.sample(items, len(items))

    def request(self, core: str, scope: dict, follow_up: bool) -> str:
        for _ in range(1000):
            parts = [core]
            if self.rng.random() < 0.4:
                parts.insert(0, self.phrases["follow_lead" if follow_up else "open_lead"])
            if self.rng.random() < 0.45:
                parts.append(self.rng.choice(self.phrases["tails"]))
            text = self.fill(self.phrases["space"].join(parts), scope)
            if text not in self.seen:
                self.seen.add(text)
                return text
        raise ValueError("too many turns for the phrase file to keep messages distinct")

    def reply(self, core: str, scope: dict, notes: list[str]) -> str:
        """Pad an answer, using up `notes` so that an episode does not repeat itself."""
        text, length = self.fill(core, scope), self.rng.randint(*self.phrases["reply_chars"])
        while notes and (len(text) < length or text in self.seen):
            text += self.phrases["space"] + self.fill(notes.pop(), scope)
        self.seen.add(text)
        return text

    def episode(self, domain: dict, topic: list, size: int) -> list[tuple[str, str]]:
        pairs = [topic[0], *self.rng.sample(topic[1:], size - 1)]
        if size > 2 and self.rng.random() < 0.2:
            pairs[-1] = self.phrases["thanks"]
        scope, notes, exchanges = {}, [], []
        for index, (user, answer) in enumerate(pairs):
            if len(notes) < 7:
                notes = self.shuffled(domain["notes"] + self.phrases["notes"])
            exchanges.append((self.request(user, scope, index > 0), self.reply(answer, scope, notes)))
        return exchanges

    def probe(self, category: str, probe: dict) -> tuple[list[tuple[str, str]], dict]:
        scope = {}
        if "row" in probe:
            rows = (probe["row"].replace("#", str(i)) for i in range(self.rng.randint(10, 14)))
            scope["rows"] = self.fill("\n".join(rows), scope)
        if category == "edit":
            draft = self.fill(probe.get("draft") or _load("common")["scripts"][probe["script"]], scope)
            scope |= {"draft": _CHANGE.sub(r"\1", draft), "revised": _CHANGE.sub(r"\2", draft)}
        marked = [self.fill(text, scope) for text in probe["say"]]
        quotes = [quote for text in marked for quote in _QUOTE.findall(text)]
        question = {"question": self.fill(probe["ask"], scope), "category": category, "quotes": quotes}
        if "before" in probe:
            question["before"] = [self.fill(text, scope) for text in probe["before"]]
        said = [_QUOTE.sub(r"\1", text) for text in marked]
        # Padded like filler, so that length does not give a probe away.
        replies = [self.reply(text, {}, self.shuffled(self.phrases["notes"])) for text in said[1::2]]
        return list(zip(said[::2], replies, strict=True)), question

    def place(self, category: str, probe: dict, taken: dict, limit: int) -> list[int]:
        for _ in range(200):
            spots = [0 if probe.get("first") else self.rng.randrange(limit)]
            while len(spots) < len(probe["say"]) // 2:
                spots.append(spots[-1] + (1 if category == "sequence" else self.rng.randint(5, 30)))
            used = {*taken, *spots}
            lone_turn = any(spot + 1 not in used and spot + 2 in used for spot in used)  # no episode fits there
            if spots[-1] < limit and not lone_turn and not taken.keys() & spots:
                return spots
        return []


def generate(language: str, seed: int, turns: int = 240) -> dict:
    """Return a chat of `turns` exchanges and its questions. A short chat holds only the probes that fit."""
    if language not in LANGUAGES:
        raise ValueError(f"language must be one of {', '.join(LANGUAGES)}")
    if turns < 10:
        raise ValueError("turns must be at least 10")
    writer = _Writer(language, seed)
    pool = [(name, probe) for name, probes in writer.phrases["probes"].items() for probe in probes[seed % 2 :: 2]]
    exchanges, questions, follow_ups = {}, [], []
    for category, probe in sorted(writer.shuffled(pool), key=lambda item: not item[1].get("first")):
        if spots := writer.place(category, probe, exchanges, int(turns * 0.85)):
            said, question = writer.probe(category, probe)
            exchanges.update(zip(spots, said, strict=True))
            questions.append(question)

    topics = [(domain, topic) for domain in writer.phrases["filler"].values() for topic in domain["topics"]]
    last = None
    for turn in range(turns):
        if turn in exchanges:
            continue
        room = min((spot for spot in exchanges if spot > turn), default=turns) - turn
        size = writer.rng.choice([n for n in range(2, 6) if n == room or n <= room - 2])
        last = writer.rng.choice([topic for topic in topics if topic is not last])
        exchanges.update(enumerate(writer.episode(*last, size), turn))
        follow_ups += [2 * later for later in range(turn + 1, turn + size)]

    texts = [text for turn in range(turns) for text in exchanges[turn]]
    assert len(set(texts)) == len(texts), "two messages are the same"
    for question in questions:
        assert question["quotes"], question
        for quote in question["quotes"]:
            assert sum(quote in text for text in texts) == 1, quote
    return {
        "id": f"support-{language}-{seed}",
        "lang": language,
        "messages": [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)],
        "follow_ups": follow_ups,
        "questions": questions,
    }
