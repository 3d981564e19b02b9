"""Passages' metadata, and what `kb add` remembers of its flags."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("kb_collections", sa.Column("own_model", sa.Text(), nullable=True))
    op.add_column("kb_documents", sa.Column("header_row", sa.Integer(), nullable=True))
    op.add_column("kb_passages", sa.Column("metadata", sa.Text(), nullable=True))
    op.create_table(
        "kb_fields",
        sa.Column("passage", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("collection", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("passage", "name", "value"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_kb_fields_value", "kb_fields", ["collection", "name", "value"], unique=False)
