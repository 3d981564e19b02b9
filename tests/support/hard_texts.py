"""Text that is hard to read, and conversations that carry it to each reader. The benchmark times the same ones."""

import base64
import json
import re
import sys
import uuid
from functools import cache

from gateway.evaluation.measures import Dialogue
from middleware.wire import MESSAGES, RESPONSES
from tests.support.blocks import as_request
from tests.support.items import as_items


def _han(rng, count):
    return "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(count))


def _date(rng):
    return f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def _row(rng):
    name = rng.choice("王李张刘陈") + "".join(rng.choices("伟芳娜敏静强磊军洋勇", k=2))
    return json.dumps({"id": f"ORD{rng.randrange(10**8)}", "date": _date(rng), "name": name}, ensure_ascii=False)


def _word(rng):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8)))


#: What each kind repeats: a string, or a function of the random source.
KINDS = {
    "JSON rows": lambda rng: _row(rng) + ", ",
    "JSON lines": lambda rng: _row(rng) + "\n",
    "CSV": lambda rng: f"{rng.randrange(10**6)},{_date(rng)},${rng.randrange(999)}.50\n",
    "table": lambda rng: f"| {rng.randrange(999)} | {_date(rng)} |\n",
    "log": lambda rng: f"{_date(rng)} 12:00:{rng.randrange(60):02} ERROR job {rng.randrange(10**6)} failed\n",
    "list": lambda rng: f"- {rng.randrange(99)}\n",
    "ids": lambda rng: f"{uuid.UUID(int=rng.getrandbits(128))} ",
    "numbers": lambda rng: f"{rng.randrange(10**6)} ",
    "digits": lambda rng: str(rng.randrange(10**9)),
    "base64": lambda rng: base64.b64encode(rng.randbytes(30)).decode(),
    "new words": lambda rng: _word(rng) + " ",
    "one word": _word,
    "rare Chinese": lambda rng: _han(rng, 20),
    "emoji": lambda rng: chr(rng.randrange(0x1F600, 0x1F640)),
    "combining marks": lambda rng: chr(rng.randrange(0x300, 0x340)),
    "punctuation": lambda rng: "".join(rng.choices("!?.,;:-=*#()[]{}'\"", k=9)),
    "short sentences": lambda rng: f"{rng.choice(['ok', 'no', 'I must', 'go'])} {rng.randrange(99)}. ",
    "short lines": lambda rng: rng.choice("abc好1") + "\n",
    "ligatures": "\ufdfa",
    "blank lines": "\n",
    "indented blank lines": " \n",
    "spaces": " ",
    "one letter": "a",
    "dots": ".",
    "dotted": "a.",
    "question marks": "?",
    "quotes": "\"a '",
    "escaped quotes": '\\"',
    "open fences": "```a ",
    "small blocks": "```\na\n```\n",
    "open tags": "<a><think><system-reminder>",
    "angle brackets": "< ",
    "brackets": "[{",
    "heredocs": "cat <<a\n",
    "commands": "cat a;",
    "rules": "I must never ",
    "Chinese rules": "不要。",
}


def text_of(unit, size, rng):
    """No two are alike, or a cache would read them once."""
    if isinstance(unit, str):
        body = unit * (size // len(unit) + 1)
    else:
        pieces, length = [], 0
        while length < size:
            pieces.append(unit(rng))
            length += len(pieces[-1])
        body = "".join(pieces)
    return f"{rng.randrange(10**4)}\n{body}"[: size - 1] + "x"


@cache
def fragments():
    """The literal pieces of the product's own patterns, which are what lead a pattern on."""
    found = {*" \n\t.,:;!?-_/\\'\"`<>()[]{}|#*=@$01aA好，。？", "```", "```\n", "\r\n", "\u0301", "😀"}
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("middleware.") else ():
            if isinstance(value, re.Pattern) and isinstance(value.pattern, str):
                found.update(re.split(r"\\.|\(\?[:=!<>P]*|\{[\d,]+\}|[][()|?*+^$]", value.pattern))
    return sorted(filter(None, found))


def random_unit(rng):
    pieces = fragments()
    marks = [piece for piece in pieces if len(piece) == 1 and piece.isascii()]
    return "".join(rng.choice(rng.choice((pieces, marks))) for _ in range(rng.randint(1, 4)))


def chat(texts):
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


def agent(texts):
    """Each text is a result, or the arguments of a command, an edit or a script."""
    messages = [{"role": "user", "content": "Fix the failing test."}]
    for number, (given, result) in enumerate(zip(texts[::2], texts[1::2], strict=False)):
        name, arguments = [
            ("bash", json.dumps({"command": given}, ensure_ascii=False)),
            ("write", json.dumps({"path": f"{number}.py", "content": given}, ensure_ascii=False)),
            ("exec", json.dumps({"code": f"tools.shell({given}"}, ensure_ascii=False)),
        ][number % 3]
        call = {"id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        messages.append({"role": "assistant", "content": "Next.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return messages


def text_agent(texts):
    messages = [{"role": "user", "content": "Fix the failing test."}]
    for number, (given, result) in enumerate(zip(texts[::2], texts[1::2], strict=False)):
        command = f"```bash\n{given}\n```" if number % 2 else f"{given}\nAction: ls"
        messages += {"role": "assistant", "content": command}, {"role": "user", "content": f"<output>\n{result}"}
    return messages


def on_wire(messages, api):
    if api == "messages":
        fields = as_request(messages)
        return Dialogue("", fields.pop("messages"), fields, MESSAGES)
    return Dialogue("", as_items(messages), {}, RESPONSES) if api == "responses" else Dialogue("", messages)


#: Each one's mode, kind of conversation and API.
SETUPS = {
    "sliding": ("sliding", chat, "chat"),
    "layered": ("layered", chat, "chat"),
    "auto": ("auto", chat, "responses"),
    "code": ("code", chat, "messages"),
    "task": ("task", chat, "chat"),
    "rag": ("rag", chat, "chat"),
    "user": ("sliding", chat, "chat"),
    "agent": ("agent", agent, "messages"),
    "text agent": ("agent", text_agent, "chat"),
}


def bodies(setup, texts):
    """Two requests: one that ends in a hard text, and one that asks about it."""
    _, shape, api = SETUPS[setup]
    messages = shape(texts)
    first = messages[:-1] if shape is chat else messages
    question = {"role": "user", "content": "What did I say about the order earlier?"}
    second = [*first, messages[-1] if shape is chat else {"role": "assistant", "content": "Done."}, question]
    dialogues = [on_wire(each, api) for each in (first, second)]
    return [dialogue.body() for dialogue in dialogues], dialogues[0].wire
