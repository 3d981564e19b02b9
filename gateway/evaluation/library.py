"""The knowledge base of cases that bring their own documents."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.call import Call
from gateway.errors import UsageError
from gateway.evaluation.suite import Document
from gateway.knowledge.ingest import Ingest
from gateway.knowledge.library import Collection, Text
from gateway.knowledge.service import DEFAULT, Knowledge
from gateway.knowledge.splitting import Piece, split
from gateway.store.database import Database


@asynccontextmanager
async def temporary_database() -> AsyncIterator[Database]:
    with TemporaryDirectory(prefix="context-gateway-") as folder:
        database = Database(str(Path(folder, "cases.db")))
        await database.open()
        try:
            yield database
        finally:
            await database.close()


async def ingest(
    call: Call, database: Database, knowledge: Knowledge, documents: Sequence[Document], embed: bool
) -> None:
    """Split as `kb add` does, into the default collection. A passage's source is its document's id."""
    collection = await Collection.open(database, DEFAULT, create=True)
    size = call.config.settings.knowledge.passage_tokens
    texts = (
        Text(str(document.id), piece.title, piece.text)
        for document in documents
        for piece in split(Piece(document.title or "", document.text), size)
    )
    await collection.store("cases", None, b"", texts)
    if problem := (await Ingest(call, collection, knowledge).finish(embed)).embedding_error:
        raise UsageError(f"The documents could not be embedded: {problem}.")
