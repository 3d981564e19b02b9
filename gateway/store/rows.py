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
from middleware.prices import Prices
from middleware.rewrite.savings import Usage, footprint
from middleware.wire.answer import Answer

_EMPTY_ROW: dict[str, Any] = dict.fromkeys(logs.columns.keys())
_QUESTION_CHARACTERS = 200
_HOUR_WRITE = 2


def log_row(database: Database, exchange: Exchange, answer: Answer) -> tuple[dict[str, Any], Unsettled | None]:
    call, rewrite, reader, profile = exchange.call, exchange.rewrite, exchange.reader, exchange.profile
    settings = call.config.settings
    row = _EMPTY_ROW.copy()
    row.update(
        request_id=call.request_id,
        created_at=database.timestamp(call.created_at),
        tenant=call.tenant,
        session_id=call.session_id,
        user_id=call.user_id,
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
    stored = prompt.request.envelope.history_is_upstream
    usage = Usage(answer.prompt_tokens, answer.cached_tokens, answer.written_tokens, completion, stored)
    prices = _as_billed(profile.prices, answer)
    apart = sum(_cost(prices, compaction) for compaction in answer.compactions)
    end = previous_end(conversation)
    head = prompt.request.head_tokens
    previous_key = None if end is None else conversation.chain[end]
    return row, Unsettled(seen, previous_key, head, prices, usage, rewrite.client_rewrote, apart)


def model_call_row(database: Database, own: OwnCall) -> tuple[Any, ...]:
    call, answer = own.call, own.answer
    return (
        *(new_request_id(), database.timestamp(time.time() - own.seconds), call.request_id),
        *(call.tenant, call.session_id, own.purpose, printable(own.model[:200]), own.status),
        answer.error and printable(call.redact(answer.error)),
        *(answer.prompt_tokens, answer.cached_tokens, answer.completion_tokens),
        *(round(own.seconds * 1000, 2), own.cost, own.dollars_per_token, own.estimated),
    )


def _as_billed(prices: Prices, answer: Answer) -> Prices:
    """A client's markers may ask for an hour, which only the usage shows for sure."""
    if not answer.written_for_an_hour:
        return prices
    share = answer.written_for_an_hour / max(answer.written_tokens or 0, answer.written_for_an_hour)
    tier = prices.at(answer.prompt_tokens or 0)
    factor = 1 + share * (_HOUR_WRITE * tier.input / tier.write - 1)
    tiers = tuple(step._replace(write=step.write * factor) for step in prices.tiers)
    return prices._replace(write=prices.write * factor, tiers=tiers, ttl_seconds=3600)


def _cost(prices: Prices, answer: Answer) -> float:
    counts = (answer.prompt_tokens, answer.cached_tokens, answer.completion_tokens, answer.written_tokens)
    return prices.at(answer.prompt_tokens or 0).cost(*(count or 0 for count in counts))


def _milliseconds(call: Call, moment: float | None) -> float | None:
    return None if moment is None else int((moment - call.started) * 100_000) / 100
