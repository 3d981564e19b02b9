"""Chat Completions histories as requests to Anthropic's Messages API, and back."""

import json

from tests.support import rules


def as_request(messages, tools=None, thinking=False):
    """Results share one message, with any user's text that follows them."""
    request, made = {"max_tokens": 100}, []
    if messages[0]["role"] == "system":
        request["system"], messages = messages[0]["content"], messages[1:]
    if tools:
        request["tools"] = [_tool(**tool["function"]) for tool in tools]
    for index, message in enumerate(messages):
        role, content = message["role"], message.get("content")
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}] * bool(content)
        if role == "tool":
            role, content = "user", None
            blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}]
        elif message.get("tool_calls"):
            thought = [{"type": "thinking", "thinking": "Thinking.", "signature": f"s{index}"}] * thinking
            blocks, content = [*thought, *blocks, *map(_tool_use, message["tool_calls"])], None
        if role == "user" and made and made[-1]["role"] == "user" and _holds_results(made[-1]):
            made[-1]["content"] += blocks
        else:
            made.append({"role": "system" if role == "developer" else role, "content": content or list(blocks)})
    return {**request, "messages": made}


def as_chat(body):
    """For checks that are written for Chat Completions."""
    messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    for message in body["messages"]:
        if isinstance(message["content"], str):
            messages.append(message)
            continue
        results, uses, texts = ([b for b in message["content"] if b["type"] == kind] for kind in _KINDS)
        messages += [{"role": "tool", "tool_call_id": b["tool_use_id"], "content": rules.text_of(b)} for b in results]
        calls = [{"id": b["id"], "function": {"name": b["name"], "arguments": _compact(b["input"])}} for b in uses]
        if texts or calls:
            messages.append({"role": message["role"], "content": texts, **({"tool_calls": calls} if calls else {})})
    return {**body, "messages": messages}


def in_parallel(messages, most=3):
    """The same run, with up to `most` neighbouring calls made at once."""
    made, batch = [], None
    for message in messages:
        if message.get("tool_calls") and batch and len(batch["tool_calls"]) < most:
            batch["tool_calls"] = [*batch["tool_calls"], *message["tool_calls"]]
            batch["content"] = "\n".join(filter(None, (batch.get("content"), message.get("content")))) or None
            continue
        if message["role"] != "tool":
            batch = message = dict(message)
            batch = batch if batch.get("tool_calls") else None
        made.append(message)
    return made


_KINDS = ("tool_result", "tool_use", "text")


def _compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _holds_results(message):
    return isinstance(message["content"], list) and message["content"][0]["type"] == "tool_result"


def _tool(name, parameters=None, **more):
    return {"name": name, **more, "input_schema": parameters or {"type": "object"}}


def _tool_use(call):
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}
