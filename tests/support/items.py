"""Chat Completions histories as Responses items."""


def as_items(messages, reasoning=False):
    """With `reasoning`, each answer follows a reasoning item, and names it for tests.support.rules to check."""
    items = []
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            made = [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
        elif message["role"] != "assistant":
            made = [{"role": message["role"], "content": message["content"]}]
        else:
            text = [{"type": "output_text", "text": message.get("content"), "annotations": []}]
            made = [{"type": "message", "role": "assistant", "content": text}] if message.get("content") else []
            for call in message.get("tool_calls") or []:
                made.append({"type": "function_call", "call_id": call["id"], **call["function"]})
            if reasoning and made:
                thought = {"type": "reasoning", "id": f"rs_{index}", "summary": [], "encrypted_content": f"e{index}"}
                made = [thought, {**made[0], "needs_reasoning": thought["id"]}, *made[1:]]
        items += made
    return items


def as_tools(tools):
    return [{"type": "function", **tool["function"]} for tool in tools]
