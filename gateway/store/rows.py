"""Turns what happened into table rows."""

import time
from typing import Any

from gateway.call import Call, new_request_id
from gateway.store.database import Database
from gateway.store.exchange import Exchange
from gateway.store.ledger import Unsettled
from gateway.store.schema import logs
from gateway.upstream.model_calls import OwnCall
from middleware.codec import printable
from middleware.history.continuity import previous_end
from middleware.rewrite.savings import Usage, footprint
from middleware.wire.answer import Answer

_EMPTY_ROW: dict[str, Any] = dict.fromkeys(logs.columns.keys())
_QUESTION_CHARACTERS = 200


def log_row(database: Database, exchange: Exchange, answer: Answer) -> tuple[dict[str, Any], Unsettled | None]:
    call, rewrite, reader, profile = exchange.call, exchange.rewrite, exchange.reader, exchange.profile
    settings = call.config.settings
    row = _EMPTY_ROW.copy()
    row.update(
        request_id=call.request_id,
        created_at=database.timestamp(call.created_at),
        tenant=call.tenant,
        session_id=call.session_id,
        conversation_id=call.session_id or call.request_id,
        model=printable(call.model[:200]),
        upstream=call.upstream.name,
        api=exchange.api,
        mode=call.mode,
        status=exchange.status,
        streamed=reader is not None and reader.streamed,
        shadow=settings.shadow,
        prompt_tokens=answer.prompt_tokens,
        cached_tokens=answer.cached_tokens,
        cache_write_tokens=answer.written_tokens,
        completion_tokens=answer.completion_tokens,
        overhead_ms=_milliseconds(call, exchange.sent_at),
        ttft_ms=_milliseconds(call, reader.first_token_at)
        if reader and (reader.streamed or exchange.status < 400)
        else None,
        duration_ms=_milliseconds(call, exchange.ended_at),
        settings_version=call.config.version,
    )
    if error := exchange.error or (settings.log.content and answer.error):
        row["error"] = printable(call.redact(error))
    elif answer.error:
        row["error"] = "the upstream reported an error"  # its text may quote the prompt
    if call.warnings:
        row["warning"] = printable(call.redact("; ".join(call.warnings)))
    if rewrite is None or profile is None:
        return row, None

    prompt = rewrite.prompt
    conversation = prompt.request.conversation
    seen = footprint(prompt, rewrite.mode, call.created_at)
    row.update(
        mode=rewrite.mode,
        reason=rewrite.reason,
        messages_before=len(conversation),
        messages_after=prompt.count,
        tokens_before=seen.tokens_before,
        tokens_after=seen.tokens_after,
        budget=rewrite.budget,
        dollars_per_token=profile.prices.dollars,
        history_key=conversation.chain[-1],
        system_key=seen.system_key,
        shape=seen.shape,
        turn_key=seen.turn_key,
        stable_tokens=seen.stable_tokens,
    )
    if rewrite.is_side_request:
        row["conversation_id"] = call.request_id  # out of the session's timeline, but deleted with it
    if settings.log.content:
        row["question"] = printable(call.redact(conversation.question[:1000])[:_QUESTION_CHARACTERS])
    completion = answer.completion_tokens
    if completion is None:
        completion = conversation.tokenizer.count(answer.text[:20_000])
    usage = Usage(answer.prompt_tokens, answer.cached_tokens, answer.written_tokens, completion)
    end = previous_end(conversation)
    head = prompt.request.overhead + conversation.totals[conversation.lead]
    previous_key = None if end is None else conversation.chain[end]
    return row, Unsettled(
        seen, previous_key, head, profile.prices, usage, rewrite.client_rewrites > 0, rewrite.is_side_request
    )


def model_call_row(database: Database, own: OwnCall) -> tuple[Any, ...]:
    call, answer = own.call, own.answer
    return (
        *(new_request_id(), database.timestamp(time.time() - own.seconds), call.request_id),
        *(call.tenant, call.session_id, own.purpose, printable(own.model[:200]), own.status),
        answer.error and printable(call.redact(answer.error)),
        *(answer.prompt_tokens, answer.cached_tokens, answer.completion_tokens),
        *(round(own.seconds * 1000, 2), own.cost, own.dollars_per_token, own.estimated),
    )


def _milliseconds(call: Call, moment: float | None) -> float | None:
    return None if moment is None else int((moment - call.started) * 100_000) / 100
