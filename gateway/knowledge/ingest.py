"""Adds files and folders to a collection, changing only what differs from what is stored."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from gateway.call import Call
from gateway.config.knowledge import EmbeddingSettings
from gateway.errors import UsageError
from gateway.knowledge.formats.file import Unreadable
from gateway.knowledge.library import Collection, NotFound, Text
from gateway.knowledge.passage_vectors import PassageVectors
from gateway.knowledge.readers import READERS, READERS_VERSION, TABLES, read_sections
from gateway.knowledge.service import Knowledge
from gateway.knowledge.splitting import clean, split
from gateway.knowledge.vector_index import vector_index
from gateway.upstream.own_client import CallFailed
from middleware.cache import MIB
from middleware.codec import fingerprint, printable

MAX_FILE_BYTES = 256 * MIB
_MAX_PLACE = 200

#: Called with a stage's name, how much of it is done, and how much there is.
Progress = Callable[[str, float, float], None]


@dataclass(slots=True)
class IngestReport:
    """Counts of documents, then of passages."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    passages_added: int = 0
    passages_removed: int = 0
    passages_embedded: int = 0
    #: By file, the cause.
    failed: dict[str, str] = field(default_factory=dict)
    #: Files in a folder that are empty or of another type.
    skipped: list[str] = field(default_factory=list)
    #: By file, what was left out of it or guessed.
    notes: dict[str, list[str]] = field(default_factory=dict)
    #: Passages that the embedding model refused, each with its answer.
    not_embedded: list[str] = field(default_factory=list)
    embedding_error: str | None = None
    #: The collection's embedding model.
    model: str | None = None


@dataclass
class Ingest:
    """One run of changes to a collection. `finish` ends it."""

    call: Call
    collection: Collection
    knowledge: Knowledge
    encoding: str | None = None
    #: Read files again even if their bytes are the same.
    force: bool = False
    progress: Progress = lambda stage, done, total: None
    report: IngestReport = field(default_factory=IngestReport)
    #: The row that names the columns of each table read, or 0 for none. It is remembered with the document.
    header_row: int | Literal["auto"] | None = None

    async def add_files(self, files: dict[Path, str], folders: Sequence[Path]) -> None:
        """`files` have the names to give them. What has gone from `folders` goes from the collection."""
        stored = await self.collection.documents()
        by_path = {row.path: row for row in stored}
        by_source = {row.source: row for row in stored}
        paths = {row.source: row.path for row in stored}
        for done, (path, name) in enumerate(files.items()):
            where = printable(str(path))
            source = by_path[where].source if where in by_path else _free_name(name, path, paths)
            paths[source] = where
            try:
                data = await asyncio.to_thread(_read, path)
                await self.add(source, data, where, by_source.get(source), (done, len(files)))
            except Unreadable as error:
                self.report.failed[source] = str(error)
        for row in stored:
            if row.path and paths[row.source] == row.path and any(map(Path(row.path).is_relative_to, folders)):
                if Path(row.path) not in files and _is_gone(row.path):
                    await self._remove(row.id)

    async def add(self, source: str, data: bytes, path: str | None, old: Any, place: tuple[int, int] = (0, 1)) -> None:
        """`old` is the stored document of this name, if any. An unreadable file leaves it as it was."""
        size, report = self.call.config.settings.knowledge.passage_tokens, self.report
        given = self.header_row if source.lower().endswith(TABLES) else None
        header_row = old and old.header_row if given is None else None if given == "auto" else given
        digest = await asyncio.to_thread(fingerprint, f"{size} {READERS_VERSION} {header_row}".encode(), data)
        if old and old.digest == digest and not self.force:
            if old.path != path:
                await self.collection.keep(old.id, path)
            report.unchanged += 1
            return self.progress("Reading", place[0] + 1, place[1])
        notes: list[str] = []
        sections = await asyncio.to_thread(read_sections, source, data, self.encoding, header_row, notes)
        if notes:
            report.notes[source] = notes
        if not (old or any(section.text.strip() for section in sections)):
            return report.skipped.append(source)

        def texts() -> Iterator[Text]:
            for number, section in enumerate(sections, 1):
                within = " ".join(clean(section.place).split())[:_MAX_PLACE]
                for piece in split(section, size):
                    yield Text(f"{source}#{within}" if within else source, piece.title, piece.text, piece.metadata)
                self.progress("Reading", place[0] + number / len(sections), place[1])

        change = await self.collection.store(source, path, digest, texts(), header_row)
        report.added += not old
        report.updated += bool(old and any(change))
        report.unchanged += bool(old and not any(change))
        report.passages_added += change.added
        report.passages_removed += change.removed
        return None

    async def remove(self, names: Sequence[str], by_path: bool = True) -> None:
        """Each is a source as listed, a folder of sources, or a path. Nothing goes unless all are found."""
        stored, chosen = await self.collection.documents(), set()
        for name in names:
            folder, path = name.rstrip("/") + "/", Path(os.path.abspath(name))
            found = [row.id for row in stored if row.source == name or row.source.startswith(folder)]
            if name and by_path and not found:
                found = [row.id for row in stored if row.path and Path(row.path).is_relative_to(path)]
            if not found:
                raise NotFound(f"The collection {self.collection.name!r} has no document {name!r}.")
            chosen.update(found)
        for document in sorted(chosen):
            await self._remove(document)

    async def remove_collection(self) -> IngestReport:
        for row in await self.collection.documents():
            await self._remove(row.id)
        await vector_index(self.collection.database, self.collection.id).drop()
        await self.collection.drop()
        return self.report

    async def finish(self, embed: bool = True) -> IngestReport:
        collection = self.collection
        model = await collection.own_model() or self.call.config.settings.knowledge.embedding
        self.report.model = model.model if model else None
        await collection.refresh()
        if model and embed:
            await self._embed_the_rest(model)
        (space,) = await collection.read("embedding")
        if space and await vector_index(collection.database, collection.id).sync():
            async with collection.database.write() as connection:
                await collection.touch(connection)
        return self.report

    async def _remove(self, document: int) -> None:
        self.report.passages_removed += await self.collection.remove(document)
        self.report.removed += 1

    async def _embed_the_rest(self, model: EmbeddingSettings) -> None:
        work = PassageVectors(self.call, self.collection, (await self.knowledge.retrieval()).embeddings, model)
        try:
            await work.complete(partial(self.progress, "Embedding"))
        except CallFailed as error:
            self.report.embedding_error = str(error)
        self.report.passages_embedded, self.report.not_embedded = work.embedded, work.refused


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f"There is no encoding {encoding!r}. Common ones are gbk, big5 and cp1252.") from None


def parse_header_row(text: str | None) -> int | Literal["auto"] | None:
    if text is None:
        return None
    if (word := text.strip().lower()) == "auto":
        return "auto"
    if not (word == "none" or (word.isascii() and word.isdigit() and len(word) < 8)):
        raise UsageError(f"The header is a row's number, `none` or `auto`, not {text[:40]!r}.")
    return 0 if word == "none" else int(word)


def find_files(paths: Sequence[Path], report: IngestReport) -> dict[Path, str]:
    """Each file with its name from the given folder down, so that no prompt shows where the folder is."""
    files = {}

    def refused(error: OSError) -> None:
        report.failed[printable(str(error.filename))] = error.strerror or "it cannot be read"

    for given in paths:
        root = Path(os.path.abspath(given))
        if not root.is_dir():
            if root.exists():
                files[root] = printable(root.name)
            else:
                report.failed[printable(str(given))] = "there is no such file or folder"
        for folder, children, names in os.walk(root, onerror=refused) if root.is_dir() else ():
            children[:] = sorted(name for name in children if not name.startswith((".", "__MACOSX", "node_modules")))
            for path in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
                name = printable(path.relative_to(root.parent).as_posix())
                if path.suffix.lower() in READERS:
                    files[path] = name
                else:
                    report.skipped.append(name)
    return files


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Unreadable(f"it is over the limit of {MAX_FILE_BYTES // MIB} MiB; split it")
        if not path.is_file():
            raise Unreadable("it is not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(error.strerror or "it cannot be read") from None


def _is_gone(path: str) -> bool:
    """A file that may not be looked at is still there."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _free_name(name: str, path: Path, taken: dict[str, str | None]) -> str:
    """A file that has moved takes over its old name. A second file of one name is told apart by its folders."""
    for depth in range(name.count("/") + 1, len(path.parts)):
        name = printable("/".join(path.parts[-depth:]))
        if (other := taken.get(name)) is None or _is_gone(other):
            return name
    return printable(path.as_posix())
