"""From a file's bytes to its sections."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from pkgutil import resolve_name

from gateway.background import describe
from gateway.knowledge.formats.file import ENCODING_ADVICE, File, Unreadable
from gateway.knowledge.splitting import Piece

#: Raise it when a reader gives other text for the same bytes, so that `kb add` reads stored files again.
READERS_VERSION = 2
#: By name, since their libraries are slow to import and some are extras.
READERS = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), "markdown:read_markdown"),
    **dict.fromkeys((".txt", ".rst"), "markdown:read_text"),
    **dict.fromkeys((".html", ".htm"), "pages:read_page"),
    **dict.fromkeys((".csv", ".tsv"), "delimited:read_delimited"),
    ".xlsx": "workbook:read_workbook",
    **dict.fromkeys((".jsonl", ".ndjson"), "records:read_records"),
    ".pdf": "pdf:read_pdf",
    ".docx": "word:read_word",
    ".pptx": "slides:read_slides",
}
TABLES = (".csv", ".tsv", ".xlsx")


def read_sections(
    source: str, data: bytes, encoding: str | None = None, header_row: int | None = None, notes: list[str] | None = None
) -> list[Piece]:
    """What is left out or guessed is added to `notes`."""
    path = PurePosixPath(source)
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise Unreadable(f"its type is not one of {' '.join(READERS)}")
    file = File(path.stem, data, encoding, header_row, [] if notes is None else notes)
    try:
        found: Iterable[Piece] = resolve_name(f"gateway.knowledge.formats.{reader}")(file) if data else ()
        return list(found)
    except Unreadable:
        raise
    except UnicodeError:
        raise Unreadable(f"it is not {encoding or 'UTF-8'} text; {ENCODING_ADVICE}") from None
    except ImportError:
        raise Unreadable("PDF, docx and pptx need the `documents` extra: pip install '.[documents]'") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise Unreadable(f"it is not a valid {path.suffix[1:].lower()} file: {describe(error)}") from None
