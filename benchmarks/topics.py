"""Topic switches on user messages: precision and recall, and false switches on known follow-ups."""

from benchmarks.common import arguments, records
from middleware.text.topics import relation


def switches(messages, index):
    texts = [message["content"] for message in messages[max(index - 6, 0) : index + 1]]
    return relation(texts[-1], texts[:-1]) == "switch"


def main(data):
    for path in sorted((data / "topics").glob("*.jsonl")):
        found, true = set(), set()
        for record in records(path):
            for index, message in enumerate(record["messages"]):
                if index and message["role"] == "user":
                    found |= {(record["id"], index)} if switches(record["messages"], index) else set()
                    true |= {(record["id"], index)} if index in record["switches"] else set()
        right = len(found & true)
        print(f"{path.stem}: precision {right / max(len(found), 1):.3f}, recall {right / len(true):.3f}")
    for name in ("kdconv", "mtrag_un"):
        questions = records(data / "kb" / f"{name}.questions.jsonl")
        asked = [item["messages"] for item in questions if item.get("category", "").lower() == "follow-up"]
        wrong = sum(switches(messages, len(messages) - 1) for messages in asked)
        print(f"{name}: false switches on {wrong / len(asked):.3f} of {len(asked)} follow-ups")


if __name__ == "__main__":
    main(arguments(__doc__).parse_args().data)
