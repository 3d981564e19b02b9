"""The log's one writer. Requests only append to its queue; rows are dropped, and counted, when that is full."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Executable, Text, cast

from gateway.background import describe, logger, pause
from gateway.call import Call
from gateway.store import schema
from gateway.store.database import ROW_ERRORS, STORE_ERRORS, Database
from gateway.store.erasures import erased_among
from gateway.store.exchange import Exchange
from gateway.store.ledger import Ledger, Unsettled
from gateway.store.lineage import Turn, link
from gateway.store.rows import log_row, model_call_row
from gateway.store.totals import Totals
from gateway.store.transcripts import Chain, Transcripts, outline_of
from gateway.store.wordless import wordless, wordless_reason
from gateway.upstream.model_calls import OwnCall
from middleware.cache import DEFAULT_SIZES, MIB, CacheSizes
from middleware.codec import printable
from middleware.wire.answer import Answer
from middleware.wire.failures import failure_of

FLUSH_SECONDS = 0.5
QUEUE_BYTES = 256 * MIB
#: Counters in the table `meta`. The second is followed by the name of an API, and the third by "hit" or "miss".
DROPPED, UNREWRITTEN, LOOKUPS = "dropped_log_rows", "unrewritten_calls:", "conversation_lookups:"
# A batch takes a fixed number of turns of the event loop, so a small one falls behind when those are long.
_BATCH_ROWS = 4000
_ROW_BYTES = 4000
_FRESH_ROWS, _FRESH_BYTES = 24, 4 * MIB


@dataclass(slots=True)
class _Entry:
    call: Call
    size: int
    row: dict[str, Any] | None = None
    unsettled: Unsettled | None = None
    turn: Turn | None = None
    chains: tuple[Chain, ...] = ()
    detail: tuple[Any, ...] | None = None
    model_call: tuple[Any, ...] | None = None


class LogWriter:
    def __init__(self, database: Database, queue_bytes: int = QUEUE_BYTES, sizes: CacheSizes = DEFAULT_SIZES) -> None:
        self._database = database
        self._queue_bytes = queue_bytes
        self._transcripts = Transcripts(database, sizes.log // 2)
        self._ledger = Ledger(sizes.log // 2)
        self._totals = Totals(database)
        self._add_counts = _adding_counts(database)
        self._queue: deque[_Entry] = deque()
        self._fresh: list[Exchange] = []
        self._bytes = self._fresh_bytes = 0
        self._flushing = asyncio.Lock()
        self._unsaved_counts: Counter[str] = Counter()
        #: The reader counts here, and each flush moves the counts to the database.
        self.lookups: Counter[str] = Counter()
        self.dropped = 0
        #: Why the last write failed, until one succeeds.
        self.problem: str | None = None

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._fresh)

    def record(self, exchange: Exchange) -> None:
        """Rows are made a few dozen at a time, which takes a third of the CPU of making each alone."""
        self._fresh.append(exchange)
        self._fresh_bytes += len(exchange.rewrite.prompt.request.envelope.body) if exchange.rewrite else 0
        self._fresh_bytes += 16 * exchange.reader.size if exchange.reader else 0  # parsing it is the slow part
        if len(self._fresh) >= _FRESH_ROWS or self._fresh_bytes > _FRESH_BYTES:
            self._queue_fresh()

    def record_model_call(self, own: OwnCall) -> None:
        if own.answer.error and not own.call.config.settings.log.content:
            own.answer.error = wordless(own.answer.error)
        self._add(_Entry(own.call, _ROW_BYTES // 4, model_call=model_call_row(self._database, own)))

    def count_unrewritten(self, api: str) -> None:
        self._unsaved_counts[UNREWRITTEN + api] += 1

    async def run(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            await pause(stopping, FLUSH_SECONDS)
            await self.flush()
        if self._queue:
            logger.error("%d log rows were lost at shutdown: %s", len(self._queue), self.problem)

    async def flush(self) -> None:
        """Writes what is queued now. What the database cannot take stays for the next try."""
        async with self._flushing:
            self._queue_fresh()
            for outcome in list(self.lookups):
                self._unsaved_counts[LOOKUPS + outcome] += self.lookups.pop(outcome)
            left, size = len(self._queue), _BATCH_ROWS
            while left > 0 or self._unsaved_counts:
                batch = list(islice(self._queue, min(size, left)))
                try:
                    await self._write(batch)
                except Exception as error:
                    if isinstance(error, STORE_ERRORS) and not isinstance(error, ROW_ERRORS):
                        return self._report(describe(error))
                    if len(batch) != 1:
                        size = 1  # one bad row must not take the others with it
                        if batch:
                            continue
                        return self._report(describe(error))
                    logger.error("A log row was refused: %s", describe(error))
                    self._drop()
                for _ in batch:
                    self._bytes -= self._queue.popleft().size
                left -= len(batch)
                self._report(None)
            return None

    def _queue_fresh(self) -> None:
        fresh, self._fresh, self._fresh_bytes = self._fresh, [], 0
        for exchange in fresh:
            try:
                self._add(self._entry(exchange))
            except Exception:
                logger.exception("Request %s could not be logged", exchange.call.request_id)
                self._drop()

    def _entry(self, exchange: Exchange) -> _Entry:
        call, rewrite = exchange.call, exchange.rewrite
        read = exchange.reader.finish() if exchange.reader else Answer()
        read.error = failure_of(read, exchange.status) if exchange.reader else None
        if not call.config.settings.log.content:
            call.warnings = list(map(wordless, call.warnings))
            exchange.rewrite = rewrite and replace(rewrite, reason=wordless_reason(rewrite.reason))
        entry = _Entry(call, _ROW_BYTES, *log_row(self._database, exchange, read))
        if rewrite and entry.row and entry.unsettled and not rewrite.is_side_request:
            entry.turn = Turn.of(entry.row, entry.unsettled, rewrite.prompt.request.conversation, read.text)
        if rewrite is not None and call.config.settings.log.content:
            history, frame = entry.chains = self._transcripts.chains(call, rewrite.prompt)
            plan = call.redact(msgspec.json.encode(outline_of(rewrite.prompt, rewrite.decisions)).decode())
            answer = printable(call.redact(read.text)) or None
            entry.detail = (call.request_id, history.head, frame.head, plan, answer)
            entry.size += history.size + frame.size + len(plan) + len(answer or "")
        return entry

    def _add(self, entry: _Entry) -> None:
        if self._bytes + entry.size > self._queue_bytes:
            return self._drop()
        self._bytes += entry.size
        return self._queue.append(entry)

    def _drop(self) -> None:
        self.dropped += 1
        self._unsaved_counts[DROPPED] += 1

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            logger.warning("The log %s", f"cannot be written, so rows wait: {problem}" if problem else "is back")
        self.problem = problem

    async def _write(self, batch: list[_Entry]) -> None:
        database, counts = self._database, self._unsaved_counts.copy()
        async with database.write() as connection:
            if erased := await erased_among(database, connection, [entry.call for entry in batch]):
                batch = [entry for entry in batch if entry.call.request_id not in erased]
            await link(database, connection, [entry.turn for entry in batch if entry.turn])
            await self._ledger.settle(connection, [(e.row, e.unsettled) for e in batch if e.row and e.unsettled])
            content = await self._transcripts.inserts(connection, [chain for e in batch for chain in e.chains])
            details = database.inserts(schema.details, [e.detail for e in batch if e.detail])
            rows = self._totals.inserts([e.row for e in batch if e.row], [e.model_call for e in batch if e.model_call])
            await database.run(connection, content + details + rows)
            if counts:
                await connection.execute(
                    self._add_counts, [{"name": n, "value": str(counts[n])} for n in sorted(counts)]
                )
        self._unsaved_counts -= counts


def _adding_counts(database: Database) -> Executable:
    statement = database.insert(schema.meta)
    total = cast(schema.meta.c.value, BigInteger) + cast(statement.excluded.value, BigInteger)
    adding: Executable = statement.on_conflict_do_update(index_elements=["name"], set_={"value": cast(total, Text)})
    return adding
