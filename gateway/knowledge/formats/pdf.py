import io
import logging
from collections.abc import Iterator

from pypdf import PdfReader

from gateway.knowledge.formats.file import File, Unreadable
from gateway.knowledge.splitting import Piece

# A scanned page often has a little text stamped on it, such as its number.
_STAMP_CHARACTERS = 30
_PAGES_NAMED = 10


def read_pdf(file: File) -> Iterator[Piece]:
    logging.getLogger("pypdf").setLevel(logging.ERROR)
    reader = PdfReader(io.BytesIO(file.data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("it has a password; save it again without one")
    scans, images, has_text = [], 0, False
    for number, page in enumerate(reader.pages, 1):
        text, pictures = page.extract_text(), len(page.images)
        has_text |= bool(text.strip())
        if len(text.strip()) < (_STAMP_CHARACTERS if pictures else 1):
            scans.append(str(number))
        else:
            images += pictures
        yield Piece(file.name, text, f"page={number}")
    if not has_text:
        raise Unreadable("it has no text; a scan needs OCR first")
    named = ", ".join(scans[:_PAGES_NAMED]) + ", …" * (len(scans) > _PAGES_NAMED)
    file.left_out(len(scans), "page", f"with no text to read ({named}); a scan needs OCR first")
    file.left_out(images, "image")
    filled = [field for field in (reader.get_fields() or {}).values() if field.get("/V")]
    file.left_out(len(filled), "filled form field", "(print the file to a new PDF to keep them)")
