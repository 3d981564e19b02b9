"""The usual symptoms, each with its likely cause and what to try."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from gateway.engine.services import Services
from gateway.reports.amounts import money, percent
from gateway.reports.explain import Fate
from gateway.reports.queries import dropped_rows, latest_failure, unrewritten_calls
from gateway.reports.report import Report
from gateway.store.memos import SUMMARY
from gateway.upstream.catalog import GUESS
from middleware.codec import Json
from middleware.rewrite import savings

#: A summary that keeps less than this share of the exact facts gets a warning.
FACTS_WANTED = 0.9
_BARELY_SHRUNK = 0.95
_FAILING = 0.05
_COMMON, _ENOUGH_REQUESTS = 0.2, 5
_MISS_ADVICE = {
    savings.SYSTEM_CHANGED: "Move what changes, such as a clock or a user's name, into the latest user message.",
    savings.CLIENT_TRIMS: "Let the client send its whole history, and leave the cutting to the gateway.",
    savings.MODE_SWITCH: "Each switch rebuilds the prefix. Name one mode for the session, or lengthen the cooldown.",
    savings.PROVIDER_MISS: "The prefix was unchanged. Check that the model has a cache, and `cache_markers`.",
}
_FREQUENT_MISS_ADVICE = _MISS_ADVICE | {
    savings.MODEL_CHANGED: "Each model has a cache of its own. Keep a conversation on one.",
    savings.PLANNED_CUT: "Cuts come too often to pay. Raise the budget or the limit of recent turns.",
    savings.MEMORY_CHANGED: "Summaries land after their cut. A faster `summary.model` has them ready in time.",
    savings.EXPIRED: "Turns are further apart than the cache lives. If it lives longer, set the model's `cache_ttl`.",
}
_NOT_SHRUNK = "The summary and facts take about as much room as the turns they replace. Raise the limit of recent \
turns so that cuts come later, or lower the summary's limit."


class Hint(NamedTuple):
    level: Literal["bad", "warn", "info"]
    title: str
    #: Backticks mark code.
    advice: str = ""
    #: Logged text, shown as it is.
    cause: str = ""
    request_id: str | None = None


async def overview_hints(services: Services, report: Report) -> list[Hint]:
    found, total = list(_traffic_hints(report)), report.total()
    for purpose, failed in total.failed_calls.items():
        if failed > _FAILING * total.calls[purpose] and (last := await latest_failure(services.database, purpose)):
            title = f"{failed:,} of {total.calls[purpose]:,} {purpose} calls failed."
            found.append(Hint("warn", title, cause=f"The latest: {last['error']}", request_id=last["request_id"]))
    if services.config_problem:
        found.append(
            Hint("bad", "The settings file was refused, so the old settings stay.", cause=services.config_problem)
        )
    if services.writer.problem:
        found.append(Hint("bad", "The log cannot be written, so new rows are waiting.", cause=services.writer.problem))
    if dropped := await dropped_rows(services.database):
        found.append(Hint("warn", f"{dropped:,} log rows were dropped.", "They are missing from these figures."))
    for api, count in (await unrewritten_calls(services.database)).items():
        advice = "They are not in the log. Have the client use Chat Completions, Responses or Messages, over HTTP."
        found.append(Hint("info", f"{count:,} model calls have passed with no rewrite: {api}.", advice))
    return sorted(found, key=lambda hint: ("bad", "warn", "info").index(hint.level))


def _traffic_hints(report: Report) -> Iterator[Hint]:
    total = report.total()
    for mode, figures in report.by_mode().items():
        bill = figures.bill
        if figures.served >= _ENOUGH_REQUESTS and (bill.saved_share or 0) < -0.005:
            title = f"The mode {mode} costs {money(-bill.saved, bill.unit)} more than the same requests untouched."
            advice = "Summaries, recall and passages are paid for at once, and a cut pays back only over later turns."
            yield Hint("warn", title, advice + " Compare modes with `context-gateway replay`.")
        if figures.calls[SUMMARY] and figures.served and (figures.removed_share or 0) < 1 - _BARELY_SHRUNK:
            yield Hint("warn", f"Summaries do not shrink the prompts of {mode}.", _NOT_SHRUNK)
    for cause, count in total.misses.most_common():
        if count >= max(_ENOUGH_REQUESTS, _COMMON * total.served) and cause in _FREQUENT_MISS_ADVICE:
            title = f"{percent(count / total.served)} of requests missed the cache: {cause}."
            yield Hint("warn", title, _FREQUENT_MISS_ADVICE[cause])
    if unpriced := total.bills["tokens"].requests:
        title = f"{unpriced:,} requests went to models with no known price."
        yield Hint("info", title, "They are billed in uncached input tokens (tok). Set `prices` under `models`.")


def request_hints(row: Json, decisions: Json, fates: Sequence[Fate]) -> Iterator[Hint]:
    if row["error"] or row["status"] >= 400:
        how = "with" if row["status"] >= 400 else "inside an answer with"
        yield Hint("bad", f"The request failed {how} status {row['status']}.", cause=row["error"] or "")
    if row["shadow"]:
        yield Hint("info", "A shadow request: it was forwarded untouched.", "This page shows what the mode would do.")
    if row["warning"]:
        yield Hint("warn", "The gateway warned the client.", cause=row["warning"])
    layers, summary = decisions.get("layers", {}), decisions.get("summary", {})
    if "summary" in layers and row["tokens_after"] >= _BARELY_SHRUNK * row["tokens_before"]:
        yield Hint("warn", "The summary did not shrink this prompt.", _NOT_SHRUNK)
    if summary.get("facts_kept", 1) < FACTS_WANTED:
        title = f"The summary kept {percent(summary['facts_kept'])} of the exact facts by itself."
        advice = "The facts layer quotes the most important." if "facts" in layers else "Add a facts layer to the mode."
        yield Hint("info" if "facts" in layers else "warn", title, advice)
    if (lost := sum(fate.fate == "dropped" for fate in fates)) and not layers.keys() & {"summary", "digest", "record"}:
        advice = "If the answer needed them, preview this request under `layered`."
        yield Hint("info", f"{lost:,} earlier messages were dropped, and no summary stands in.", advice)
    if thinned := sum(fate.fate == "thinned" and fate.role == "user" for fate in fates):
        title = f"{thinned:,} of the user's messages were thinned from the record."
        yield Hint("info", title, "Recall can still bring them back. A larger budget keeps more of them.")
    if row["mode"] == "rag" and decisions and "passages" not in layers:
        advice = "Check the collection with `context-gateway kb search`."
        yield Hint("warn", "No knowledge-base passage reached the prompt.", advice)
    if row["miss_cause"] in _MISS_ADVICE and row["miss_cause"] != savings.MODE_SWITCH:
        yield Hint("warn", f"The cache was missed: {row['miss_cause']}.", _MISS_ADVICE[row["miss_cause"]])
    if decisions.get("window", {}).get("source") == GUESS and row["messages_after"] < row["messages_before"]:
        yield Hint("info", "The model's window is a guess.", "Set its `window` under `models`.")
