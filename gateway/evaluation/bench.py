"""Runs cases through a mode with the gateway's real rewrite, and scores what comes out."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import msgspec

from gateway.background import all_of
from gateway.call import Call
from gateway.config import Config, build_config
from gateway.config.aliases import resolve_alias
from gateway.engine.offline import Offline
from gateway.engine.services import open_database_if_any
from gateway.errors import UsageError
from gateway.evaluation import scoring
from gateway.evaluation.judge import judge
from gateway.evaluation.library import ingest, temporary_database
from gateway.evaluation.live import Live
from gateway.evaluation.measures import REFERENCE_PRICES, Bill, Dialogue, share_present
from gateway.evaluation.slots import LabelExtractor, check_slots
from gateway.evaluation.suite import Case, Probe, Suite
from gateway.evaluation.tally import Scored, Tally
from gateway.knowledge.service import DEFAULT
from gateway.upstream.catalog import Catalog
from gateway.upstream.own_client import CallFailed
from middleware.codec import Json, dumps
from middleware.layers.decisions import TaskShown
from middleware.retrieval.filters import Filter
from middleware.rewrite.result import Rewrite
from middleware.routing.topics import opens_new_topic
from middleware.schema import Invalid

#: Stands for the model of a case that names none: the reference prices, and a window that cuts nothing short.
REFERENCE_MODEL = "reference"
_REFERENCE_FACTS = {
    "window": 1_000_000,
    "margin": 1,
    "cache_markers": "none",
    "cache_min_tokens": REFERENCE_PRICES.min_cached,
}
_QUESTION_SHOWN = 300
Advance = Callable[[], None]


class Bench:
    def __init__(
        self, offline: Offline, model: str | None, collections: tuple[str, ...] | None, live: Live | None
    ) -> None:
        self.offline = offline
        self.live = live
        self.collections = collections
        #: Questions in flight at once, with a real model.
        self.concurrency = 1
        #: The model that scores answers by a rubric, if not the one that gives them.
        self.judge: str | None = None
        self._model = live.model if live else model
        self._extractor = LabelExtractor(offline.config.settings.tasks.declared)
        self._tenants = count()
        offline.simulated.reply = self._extractor.reply

    def model_for(self, named: str | None) -> str:
        return self._model or named or REFERENCE_MODEL

    def caller(
        self, tally: Tally, collections: tuple[str, ...] | None = None, conditions: Filter = ()
    ) -> Callable[[], Call]:
        """Each conversation of each mode is a tenant of its own, so none gets another's summaries for free."""
        tenant = f"offline-{next(self._tenants)}"

        def new_call() -> Call:
            call = self.offline.call(tally.mode, tally.budget, tenant)
            call.collections = (self.collections if collections is None else collections) or None
            call.filter = conditions
            if self.live:
                self.live.authorise(call)
            return call

        return new_call

    async def new_bill(self, call: Call, model: str) -> Bill:
        call = _aimed(call, model)
        return Bill((await self.offline.catalog.profile(call, call.upstream, call.model)).prices)

    async def run(self, cases: Iterable[Case], tally: Tally, advance: Advance = lambda: None) -> Tally:
        """`advance` is called once for each conversation and each question."""
        for case in cases:
            fields = {**case.dialogue.fields, "model": self.model_for(case.dialogue.fields.get("model"))}
            await self._run(replace(case, dialogue=replace(case.dialogue, fields=fields)), tally, advance)
        return tally

    async def _run(self, case: Case, tally: Tally, advance: Advance) -> None:
        """The bill covers the conversation up to and including its first question."""
        dialogue, new_call = case.dialogue, self.caller(tally, case.collections, case.filter)
        bill = await self.new_bill(new_call(), dialogue.fields["model"])
        reused = scoring.reused_values(dialogue) if case.is_agent_run and case.labelled else {}
        found, tokens = 0.0, 0
        self._extractor.new_conversation()
        for end in dialogue.request_ends():
            self._extractor.expect(case.states.get(end - 1))
            last = await self._send(bill, tally, new_call, dialogue, dialogue.body(end))
            tokens += last.prompt.tokens
            if values := reused.get(end):
                found += share_present(values, last.prompt) * len(values)
            if end - 1 in case.states:
                self._score_state(case, end - 1, last, tally)
            if case.switches is not None:
                _count_switch(tally, last, end - 1 in case.switches)
        if needed := sum(map(len, reused.values())):
            asked, expected = f"{bill.requests} requests", f"{needed} values that the replies reuse"
            tally.items.append(
                Scored(dialogue.id, "", asked, expected, found / needed, tokens // len(reused), last.mode)
            )
        advance()

        for start in range(0, len(case.questions), self.concurrency):
            answers = []
            for question in case.questions[start : start + self.concurrency]:
                body = dialogue.body(appended=[{"role": "user", "content": question.text}] if question.appended else [])
                is_billed = case.labelled and question.appended and question is case.questions[0]
                noted = tally if case.labelled else Tally(tally.mode)
                rewrite = await self._send(bill if is_billed else Bill(), noted, new_call, dialogue, body)
                last = rewrite if is_billed else last
                item = _score_prompt(dialogue, question, rewrite, tally)
                answers.append((question, rewrite, item))
            await self._answer(new_call, answers, advance)
        tally.close_conversation(bill, last.prompt)

    async def _send(
        self, bill: Bill, tally: Tally, new_call: Callable[[], Call], dialogue: Dialogue, body: bytes
    ) -> Rewrite:
        call = new_call()
        if self.live:
            # A real model is slower than a request waits. What is scored is what it wrote, not how fast.
            await self.offline.rewrite(new_call(), body, dialogue.wire)
        rewrite = await bill.send(self.offline, call, body, dialogue.wire)
        if self.live:
            bill.own_cost += self.live.take_own_cost()
            # The next turn comes at once here, and would fall inside the pause that follows a failed call.
            self.offline.jobs.retry_now()
        tally.note_request(rewrite.prompt, call.warnings)
        return rewrite

    def _score_state(self, case: Case, index: int, rewrite: Rewrite, tally: Tally) -> None:
        check, prompt = check_slots(case, index, rewrite.prompt), rewrite.prompt
        kept = check.present / check.labelled if check.labelled else None
        asked, expected = prompt.request.conversation.question[:_QUESTION_SHOWN], dumps(case.states[index]).decode()
        item = Scored(case.dialogue.id, "", asked, expected, kept, prompt.tokens, rewrite.mode)
        if self.offline.config.modes[tally.mode].layer("task") or rewrite.decided.find(TaskShown):
            tally.slots.append(check)
            if self.live and (slots := max(check.labelled, check.shown)):
                item.score = check.right / slots
        tally.items.append(item)

    async def _answer(
        self, new_call: Callable[[], Call], batch: list[tuple[Probe, Rewrite, Scored]], advance: Advance
    ) -> None:
        async def answer(question: Probe, rewrite: Rewrite, item: Scored) -> None:
            if self.live:
                reply = await self.live.answer(_aimed(new_call(), self.live.model), rewrite.prompt)
                item.answer, item.refusal = None if reply.error else reply.text, reply.error
                item.score = scoring.answer_score(question, reply.text)
                if scoring.needs_judge(question, reply.text):
                    call = _aimed(new_call(), self.judge or self.live.model)
                    try:
                        item.score, item.judged = await judge(self.live, call, question, reply.text), True
                    except CallFailed as error:
                        item.score, item.no_verdict = None, str(error)
            advance()

        # Answers already on their way are paid for, so they are awaited and kept even if one stops the run.
        await all_of(answer(*asked) for asked in batch)


def _aimed(call: Call, model: str) -> Call:
    call.model = resolve_alias(call.config, model)[0]
    call.upstream = call.config.upstream_for(call.model)
    return call


def _score_prompt(dialogue: Dialogue, question: Probe, rewrite: Rewrite, tally: Tally) -> Scored:
    expected = "; ".join(question.rubric or [" / ".join(point) for point in question.points] or question.answers[:1])
    kept, asked = scoring.information_kept(question, rewrite), question.text[:_QUESTION_SHOWN]
    item = Scored(dialogue.id, question.category, asked, expected, kept, rewrite.prompt.tokens, rewrite.mode)
    if question.wrong_docs:
        item.wrong_passage = not scoring.retrieved(rewrite).isdisjoint(question.wrong_docs)
    if question.switch is not None:
        _count_switch(tally, rewrite, question.switch)
    tally.items.append(item)
    return item


def _count_switch(tally: Tally, rewrite: Rewrite, labelled: bool) -> None:
    """The gateway sees a switch only in a user's message, and the first has nothing to switch from."""
    conversation = rewrite.prompt.request.conversation
    if len(conversation.turns) > 1 and conversation.current_turn == len(conversation) - 1:
        tally.switches[labelled, opens_new_topic(conversation, conversation.current_turn)] += 1


def changed(config: Config, **sections: Json) -> Config:
    """`config` with more entries in some of its sections."""
    values: dict[str, Any] = msgspec.to_builtins(config.settings)
    for name, entries in sections.items():
        values[name] = {**values[name], **entries}
    return build_config(values, config.path, config.overrides)


@asynccontextmanager
async def open_bench(
    config: Config,
    suite: Suite | None = None,
    model: str | None = None,
    collections: tuple[str, ...] | None = None,
    live: Live | None = None,
) -> AsyncIterator[Bench]:
    """The suite's own documents are searched, unless `collections` names the operator's."""
    documents = suite.documents if suite and not collections else []
    knowledge: Json = {"retriever": None} if documents else {}
    config = changed(config, models={REFERENCE_MODEL: _REFERENCE_FACTS}, knowledge=knowledge)
    if suite and suite.slot_schema:
        try:
            config = changed(config, tasks={"declared": {"task": {"slots": suite.slot_schema}}})
        except Invalid as error:
            raise UsageError(f"The schema beside {suite.name} is not valid: {error.problem}") from None
    async with temporary_database() if documents else open_database_if_any(config) as database:
        offline = Offline(config, live.catalog if live else Catalog(), live, database, live.transport if live else None)
        bench = Bench(offline, model, (DEFAULT,) if documents else collections, live)
        if database and documents:
            embedding = config.settings.knowledge.embedding
            embed = embedding is not None and (embedding.local or live is not None)
            await ingest(bench.caller(Tally("off"))(), database, offline.knowledge, documents, embed)
        yield bench
