"""A provider's cache that works only by markers, as Anthropic's does. Written apart from the gateway's own account."""

import json

from tests.support import rules

_LOOKBACK, _MINIMUM, _SECONDS = 20, 1024, 300


def blocks_of(body):
    """Each as (what it says, its tokens, its marker), in the prompt's order. Takes Chat Completions and Messages."""
    messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    found = [("tools", tool, 0) for tool in body.get("tools", ())]
    for message in [*messages, *body["messages"]]:
        content = message.get("content") or []
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        found += [
            (message["role"], part, 4 * (not at)) for at, part in enumerate([*parts, *message.get("tool_calls", ())])
        ]
    made = []
    for role, part, framing in found:
        said = json.dumps({name: value for name, value in part.items() if name != "cache_control"}, sort_keys=True)
        made.append(((role, said), framing + rules.count(part.get("text") or said), part.get("cache_control")))
    if body.get("cache_control"):
        made[-1] = (*made[-1][:2], body["cache_control"])
    return made


class MarkerCache:
    def __init__(self):
        self.now = 0
        self.tokens = 0
        self.cost = 0.0
        self._written = {}

    @property
    def bill(self):
        """Against the same requests with no marker."""
        return self.cost / self.tokens

    def usage(self, body):
        prefixes, prefix, total = [], 0, 0
        for said, tokens, marker in blocks_of(body):
            prefix, total = hash((prefix, said)), total + tokens
            prefixes.append((prefix, total, marker))
        marked = [at for at, (_, size, marker) in enumerate(prefixes) if marker and size >= _MINIMUM]
        near = [item for at in marked for item in prefixes[max(at + 1 - _LOOKBACK, 0) : at + 1]]
        hits = [item for item in near if self._written.get(item[0], -1) > self.now]
        read = max((size for _, size, _ in hits), default=0)
        written = max((prefixes[at][1] - read for at in marked), default=0)
        for key, _, _ in (*hits, *(prefixes[at] for at in marked)):
            self._written[key] = self.now + _SECONDS
        self.tokens += total
        self.cost += total - 0.9 * read + 0.25 * written
        counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": total - read - written, **counts, "output_tokens": 7}
