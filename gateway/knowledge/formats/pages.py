"""HTML, parsed and decoded as a browser does it."""

from collections.abc import Iterator
from html import escape
from itertools import takewhile

import turbohtml
from turbohtml import Document, Element, Markdown

from gateway.knowledge.formats.file import ENCODING_ADVICE, File, Unreadable
from gateway.knowledge.formats.markdown import sections
from gateway.knowledge.formats.page_clutter import remove_hidden, remove_navigation
from gateway.knowledge.formats.tables import stacked_names
from gateway.knowledge.metadata import metadata_of
from gateway.knowledge.splitting import Piece

_MARKDOWN = Markdown(
    inline=Markdown.Inline(strong="", emphasis="", sup="^"),
    links=Markdown.Links(skip_internal=True),
    images=Markdown.Images(mode="ignore"),
    escaping=Markdown.Escaping("none", asterisks=False, underscores=False),
)
_LONGEST_CELL = 2000


def read_page(file: File) -> Iterator[Piece]:
    page = turbohtml.parse(file.text if file.encoding else file.data, source_locations=True)
    if page.encoding_confidence == "tentative" and page.encoding != "UTF-8" and not file.data.isascii():
        raise Unreadable(f"it is not UTF-8 text and declares no charset; {ENCODING_ADVICE}")
    title = found.text if (found := page.select_one("head title")) else ""
    canonical = page.select_one("link[rel~=canonical i][href], meta[property='og:url'][content]")
    link = canonical.attr("href") or canonical.attr("content") if canonical else None
    page.remove("head, title, script, style, noscript, template")
    if garbled := page.text.count("\ufffd"):
        file.notes.append(f"{garbled:,} of its characters are not {page.encoding or file.encoding}; {ENCODING_ADVICE}")
    remove_navigation(page)
    file.left_out(remove_hidden(page), "hidden element")
    file.left_out(len(page.select("iframe, object, embed, video, audio, canvas")), "embedded object")
    page.remove("iframe, video, audio, canvas")
    return sections(as_markdown(file, page), file.name, title, metadata_of({"url": link}))


def as_markdown(file: File, page: Document) -> str:
    for mark in page.select("td img[alt], td svg[aria-label], td [role=img][aria-label]"):  # such as a tick for "yes"
        mark.replace_with(turbohtml.Text(mark.attr("alt") or mark.attr("aria-label") or ""))
    file.left_out(len(page.select("img:not([alt=''])")), "image")
    page.remove("svg, img")
    for choice in page.select("option"):
        choice.append(turbohtml.Text("; "))
    for struck in page.select("[style*=line-through i]"):
        struck.wrap_children(Element("del"))
    for table in reversed(page.select("table")):  # the innermost first
        if _is_layout(table):
            for part in (*_own(table, "tr, td, th, thead, tbody, tfoot, caption"), table):
                part.wrap_children(Element("div"))
                part.unwrap()
    for table in reversed(page.select("table")):
        _fill_spans(table)
    for paragraph in page.select("p"):  # "# of seats" is no heading
        if paragraph.text.lstrip().startswith(("# ", "```", "~~~")):
            paragraph.insert(0, turbohtml.Text("\\"))
    return page.to_markdown(_MARKDOWN)


def _own(table: Element, selector: str) -> list[Element]:
    return [part for part in table.select(selector) if part.closest("table") == table]


def _is_layout(table: Element) -> bool:
    """Old pages and e-mails put whole articles in cells."""
    if table.attr("role") in ("presentation", "none") or any(len(td.text) > _LONGEST_CELL for td in _own(table, "td")):
        return True
    return not _own(table, "th") and bool(table.select("td :is(h1, h2, h3, h4) ~ *, td h1"))


def _fill_spans(table: Element) -> None:
    """Every row gets all of its cells, so that it can be read alone. A table within a cell becomes text."""
    for cell in _own(table, "td, th"):
        cell.set_text(" ".join(cell.to_markdown(_MARKDOWN).replace("\\|", "|").split()))
    heads = len(list(takewhile(lambda row: not row.select("td:not(:empty)"), _own(table, "tr"))))
    rows, caption = table.rows(), " ".join(part.text for part in _own(table, "caption"))
    if 1 < heads < len(rows):
        rows[:heads] = [stacked_names(rows[:heads])]
    if table.parent and table.parent.closest("table"):
        inner = "; ".join(" / ".join(row) for row in rows if any(row))
        return table.replace_with(turbohtml.Text(f" {caption} ({inner}) "))
    cells = ("".join(f"<td>{escape(cell)}" for cell in row) for row in rows if any(row))
    table.insert_adjacent_html("beforebegin", f"<p>{escape(caption)}</p>")
    return table.set_inner_html("".join(f"<tr>{row}" for row in cells))
