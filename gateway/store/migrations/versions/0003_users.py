"""Users' memory, stored history, and the user of each logged request."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("logs", sa.Column("user_id", sa.Text(), nullable=True))
    named = sa.text("user_id IS NOT NULL")
    op.create_index("ix_logs_user", "logs", ["user_id"], sqlite_where=named, postgresql_where=named)
    op.create_table(
        "users",
        sa.Column("key", sa.LargeBinary(), primary_key=True),
        sa.Column("tenant", sa.Text(), nullable=False, index=True),
        sa.Column("user_id", sa.Text()),
        sa.Column("updated_at", sa.DateTime(), nullable=False, index=True),
        sa.Column("edition", sa.Text(), nullable=False),
        sa.Column("last_number", sa.Integer(), nullable=False),
        sa.Column("item_count", sa.Integer(), nullable=False),
    )
    op.create_table(
        "user_items",
        sa.Column("user_key", sa.LargeBinary(), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False, index=True),
        sa.Column("parent", sa.LargeBinary(), nullable=False),
        sa.Column("said_at", sa.Double(), nullable=False, index=True),
        sa.Column("by_app", sa.Boolean(), nullable=False),
        sa.Column("session_id", sa.Text(), index=True),
        sa.Column("request_id", sa.Text(), index=True),
        sa.Column("tokens", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text()),
        sa.Index("ix_user_items_parent", "user_key", "parent"),
    )
    op.create_table(
        "user_turns",
        sa.Column("key", sa.LargeBinary(), primary_key=True),
        sa.Column("user_key", sa.LargeBinary(), nullable=False, index=True),
        sa.Column("seen_at", sa.Double(), nullable=False, index=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("began", "opening", "cut", "searched")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "histories",
        sa.Column("hash", sa.LargeBinary(), primary_key=True),
        sa.Column("parent", sa.LargeBinary()),
        sa.Column("root", sa.LargeBinary(), nullable=False, index=True),
        sa.Column("scope", sa.LargeBinary(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), index=True),
        sa.Column("user_key", sa.LargeBinary(), index=True),
        sa.Column("item_key", sa.LargeBinary()),
        sa.Column("request_id", sa.Text(), nullable=False, index=True),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.Double()),
        sa.Column("answer", sa.Text()),
        sa.Index("ix_histories_digest", "scope", "digest", "seen_at"),
        sa.Index("ix_histories_asked", "scope", "asked_at"),
    )
