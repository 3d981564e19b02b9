"""The first format."""

import sqlalchemy as sa
from alembic import op

from gateway.knowledge.schema import create_text_index

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "call_totals",
        sa.Column("period", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("shadow", sa.Boolean(), nullable=False),
        sa.Column("priced", sa.Boolean(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("number", sa.Double(), nullable=False),
        sa.Column("failed", sa.Double(), nullable=False),
        sa.Column("estimated", sa.Double(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("dollars", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("period", "mode", "shadow", "priced", "purpose"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "details",
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("history", sa.LargeBinary(), nullable=True),
        sa.Column("frame", sa.LargeBinary(), nullable=True),
        sa.Column("plan", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("request_id"),
    )
    op.create_index(op.f("ix_details_frame"), "details", ["frame"], unique=False)
    op.create_index(op.f("ix_details_history"), "details", ["history"], unique=False)
    op.create_table(
        "feedback",
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("rating", sa.Integer(), nullable=False),
        sa.Column("comment", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("request_id", "tenant"),
    )
    op.create_index(op.f("ix_feedback_created_at"), "feedback", ["created_at"], unique=False)
    op.create_table(
        "kb_collections",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("passages", sa.Integer(), nullable=False),
        sa.Column("embedding", sa.Text(), nullable=True),
        sa.Column("changes", sa.Integer(), nullable=False),
        sa.Column("statistics", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "kb_documents",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("collection", sa.Integer(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=True),
        sa.Column("digest", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_kb_documents_source", "kb_documents", ["collection", "source"], unique=True)
    op.create_table(
        "kb_passages",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("collection", sa.Integer(), nullable=False),
        sa.Column("document", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_kb_passages_collection"), "kb_passages", ["collection"], unique=False)
    op.create_index("ix_kb_passages_document", "kb_passages", ["document", "key"], unique=True)
    op.create_table(
        "kb_vectors",
        sa.Column("passage", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("collection", sa.Integer(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("passage"),
    )
    op.create_index(op.f("ix_kb_vectors_collection"), "kb_vectors", ["collection"], unique=False)
    op.create_table(
        "links",
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("parent", sa.LargeBinary(), nullable=True),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
        sqlite_with_rowid=False,
    )
    op.create_index(op.f("ix_links_message"), "links", ["message"], unique=False)
    op.create_index(op.f("ix_links_parent"), "links", ["parent"], unique=False)
    op.create_table(
        "logs",
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("upstream", sa.Text(), nullable=True),
        sa.Column("api", sa.Text(), nullable=True),
        sa.Column("mode", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("warning", sa.Text(), nullable=True),
        sa.Column("question", sa.Text(), nullable=True),
        sa.Column("streamed", sa.Boolean(), nullable=False),
        sa.Column("shadow", sa.Boolean(), nullable=False),
        sa.Column("messages_before", sa.Integer(), nullable=True),
        sa.Column("messages_after", sa.Integer(), nullable=True),
        sa.Column("tokens_before", sa.Integer(), nullable=True),
        sa.Column("tokens_after", sa.Integer(), nullable=True),
        sa.Column("budget", sa.Integer(), nullable=True),
        sa.Column("prompt_tokens", sa.Integer(), nullable=True),
        sa.Column("cached_tokens", sa.Integer(), nullable=True),
        sa.Column("cache_write_tokens", sa.Integer(), nullable=True),
        sa.Column("completion_tokens", sa.Integer(), nullable=True),
        sa.Column("overhead_ms", sa.Double(), nullable=True),
        sa.Column("ttft_ms", sa.Double(), nullable=True),
        sa.Column("duration_ms", sa.Double(), nullable=True),
        sa.Column("settings_version", sa.Text(), nullable=True),
        sa.Column("previous_request_id", sa.Text(), nullable=True),
        sa.Column("previous_mode", sa.Text(), nullable=True),
        sa.Column("predicted_cached_tokens", sa.Integer(), nullable=True),
        sa.Column("miss_cause", sa.Text(), nullable=True),
        sa.Column("cost", sa.Double(), nullable=True),
        sa.Column("baseline_cost", sa.Double(), nullable=True),
        sa.Column("dollars_per_token", sa.Double(), nullable=True),
        sa.Column("estimated", sa.Boolean(), nullable=True),
        sa.Column("history_key", sa.LargeBinary(), nullable=True),
        sa.Column("system_key", sa.LargeBinary(), nullable=True),
        sa.Column("shape", sa.Text(), nullable=True),
        sa.Column("turn_key", sa.LargeBinary(), nullable=True),
        sa.Column("stable_tokens", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("request_id"),
    )
    op.create_index("ix_logs_conversation", "logs", ["conversation_id", "request_id"], unique=False)
    op.create_index(op.f("ix_logs_created_at"), "logs", ["created_at"], unique=False)
    op.create_index(op.f("ix_logs_history_key"), "logs", ["history_key"], unique=False)
    op.create_index(
        "ix_logs_session", "logs", ["session_id"], unique=False, sqlite_where=sa.text("session_id IS NOT NULL")
    )
    op.create_table(
        "memos",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=True),
        sa.Column("leased_until", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("key", "variant"),
    )
    op.create_index(op.f("ix_memos_created_at"), "memos", ["created_at"], unique=False)
    op.create_index(op.f("ix_memos_request_id"), "memos", ["request_id"], unique=False)
    op.create_index(op.f("ix_memos_session_id"), "memos", ["session_id"], unique=False)
    op.create_table(
        "messages",
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_table(
        "meta",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "model_calls",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("prompt_tokens", sa.Integer(), nullable=True),
        sa.Column("cached_tokens", sa.Integer(), nullable=True),
        sa.Column("completion_tokens", sa.Integer(), nullable=True),
        sa.Column("duration_ms", sa.Double(), nullable=True),
        sa.Column("cost", sa.Double(), nullable=True),
        sa.Column("dollars_per_token", sa.Double(), nullable=True),
        sa.Column("estimated", sa.Boolean(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_model_calls_created_at"), "model_calls", ["created_at"], unique=False)
    op.create_index(op.f("ix_model_calls_request_id"), "model_calls", ["request_id"], unique=False)
    op.create_table(
        "request_totals",
        sa.Column("period", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("mode", sa.Text(), nullable=False),
        sa.Column("shadow", sa.Boolean(), nullable=False),
        sa.Column("priced", sa.Boolean(), nullable=False),
        sa.Column("miss_cause", sa.Text(), nullable=False),
        sa.Column("number", sa.Double(), nullable=False),
        sa.Column("failed", sa.Double(), nullable=False),
        sa.Column("estimated", sa.Double(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("dollars", sa.Double(), nullable=False),
        sa.Column("baseline_cost", sa.Double(), nullable=False),
        sa.Column("baseline_dollars", sa.Double(), nullable=False),
        sa.Column("tokens_before", sa.Double(), nullable=False),
        sa.Column("tokens_after", sa.Double(), nullable=False),
        sa.Column("prompt_tokens", sa.Double(), nullable=False),
        sa.Column("cached_tokens", sa.Double(), nullable=False),
        sa.Column("completion_tokens", sa.Double(), nullable=False),
        sa.Column("ttft_count", sa.Double(), nullable=False),
        sa.Column("ttft_ms", sa.Double(), nullable=False),
        sa.Column("ttft_250", sa.Double(), nullable=False),
        sa.Column("ttft_500", sa.Double(), nullable=False),
        sa.Column("ttft_1000", sa.Double(), nullable=False),
        sa.Column("ttft_2500", sa.Double(), nullable=False),
        sa.Column("ttft_5000", sa.Double(), nullable=False),
        sa.Column("ttft_15000", sa.Double(), nullable=False),
        sa.Column("overhead_count", sa.Double(), nullable=False),
        sa.Column("overhead_ms", sa.Double(), nullable=False),
        sa.Column("overhead_2", sa.Double(), nullable=False),
        sa.Column("overhead_10", sa.Double(), nullable=False),
        sa.Column("overhead_50", sa.Double(), nullable=False),
        sa.Column("overhead_500", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("period", "mode", "shadow", "priced", "miss_cause"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sessions",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.DateTime(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "session_id"),
    )
    op.create_index(op.f("ix_sessions_updated_at"), "sessions", ["updated_at"], unique=False)
    create_text_index(op.get_bind())
