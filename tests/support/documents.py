"""Office files and PDFs, built as the programs that people use build them."""

import io
import zipfile

import docx
import openpyxl
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from PIL import Image

from gateway.knowledge.readers import read_sections
from gateway.knowledge.splitting import split

_NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://schemas.{path}"'
    for prefix, path in {
        "w": "openxmlformats.org/wordprocessingml/2006/main",
        "mc": "openxmlformats.org/markup-compatibility/2006",
        "m": "openxmlformats.org/officeDocument/2006/math",
        "wp": "openxmlformats.org/drawingml/2006/wordprocessingDrawing",
        "wps": "microsoft.com/office/word/2010/wordprocessingShape",
    }.items()
)


def read(name, data, **options):
    """Each passage's title and text, and the reader's notes."""
    notes = []
    sections = read_sections(name, data.encode() if isinstance(data, str) else data, notes=notes, **options)
    return [piece[:2] for section in sections for piece in split(section, 250)], notes


def text_of(name, data, **options):
    return "\n".join(text for _, text in read(name, data, **options)[0])


def saved(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def picture(form="PNG"):
    Image.new("RGB", (40, 40), "red").save(buffer := io.BytesIO(), form)
    return io.BytesIO(buffer.getvalue())


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def word_file(body, **notes):
    """`body` is WordprocessingML. `footnote` or `endnote` is the text of note 2."""
    document = docx.Document()
    for block in list(parse_xml(f'<w:body {_NAMESPACES} xmlns:v="urn:schemas-microsoft-com:vml">{body}</w:body>')):
        document.element.body.sectPr.addprevious(block)
    for kind, text in notes.items():
        xml = f'<w:{kind}s {_NAMESPACES}><w:{kind} w:id="2"><w:p>{run(text)}</w:p></w:{kind}></w:{kind}s>'
        content_type = f"application/vnd.openxmlformats-officedocument.wordprocessingml.{kind}s+xml"
        part = Part(PackURI(f"/word/{kind}s.xml"), content_type, xml.encode(), document.part.package)
        document.part.relate_to(part, f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}s")
    return saved(document)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def with_part_changed(data, name, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        assert old in source.read(name)
        for part in source.namelist():
            target.writestr(part, source.read(part).replace(old, new) if part == name else source.read(part))
    return changed.getvalue()
