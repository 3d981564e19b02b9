"""The tables. A change here needs an Alembic revision in migrations/versions, and a new `REVISION`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

REVISION = "0003"

metadata = MetaData()
_IN_SESSION = text("session_id IS NOT NULL")
_OF_A_USER = text("user_id IS NOT NULL")

#: One row per client chat request. Costs are in uncached input tokens.
logs = Table(
    "logs",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("created_at", DateTime, nullable=False, index=True),
    Column("tenant", Text, nullable=False),
    Column("session_id", Text),
    Column("conversation_id", Text, nullable=False),
    Column("model", Text),
    Column("upstream", Text),
    Column("api", Text),
    Column("mode", Text),
    Column("reason", Text),
    Column("status", Integer, nullable=False),
    Column("error", Text),
    Column("warning", Text),
    Column("question", Text),
    Column("streamed", Boolean, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("messages_before", Integer),
    Column("messages_after", Integer),
    Column("tokens_before", Integer),
    Column("tokens_after", Integer),
    Column("budget", Integer),
    Column("prompt_tokens", Integer),
    Column("cached_tokens", Integer),
    Column("cache_write_tokens", Integer),
    Column("completion_tokens", Integer),
    Column("overhead_ms", Double),
    Column("ttft_ms", Double),
    Column("duration_ms", Double),
    Column("settings_version", Text),
    Column("previous_request_id", Text),
    Column("previous_mode", Text),
    Column("predicted_cached_tokens", Integer),
    Column("miss_cause", Text),
    Column("cost", Double),
    Column("baseline_cost", Double),
    Column("dollars_per_token", Double),
    Column("estimated", Boolean),
    # What the next request of the conversation compares itself with.
    Column("history_key", LargeBinary, index=True),
    Column("system_key", LargeBinary),
    Column("shape", Text),
    Column("turn_key", LargeBinary),
    Column("stable_tokens", Integer),
    Column("user_id", Text),
    Index("ix_logs_user", "user_id", sqlite_where=_OF_A_USER, postgresql_where=_OF_A_USER),
    Index("ix_logs_conversation", "conversation_id", "request_id"),
    Index("ix_logs_session", "session_id", sqlite_where=_IN_SESSION),
)

#: With `links` and `messages`, enough to rebuild both prompts. See store/transcripts.py.
details = Table(
    "details",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("history", LargeBinary, index=True),
    Column("frame", LargeBinary, index=True),
    Column("plan", Text, nullable=False),
    Column("answer", Text),
)

#: A list of messages is stored as its last link, so a turn adds only its new links.
links = Table(
    "links",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("parent", LargeBinary, index=True),
    Column("message", LargeBinary, nullable=False, index=True),
    sqlite_with_rowid=False,
)

#: Each distinct message of a tenant, once.
messages = Table(
    "messages",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("tokens", Integer, nullable=False),
    Column("body", Text, nullable=False),
)

#: The gateway's own calls: summaries, task states, classification, embeddings.
model_calls = Table(
    "model_calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", DateTime, nullable=False, index=True),
    Column("request_id", Text, nullable=False, index=True),
    Column("tenant", Text, nullable=False),
    Column("session_id", Text),
    Column("purpose", Text, nullable=False),
    Column("model", Text),
    Column("status", Integer),
    Column("error", Text),
    Column("prompt_tokens", Integer),
    Column("cached_tokens", Integer),
    Column("completion_tokens", Integer),
    Column("duration_ms", Double),
    Column("cost", Double),
    Column("dollars_per_token", Double),
    Column("estimated", Boolean),
)

#: Summaries, task states, routes, jobs' parts and turn vectors, each under a hash of what it was made from.
#: `value` is null while one is being made.
memos = Table(
    "memos",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("variant", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("created_at", DateTime, nullable=False, index=True),
    Column("tenant", Text, nullable=False),
    Column("session_id", Text, index=True),
    Column("request_id", Text, nullable=False, index=True),
    Column("value", Text),
    Column("leased_until", Double),
)

#: What an app or the operator set on a session, and the task state that its latest request saw.
sessions = Table(
    "sessions",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("session_id", Text, primary_key=True),
    Column("updated_at", DateTime, nullable=False, index=True),
    Column("state", Text, nullable=False),
)

#: An app's end users, under a hash of the tenant and the id. `user_id` is null once the user is erased.
users = Table(
    "users",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("tenant", Text, nullable=False, index=True),
    Column("user_id", Text),
    Column("updated_at", DateTime, nullable=False, index=True),
    # Changes whenever an item goes, which tells each process to read them all again.
    Column("edition", Text, nullable=False),
    Column("last_number", Integer, nullable=False),
    Column("item_count", Integer, nullable=False),
)

#: Each time that a user said something. A deleted item keeps only its hashes, so that it is not remembered again.
user_items = Table(
    "user_items",
    metadata,
    Column("user_key", LargeBinary, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    # What the routes call it: the number under which it was first said.
    Column("id", Integer, nullable=False),
    # Hashes of its text, and of the history before it.
    Column("key", LargeBinary, nullable=False, index=True),
    Column("parent", LargeBinary, nullable=False),
    Column("said_at", Double, nullable=False, index=True),
    Column("by_app", Boolean, nullable=False),
    Column("session_id", Text, index=True),
    Column("request_id", Text, index=True),
    Column("tokens", Integer, nullable=False),
    Column("text", Text),
    Index("ix_user_items_parent", "user_key", "parent"),
)

#: The `Reach` of each turn, under a hash of its user and history, so that every process shows it the same memory.
user_turns = Table(
    "user_turns",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("user_key", LargeBinary, nullable=False, index=True),
    Column("seen_at", Double, nullable=False, index=True),
    *(Column(name, Integer, nullable=False) for name in ("began", "opening", "cut", "searched")),
    sqlite_with_rowid=False,
)

#: Stored history: a tree of messages for each session. See store/histories.py.
histories = Table(
    "histories",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    Column("parent", LargeBinary),
    Column("root", LargeBinary, nullable=False, index=True),
    Column("scope", LargeBinary, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("depth", Integer, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("session_id", Text, index=True),
    Column("user_key", LargeBinary, index=True),
    # The `key` of the user's item that holds the same text.
    Column("item_key", LargeBinary),
    Column("request_id", Text, nullable=False, index=True),
    Column("seen_at", Double, nullable=False),
    Column("body", Text, nullable=False),
    # Where a request ended: when it was last sent, and its answer, which is null while that is on its way.
    Column("asked_at", Double),
    Column("answer", Text),
    Index("ix_histories_digest", "scope", "digest", "seen_at"),
    Index("ix_histories_asked", "scope", "asked_at"),
)

#: An app's verdict on an answer: 1 or -1. It counts only where the request's row has the same tenant.
feedback = Table(
    "feedback",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("tenant", Text, primary_key=True),
    Column("created_at", DateTime, nullable=False, index=True),
    Column("rating", Integer, nullable=False),
    Column("comment", Text),
)

#: Upper bounds, in milliseconds, of the histograms that `request_totals` keeps.
HISTOGRAMS = {"ttft": (250, 500, 1000, 2500, 5000, 15000), "overhead": (2, 10, 50, 500)}


def _totals(name: str, label: str, *sums: str) -> Table:
    """Sums by the hour that starts at `period`, in Unix seconds. See store/totals.py."""
    return Table(
        name,
        metadata,
        Column("period", BigInteger, primary_key=True, autoincrement=False),
        Column("mode", Text, primary_key=True),
        Column("shadow", Boolean, primary_key=True),
        Column("priced", Boolean, primary_key=True),
        Column(label, Text, primary_key=True),
        *(Column(name, Double, nullable=False) for name in ("number", "failed", "estimated", "cost", "dollars", *sums)),
        sqlite_with_rowid=False,
    )


request_totals = _totals(
    "request_totals",
    "miss_cause",
    *("baseline_cost", "baseline_dollars", "tokens_before", "tokens_after"),
    *("prompt_tokens", "cached_tokens", "completion_tokens"),
    *(f"{name}_{part}" for name, bounds in HISTOGRAMS.items() for part in ("count", "ms", *bounds)),
)
call_totals = _totals("call_totals", "purpose")

#: Secrets, counters, the memos' edition, and the marks of deletions (erasures.py) and of habits (spending.py).
meta = Table("meta", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))
