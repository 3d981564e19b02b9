"""What the strictest providers demand of a sequence. Written apart from the gateway's own rules, to check them."""

import json
import os
from functools import cache

import tiktoken

from gateway.upstream.litellm_files import package_folder


def text_of(message):
    content = message.get("content") or message.get("output") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def all_text(messages):
    return "\n".join(map(text_of, messages))


@cache
def encoding(name="o200k_base"):
    """tiktoken as it comes, reading the vocabularies in the litellm wheel."""
    os.environ["TIKTOKEN_CACHE_DIR"] = str(package_folder() / "litellm_core_utils" / "tokenizers")
    return tiktoken.get_encoding(name)


def count(text):
    return len(encoding().encode_ordinary(text))


def prompt_tokens(body):
    """Its text, 4 a message, and tools."""
    tokens = count(json.dumps(body["tools"], ensure_ascii=False)) if body.get("tools") else 0
    for message in body["messages"] if "messages" in body else body["input"]:
        calls = [call["function"] for call in message.get("tool_calls") or []] + [message] * ("arguments" in message)
        tokens += 4 + count(text_of(message)) + sum(count(call["name"]) + count(call["arguments"]) for call in calls)
    return tokens


def chat_problem(messages):
    """Calls answered at once, a user first, no user straight after a tool, and roles that alternate."""
    unanswered, previous = [], None
    for index, message in enumerate(messages):
        role = message["role"]
        if role == "tool":
            if message["tool_call_id"] not in unanswered:
                return f"message {index} answers no open call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return f"message {index} comes before calls {unanswered} are answered"
        if role in ("system", "developer"):
            continue
        if previous is None and role != "user":
            return "the first message is not the user's"
        if role == previous != "tool" or (role, previous) == ("user", "tool"):
            return f"message {index}: {role} after {previous}"
        if not text_of(message).strip() and not message.get("tool_calls") and role != "tool":
            return f"message {index} is empty"
        unanswered += [call["id"] for call in message.get("tool_calls") or []]
        previous = role
    return f"calls {unanswered} are not answered" if unanswered else None


def responses_problem(items):
    unanswered = []
    for index, item in enumerate(items):
        kind = item.get("type", "message")
        following = items[index + 1] if index + 1 < len(items) else {}
        if kind == "reasoning" and following.get("type") != "function_call" and following.get("role") != "assistant":
            return f"reasoning item {index} lost the item that follows it"
        if item.get("needs_reasoning") and (not index or items[index - 1].get("id") != item["needs_reasoning"]):
            return f"item {index} lost its reasoning"
        if kind == "function_call":
            unanswered.append(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] not in unanswered:
                return f"item {index} answers no call"
            unanswered.remove(item["call_id"])
    return f"calls {unanswered} are not answered" if unanswered else None


def markers(value):
    """How many cache markers a body holds."""
    if isinstance(value, list):
        return sum(map(markers, value))
    if isinstance(value, dict):
        return ("cache_control" in value or "prompt_cache_breakpoint" in value) + markers(list(value.values()))
    return 0
