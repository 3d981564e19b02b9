"""The bill and the evidence share. `replay`, `eval`, `tune` and the benchmarks all measure with this file."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os.path import commonprefix

from gateway.call import Call
from gateway.engine.offline import Offline
from middleware.codec import Json, dumps, join_array, join_object
from middleware.memory.stated_facts import stated_facts
from middleware.prices import Prices
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.result import Rewrite
from middleware.text.quoting import line
from middleware.text.tokens import Tokenizer
from middleware.wire import CHAT, Wire
from middleware.wire.message import Content, Message

#: Cached input at a tenth from 1,024 tokens, and output at four times the input price.
REFERENCE_PRICES = Prices()
DEFAULT_MODEL = "gpt-4o"


@dataclass
class Dialogue:
    """A recorded conversation, to be sent again request by request."""

    id: str
    messages: list[Json]
    #: The request's other fields, such as `tools`.
    fields: Json = field(default_factory=dict)
    wire: Wire = CHAT

    def __post_init__(self) -> None:
        self._raw = [dumps(message) for message in self.messages]

    @cached_property
    def contents(self) -> list[Content]:
        return [self.wire.read(message) for message in self.messages]

    def body(self, end: int | None = None, appended: Sequence[Json] = ()) -> bytes:
        fields = {name: dumps(value) for name, value in {"model": DEFAULT_MODEL, **self.fields}.items()}
        return join_object({**fields, self.wire.field: join_array([*self._raw[:end], *map(dumps, appended)])})

    def request_ends(self) -> Iterator[int]:
        """A client asks whenever the assistant is next to speak."""
        roles = [content.role for content in self.contents]
        for end in range(1, len(roles) + 1):
            following = roles[end] if end < len(roles) else "assistant"
            if following == "assistant" and roles[end - 1] != "assistant" and "user" in roles[:end]:
                yield end


@dataclass
class Meter:
    """A provider's prefix cache: text shared with the start of the previous request is read cheaply."""

    prices: Prices = REFERENCE_PRICES
    tokens: int = 0
    cached: int = 0
    cost: float = 0
    _previous: Sequence[Message] = ()

    def charge(self, messages: Sequence[Message], overhead: int, tokenizer: Tokenizer) -> None:
        tokens = overhead + sum(message.tokens for message in messages)
        cached = self.readable(messages, overhead, tokenizer)
        self.tokens, self.cached = self.tokens + tokens, self.cached + cached
        self.cost += self.prices.at(tokens).cost(tokens, cached, written=tokens - cached)
        self._previous = messages

    def readable(self, messages: Sequence[Message], overhead: int, tokenizer: Tokenizer) -> int:
        """How many tokens of a request would come from the cache."""
        shared = overhead if self._previous else 0
        for message, earlier in zip(messages, self._previous, strict=False):
            if message.digest != earlier.digest:
                if message.role == earlier.role:
                    shared += tokenizer.count(commonprefix([message.text, earlier.text]))  # noqa: RUF071  (text, not paths)
                break
            shared += message.tokens
        return self.prices.cacheable(shared)

    def new_conversation(self) -> None:
        self._previous = ()


@dataclass
class Bill:
    """In uncached input tokens, with the gateway and without it."""

    prices: Prices = REFERENCE_PRICES
    requests: int = 0
    #: The gateway's own model calls.
    own_cost: float = 0

    def __post_init__(self) -> None:
        self.forwarded, self.untouched = Meter(self.prices), Meter(self.prices)

    @property
    def cost(self) -> float:
        return self.forwarded.cost + self.own_cost

    @property
    def ratio(self) -> float:
        return self.cost / self.untouched.cost if self.untouched.cost else 1.0

    @property
    def cache_reuse(self) -> float:
        return self.forwarded.cached / max(self.forwarded.tokens, 1)

    async def replay(
        self, offline: Offline, dialogue: Dialogue, mode: str | None, budget: int | None
    ) -> AsyncIterator[Rewrite]:
        """Sends the dialogue turn by turn, adds it to this bill, and yields each rewrite."""
        self.forget_cache()
        for end in dialogue.request_ends():
            call = offline.call(mode, budget, tenant=dialogue.id)
            yield await self.send(offline, call, dialogue.body(end), dialogue.wire)

    async def send(self, offline: Offline, call: Call, body: bytes, wire: Wire = CHAT) -> Rewrite:
        """Rewrites one request and adds it to this bill."""
        models = offline.simulated
        read, written, models.repeated = models.input_tokens, models.output_tokens, []
        rewrite, _ = await offline.rewrite(call, body, wire)
        request = rewrite.prompt.request
        tokenizer = request.conversation.tokenizer

        def readable() -> list[int]:
            return [self.forwarded.readable(start.messages, start.overhead, tokenizer) for start in models.repeated]

        before = readable()
        self.forwarded.charge(rewrite.prompt.messages(), request.overhead, tokenizer)
        self.untouched.charge(request.conversation.messages, request.overhead, tokenizer)
        cached = sum(map(max, before, readable()))
        self.own_cost += self.prices.cost(models.input_tokens - read, cached, models.output_tokens - written)
        self.requests += 1
        return rewrite

    def forget_cache(self) -> None:
        self.forwarded.new_conversation()
        self.untouched.new_conversation()

    async def add(self, offline: Offline, dialogue: Dialogue, mode: str | None, budget: int | None) -> Rewrite | None:
        """Like `replay`, returning only the last rewrite."""
        last = None
        async for last in self.replay(offline, dialogue, mode, budget):  # noqa: B007
            pass
        return last


def prompt_text(prompt: Prompt) -> str:
    return "\n".join(message.content.transcript() for message in prompt.messages())


def share_present(texts: Sequence[str], prompt: Prompt) -> float:
    """Evidence: the share of `texts` that stand verbatim in the forwarded prompt."""
    forwarded = prompt_text(prompt)
    return sum(text in forwarded or line(text)[:-1] in forwarded for text in texts) / len(texts) if texts else 1.0


def facts_kept(prompt: Prompt) -> tuple[int, int]:
    """How many of the history's exact facts stand in the forwarded prompt, and how many there are."""
    conversation = prompt.request.conversation
    stated = stated_facts(conversation, conversation.lead, len(conversation))
    values = {" ".join(item.fact.value.split()) for item in stated}
    forwarded = " ".join(prompt_text(prompt).split())
    return sum(value in forwarded or line(value)[:-1] in forwarded for value in values), len(values)
