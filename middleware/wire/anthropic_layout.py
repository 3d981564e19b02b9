"""Where Anthropic's layout differs from the one conversation model, taken apart and put back together.

The `system` field becomes a leading message. A user's own words that share a message with tool results become a
message of their own, since they open a turn. Each stand-in is known by its first key, which is never sent upstream.
"""

from collections.abc import Iterator, Sequence

from middleware.codec import dumps, join_array, join_object, loads, split_array, split_object
from middleware.wire.anthropic_blocks import blocks_of, is_prose, kind_of

_SYSTEM = b'{"gateway:system":true,'
_REST = b'{"gateway:rest":true,'


def opening(system: bytes | None) -> list[bytes]:
    if system is None or system[:1] not in (b'"', b"[") or not system[1:-1].strip():
        return []
    return [b'%b"role":"system","content":%b}' % (_SYSTEM, system)]


def pieces(raw: bytes) -> Sequence[bytes]:
    if b'"tool_result"' not in raw or b'"text"' not in raw or not isinstance(data := loads(raw), dict):
        return (raw,)
    blocks = blocks_of(data)
    results = sum(kind_of(block) == "tool_result" for block in blocks)
    rest = blocks[results:]
    if not results or data.get("role") != "user" or "tool_result" in map(kind_of, rest) or not any(map(is_prose, rest)):
        return (raw,)
    fields = split_object(raw)
    parts = split_array(fields["content"])
    first = join_object({**fields, "content": join_array(parts[:results])})
    return first, b'%b"role":"user","content":%b}' % (_REST, join_array(parts[results:]))


def history_fields(items: list[bytes], carried: range) -> dict[str, bytes]:
    fields, messages = {}, list[bytes]()
    for index, item in enumerate(_with_system_in_place(items, carried) if carried else items):
        # A cut can leave a user's message right after results, too.
        joins = item.startswith(_REST) or (carried.start < index <= carried.stop and _role(item) == "user")
        if item.startswith(_SYSTEM) and not messages:
            fields["system"] = split_object(item)["content"]
        elif joins and messages and _role(messages[-1]) == "user":
            first = split_object(messages[-1])
            messages[-1] = join_object({**first, "content": join_array(_blocks(messages[-1]) + _blocks(item))})
        else:
            messages.append(b"{" + item.removeprefix(_REST) if item.startswith(_REST) else item)
    return {**fields, "messages": join_array(messages)}


def _with_system_in_place(items: list[bytes], carried: range) -> Iterator[bytes]:
    """A system message must follow a user's and precede the assistant's, so one that a cut stranded moves on."""
    waiting: list[bytes] = []
    previous = None
    for index, item in enumerate(items):
        if index < carried.start or (index >= carried.stop and not waiting):
            yield item
        elif (role := _role(item)) == "system" and index in carried:
            waiting.append(item)
        else:
            if role == "assistant" and previous in ("user", "system"):
                yield from waiting
                waiting = []
            previous = role
            yield item
    yield from waiting


def _role(item: bytes) -> object:
    return loads(split_object(item).get("role", b"null"))


def _blocks(item: bytes) -> list[bytes]:
    content = split_object(item).get("content", b"[]")
    return split_array(content) if content.startswith(b"[") else list(map(dumps, blocks_of(loads(item))))
