"""Made-up histories."""

import json
import random

_WORDS = """garden river window pencil orange travel music winter coffee letter market bridge silver planet forest
kitchen ladder candle harbour meadow engine basket mirror tunnel pillow rocket violin button carpet island"""
WORDS = _WORDS.split()
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}]


def system(text="You are a helpful assistant."):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calls(*ids, name="read", **more):
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps({"n": id})}} for id in ids
    ]
    return {"role": "assistant", "content": None, "tool_calls": made, **more}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def prose(words, seed):
    """About one token a word, in sentences."""
    chosen = random.Random(seed).choices(WORDS, k=words)
    return " ".join(" ".join(chosen[at : at + 10]).capitalize() + "." for at in range(0, words, 10))


def chat(turns, words=30, seed=0):
    """`turns` finished turns."""
    messages = []
    for turn in range(turns):
        messages += [user(prose(words, f"u{seed}-{turn}")), assistant(prose(words, f"a{seed}-{turn}"))]
    return messages


def tool_loop(steps, words=200, name="read", seed=0):
    messages = []
    for step in range(steps):
        messages += [calls(f"c{step}", name=name), result(f"c{step}", prose(words, f"t{seed}-{step}"))]
    return messages


def shell_loop(steps, words=200):
    """An agent with no tool calls: commands are text, and output comes back as user messages."""
    messages = []
    for step in range(steps):
        output = f"<returncode>0</returncode>\n<output>\n{prose(words, step)}\n</output>"
        messages += [assistant(f"Next I read part {step}.\n\n```bash\ncat part{step}.txt\n```"), user(output)]
    return messages


def bare_loop(steps):
    """The same, with no wrapper around the output."""
    listings = ("\n".join(f"src/{word}_{step}.py:{n}" for n, word in enumerate(WORDS)) for step in range(steps))
    return [m for listing in listings for m in (assistant("Searching.\n```bash\ngrep -rn todo\n```"), user(listing))]


def requests_of(messages):
    """Every request that a client makes on the way to this history."""
    ends = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
    ends += [len(messages)] * (messages[-1]["role"] != "assistant")
    return [messages[:end] for end in ends]
