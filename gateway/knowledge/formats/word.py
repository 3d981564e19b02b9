"""docx, as Word shows it with every tracked change accepted."""

import io
import re
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import mammoth
import turbohtml
from lxml import etree

from gateway.knowledge.formats.file import File
from gateway.knowledge.formats.markdown import sections
from gateway.knowledge.formats.pages import as_markdown
from gateway.knowledge.splitting import Piece

_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_NAMES = {"w": _WORD, "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006"}
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{min(level + 1, 6)}:fresh" for level in range(1, 10)),
        *(f"p.Heading{level} => h{min(level + 1, 6)}:fresh" for level in range(1, 10)),
        "p[style-name^='toc '] => !",
    ]
)
_TEXT_PART = re.compile(r"word/(?:document\d*|footnotes|endnotes)\.xml")
_MARGIN_PART = re.compile(r"word/(?:header|footer)\d*\.xml")
_IGNORED = re.compile(r"An unrecognised element was ignored: .*?([^:}]+)$")
#: Elements that the converter skips, and that show something.
_UNREAD = {"oMath": "equations", "oMathPara": "equations", "altChunk": "an embedded document"}
_UNREAD |= {"OLEObject": "embedded objects", "textpath": "WordArt"}
_ON = "[not(@w:val='0' or @w:val='false')]"


def read_word(file: File) -> Iterator[Piece]:
    package, margins = file.package(), list[str]()
    with ZipFile(shown := io.BytesIO(), "w") as copy:
        for name in package.namelist():
            data = package.read(name)
            if _MARGIN_PART.fullmatch(name):
                margins += _margin_lines(_as_shown(file, data))
            copy.writestr(name, etree.tostring(_as_shown(file, data)) if _TEXT_PART.fullmatch(name) else data)
    unopened = mammoth.images.img_element(lambda image: {})
    converted = mammoth.convert_to_html(shown, style_map=_STYLES, convert_image=unopened)
    ignored = {found[1] for message in converted.messages if (found := _IGNORED.match(message.message))}
    file.notes.extend(sorted({f"left out {_UNREAD[name]}" for name in ignored & _UNREAD.keys()}))
    page = turbohtml.parse(converted.value)
    _inline_notes(page)
    for box in page.select("input[type=checkbox]"):
        box.replace_with(turbohtml.Text("☒" if "checked" in box.attrs else "☐"))
    yield from sections(as_markdown(file, page), file.name, "", {})
    if margins:
        yield Piece(file.name, "\n".join(dict.fromkeys(margins)))


def _as_shown(file: File, data: bytes) -> Any:
    """Removes what Word hides, and rewrites what the converter would skip."""
    root = etree.fromstring(data, etree.XMLParser(resolve_entities=False))

    def find(path: str) -> Any:
        return root.xpath(path, namespaces=_NAMES)

    hidden = find(f"//w:r[w:rPr/w:vanish{_ON}][w:t]")
    file.left_out(len(hidden), "piece", "of hidden text")
    file.left_out(len(find("//w:commentReference")), "comment")
    file.left_out(
        len(find("//*[local-name()='graphicData'][contains(@uri, 'chart') or contains(@uri, 'diagram')]")), "chart"
    )
    for element in (*hidden, *find(f"//w:sdt[w:sdtPr/w:showingPlcHdr{_ON}]/w:sdtContent//w:t | //w:rt | //w:rubyPr")):
        element.getparent().remove(element)
    for drawing in find("//w:drawing[.//w:txbxContent][not(ancestor::mc:Choice/../mc:Fallback)]"):
        drawing.tag, drawing[:] = f"{{{_WORD}}}pict", drawing.findall(f".//{{{_WORD}}}txbxContent")
    for choice in find("//mc:Choice[not(../mc:Fallback)]"):
        choice.tag = f"{{{_NAMES['mc']}}}Fallback"
    for struck in find(f"//w:dstrike{_ON}"):
        struck.tag = f"{{{_WORD}}}strike"
    for wrapper in find("//w:fldSimple[not(contains(@w:instr, 'PAGE'))] | //w:dir | //w:bdo | //w:ruby | //w:rubyBase"):
        wrapper.tag = f"{{{_WORD}}}smartTag"
    return root


def _margin_lines(root: Any) -> Iterator[str]:
    """The text of a header or footer, but for a line that only numbers the page."""
    for paragraph in root.xpath("//w:p[not(.//w:p)]", namespaces=_NAMES):
        parts = paragraph.xpath(".//w:t | .//w:r/w:tab", namespaces=_NAMES)
        line = "".join(part.text or " " for part in parts).strip()
        fields = paragraph.xpath(".//w:instrText/text() | .//w:fldSimple/@w:instr", namespaces=_NAMES)
        if sum(map(str.isalpha, line)) > (len("Page of") if "PAGE" in "".join(fields) else 0):
            yield line


def _inline_notes(page: turbohtml.Document) -> None:
    """A note goes where it is referred to, so that no passage parts a rule from its exception."""
    page.remove("a[href^='#footnote-ref-'], a[href^='#endnote-ref-']")
    notes = {f"#{note.attr('id')}": note for note in page.select("li[id^=footnote-], li[id^=endnote-]")}
    for mark in page.select("a[id^=footnote-ref-], a[id^=endnote-ref-]"):
        if note := notes.get(mark.attr("href") or ""):
            mark.replace_with(turbohtml.Text(f" (Note: {' '.join(note.to_text().split())})"))
    for note in notes.values():
        note.extract()
    for raised in page.select("sup"):
        if raised.text.startswith(" (Note: "):
            raised.unwrap()
