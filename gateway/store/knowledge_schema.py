"""The knowledge base's tables. Like those in store/schema.py, a change needs an Alembic revision."""

from sqlalchemy import Column, Connection, DateTime, Index, Integer, LargeBinary, Table, Text

from gateway.store.schema import metadata

#: Search indexes are tables that `metadata` cannot describe. Their names start with this.
INDEX_PREFIX = "kb_index"

# Ids are never used twice, so that an index or a cache that lags cannot point at the wrong row.
collections = Table(
    "kb_collections",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # Random, and new after every change. Caches are keyed by it.
    Column("version", Text, nullable=False),
    Column("updated_at", DateTime, nullable=False),
    Column("passages", Integer, nullable=False),
    # The model behind its vectors.
    Column("embedding", Text),
    # Passages added or removed since `statistics` was sampled.
    Column("changes", Integer, nullable=False),
    Column("statistics", LargeBinary, nullable=False),
    # Embedding settings as JSON, which stand in for `knowledge.embedding`.
    Column("own_model", Text),
    sqlite_autoincrement=True,
)

#: A file, or a document sent to the admin route.
documents = Table(
    "kb_documents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("collection", Integer, nullable=False),
    Column("source", Text, nullable=False),
    # Where the file was read, which tells two files of one name apart. It never reaches a prompt.
    Column("path", Text),
    # Null until all its passages are stored.
    Column("digest", LargeBinary),
    # What `--header` said of this table.
    Column("header_row", Integer),
    Index("ix_kb_documents_source", "collection", "source", unique=True),
    sqlite_autoincrement=True,
)

passages = Table(
    "kb_passages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("collection", Integer, nullable=False, index=True),
    Column("document", Integer, nullable=False),
    # A hash of the source, title and text: the id that logs and headers show.
    Column("key", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("text", Text, nullable=False),
    # See middleware/retrieval/index.py.
    Column("terms", LargeBinary, nullable=False),
    # JSON: by field name, a list of values.
    Column("metadata", Text),
    Index("ix_kb_passages_document", "document", "key", unique=True),
    sqlite_autoincrement=True,
)

#: The passages' metadata, folded, for filters.
fields = Table(
    "kb_fields",
    metadata,
    Column("passage", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Text, primary_key=True),
    Column("collection", Integer, nullable=False),
    Index("ix_kb_fields_value", "collection", "name", "value"),
    sqlite_with_rowid=False,
)

#: Unit vectors in 16-bit floats. The HNSW index is rebuilt from these without calling the model again.
vectors = Table(
    "kb_vectors",
    metadata,
    Column("passage", Integer, primary_key=True, autoincrement=False),
    Column("collection", Integer, nullable=False, index=True),
    Column("vector", LargeBinary, nullable=False),
)


def create_text_index(connection: Connection) -> None:
    """Which passages hold a term. Both a new database and the first revision call this."""
    if connection.dialect.name == "sqlite":
        options = "content='', detail=none, columnsize=0, tokenize=ascii"
        connection.exec_driver_sql(f"CREATE VIRTUAL TABLE kb_index USING fts5(terms, {options})")
    else:
        # A lookup visits the row of every match, so rows must be small. Only a row over 2 kB has its values moved
        # out of line, and `ballast`, which then compresses to a few bytes, makes every row one.
        columns = "rowid integer PRIMARY KEY, terms tsvector NOT NULL, ballast text DEFAULT repeat(' ', 2100)"
        connection.exec_driver_sql(f"CREATE TABLE kb_index ({columns}) WITH (toast_tuple_target = 128)")
        connection.exec_driver_sql("CREATE INDEX ix_kb_index_terms ON kb_index USING gin (terms)")
