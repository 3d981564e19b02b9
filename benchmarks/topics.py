"""Topic switches on user messages: how often a known follow-up gets the note, and precision and recall."""

from collections import Counter

from benchmarks import support_chats
from benchmarks.common import arguments, records
from middleware.text.topics import relation

MOST_FALSE = 0.03
SEEDS = 8


def switches(messages, index):
    texts = [message["content"] for message in messages[max(index - 6, 0) : index + 1]]
    return relation(texts[-1], texts[:-1]) == "switch"


def labelled_sets(data):
    """By set, its conversations, each with whether its labelled messages open a new subject."""
    for path in sorted((data / "topics").glob("*.jsonl")):
        yield path.stem, [(item["messages"], _labels(item, item["switches"], True)) for item in records(path)]
    for name in ("kdconv", "mtrag_un"):
        questions = records(data / "kb" / f"{name}.questions.jsonl")
        asked = [item["messages"] for item in questions if item.get("category", "").lower() == "follow-up"]
        yield name, [(messages, {len(messages) - 1: False}) for messages in asked]
    for language in support_chats.LANGUAGES:
        chats = [support_chats.generate(language, seed) for seed in range(SEEDS)]
        yield f"support_{language}", [(chat["messages"], _labels(chat, chat["follow_ups"], False)) for chat in chats]


def _labels(record, listed, are_switches):
    turns = [index for index, message in enumerate(record["messages"]) if index and message["role"] == "user"]
    return {index: (index in listed) == are_switches for index in turns}


def figures(conversations):
    turns = Counter((new, switches(messages, at)) for messages, labels in conversations for at, new in labels.items())
    found, missed, false, quiet = turns[True, True], turns[True, False], turns[False, True], turns[False, False]
    ranking = f"{found / max(found + false, 1):>11.3f}{found / (found + missed):>8.3f}" if found + missed else ""
    return false / (false + quiet), f"{false + quiet:>12}{false / (false + quiet):>8.3f}{ranking}"


def main(data):
    print("The rules were tuned on the even conversations of each set.")
    print(f"{'':<18}{'follow-ups':>12}{'noted':>8}{'precision':>11}{'recall':>8}")
    met = True
    for name, conversations in labelled_sets(data):
        for half, part in (("even", conversations[::2]), ("odd", conversations[1::2]), ("all", conversations)):
            false, row = figures(part)
            print(f"{name:<13}{half:<5}{row}")
        met &= false <= MOST_FALSE
    raise SystemExit(not met)


if __name__ == "__main__":
    main(arguments(__doc__).parse_args().data)
