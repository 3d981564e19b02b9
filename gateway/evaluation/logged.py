"""Logged traffic, replayed request by request as it came, or exported as cases."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from sqlalchemy import select

from gateway.evaluation.bench import Bench
from gateway.evaluation.tally import Tally
from gateway.reports.explain import original_body
from gateway.reports.queries import LogFilter, as_dicts
from gateway.store.database import Database
from gateway.store.outcome import failed
from gateway.store.schema import details, logs
from gateway.store.transcripts import read_transcript
from middleware.codec import Json, dumps, loads
from middleware.layers.decisions import Searched
from middleware.rewrite.prompt import Prompt
from middleware.wire import WIRES


async def logged_conversations(database: Database, which: LogFilter, limit: int) -> list[list[Json]]:
    """The latest answered requests that have stored prompts, grouped as a provider's cache would see them."""
    columns = (logs.c.request_id, logs.c.created_at, logs.c.tenant, logs.c.conversation_id, logs.c.model)
    query = select(*columns).join(details, details.c.request_id == logs.c.request_id)
    query = query.where(~failed(), *which.conditions()).order_by(logs.c.request_id.desc()).limit(limit)
    conversations = defaultdict(list)
    for row in reversed(await as_dicts(database, query)):
        conversations[row["tenant"], row["conversation_id"], row["model"]].append(row)
    return list(conversations.values())


async def replay_logged(
    bench: Bench, database: Database, rows: list[Json], tallies: Sequence[Tally], advance: Callable[[], None]
) -> None:
    """Edits, retries, changing system prompts and pauses that outlast the cache all count as they happened."""
    model = bench.model_for(rows[0]["model"])
    callers = [bench.caller(tally) for tally in tallies]
    bills = [await bench.new_bill(new_call(), model) for new_call in callers]
    prompts: list[Prompt] = []
    previous = rows[0]["created_at"]
    for row in rows:
        advance()
        if (stored := await read_transcript(database, row["request_id"])) is None:
            continue  # deleted meanwhile
        transcript, prompts = stored[0], []
        transcript.fields["model"] = dumps(model)
        body, wire = original_body(transcript), WIRES[transcript.outline.wire]
        for tally, new_call, bill in zip(tallies, callers, bills, strict=True):
            if (row["created_at"] - previous).total_seconds() > bill.prices.ttl_seconds:
                bill.forget_cache()
            call = new_call()
            prompts.append((await bill.send(bench.offline, call, body, wire)).prompt)
            tally.note_request(prompts[-1], call.warnings)
        previous = row["created_at"]
    for tally, bill, prompt in zip(tallies, bills, prompts, strict=False):
        tally.close_conversation(bill, prompt)


async def as_case(database: Database, row: Json) -> Json | None:
    """A rated request, with empty labels to fill in. None if the log kept only its metadata."""
    if (stored := await read_transcript(database, row["request_id"])) is None:
        return None
    transcript, answer = stored
    wire, request = WIRES[transcript.outline.wire], loads(original_body(transcript))
    names = ("model", *wire.prompt_fields, wire.system_field or "", wire.field)
    fields = {name: request[name] for name in names if name in request}
    if search := Searched.read(transcript.outline.decisions):
        fields |= {"collections": search.collections} | ({"filter": search.filter} if search.filter else {})
    logged = {"answer": answer, "comment": row["comment"]}
    return {"id": row["request_id"], "category": "feedback", "points": [], "evidence": [], "logged": logged, **fields}
