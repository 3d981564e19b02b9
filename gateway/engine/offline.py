"""Rewrites with no server, for `preview`, `replay`, `eval`, `tune` and the benchmarks. Same code as `serve`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from gateway.background import Tasks
from gateway.call import Call
from gateway.config import Config
from gateway.engine.gather import Sources
from gateway.engine.intake import open_envelope, read_request
from gateway.engine.rewriter import Rewriter
from gateway.knowledge.service import Knowledge
from gateway.memory.jobs import Jobs
from gateway.memory.users import Users
from gateway.store.database import Database
from gateway.store.memos import LocalMemos
from gateway.upstream.catalog import Catalog, Profile
from gateway.upstream.model_calls import Models, Question, Repeated
from gateway.upstream.transport import Transport
from middleware.errors import ClientError
from middleware.history.request import Reader
from middleware.rewrite.result import Rewrite
from middleware.wire import CHAT, Wire

T = TypeVar("T")
_PLACEHOLDER_TOKENS = 400


def placeholder_reply(question: Question) -> str:
    """As long as a real summary, and of no use: it prices the layer without flattering it."""
    if question.purpose != "summary":
        return '{"status": "none"}'
    return " ".join(["filler"] * min(_PLACEHOLDER_TOKENS, question.reply_tokens // 2 - 60))


@dataclass
class SimulatedModels(Models):
    """Stands in for the gateway's own calls, and counts their tokens."""

    catalog: Catalog
    reply: Callable[[Question], str] = placeholder_reply
    input_tokens: int = 0
    output_tokens: int = 0
    #: What the calls have repeated of forwarded requests, until a bill takes it.
    repeated: list[Repeated] = field(default_factory=list)

    async def profile(self, call: Call, model: str | None) -> Profile:
        return await self.catalog.profile(call, call.upstream, model or call.model)

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        count, text = (await self.profile(call, None)).tokenizer.count, self.reply(question)
        self.input_tokens += question.tokens(count) + 5
        self.repeated += [question.repeats] if question.repeats else []
        self.output_tokens += count(text)
        return parse(text)


@dataclass
class Offline:
    config: Config
    catalog: Catalog = field(default_factory=Catalog)
    #: By default, simulated ones.
    models: Models | None = None
    #: Holds the knowledge base, and is only read.
    database: Database | None = None
    #: For embeddings, the reranker and the retriever. Without it, none is called over HTTP.
    transport: Transport | None = None
    #: For calls that name a user.
    users: Users | None = None

    def __post_init__(self) -> None:
        self.simulated = SimulatedModels(self.catalog)
        self.reader = Reader()
        self.jobs = Jobs(LocalMemos(), Tasks())
        self.knowledge = Knowledge(self.database, Tasks(), self.transport, offline=True)
        models = self.models or self.simulated
        self.rewriter = Rewriter(Sources(self.jobs, models, self.knowledge, deadline=None, users=self.users))

    def call(self, mode: str | None = None, budget: int | None = None, tenant: str = "offline") -> Call:
        call = Call(self.config, self.config.upstreams[-1], tenant, budget=budget, is_admin=True)
        call.mode, call.mode_source = mode and self.config.modes[mode].name, "the command"
        return call

    async def rewrite(self, call: Call, body: bytes, wire: Wire = CHAT) -> tuple[Rewrite, Profile]:
        """Returns once any background job is done, as if the next turn came much later."""
        envelope = await open_envelope(self.reader, call, body, wire)
        if not envelope.has_history:
            raise ClientError(f"The request has no list in '{wire.field}'.", "invalid_messages")
        request, profile = await read_request(self.reader, self.catalog, call, envelope)
        rewrite = await self.rewriter.rewrite(call, request, profile)
        await self.jobs.idle()
        return rewrite, profile
