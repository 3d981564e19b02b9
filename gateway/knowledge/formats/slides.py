"""pptx: a section for each slide."""

import io
from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import Any

import pptx
import turbohtml
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture

from gateway.knowledge.formats.file import File
from gateway.knowledge.formats.pages import as_markdown
from gateway.knowledge.splitting import Piece


def read_slides(file: File) -> Iterator[Piece]:
    file.package()
    unread: Counter[str] = Counter()
    for number, slide in enumerate(pptx.Presentation(io.BytesIO(file.data)).slides, 1):
        if slide.element.get("show") in ("0", "false"):
            unread["hidden slide"] += 1
            continue
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        unread["speaker's note"] += bool(notes and notes.text.strip())
        unread["equation or other special shape"] += len(
            slide.element.xpath(".//p:spTree/*[local-name()='AlternateContent']")
        )
        title = slide.shapes.title
        heading = " ".join(title.text_frame.text.split()) if title else ""
        shapes = [shape for shape in slide.shapes if shape != title]
        text = "\n\n".join(filter(str.strip, _texts(file, shapes, unread)))
        yield Piece(" > ".join(filter(None, (file.name, heading))), text or heading, f"slide={number}")
    for thing, count in unread.items():
        file.left_out(count, thing)


def _texts(file: File, shapes: Any, unread: Counter[str]) -> Iterator[str]:
    """In the order of the slide's outline, which keeps each column of a comparison together."""
    for shape in shapes:
        if shape.element.xpath("./*/p:cNvPr[@hidden='1']"):
            unread["hidden shape"] += 1
        elif isinstance(shape, GroupShape):
            yield from _texts(file, shape.shapes, unread)
        elif shape.has_text_frame:
            if not (shape.is_placeholder and shape.placeholder_format.type == PP_PLACEHOLDER.SLIDE_NUMBER):
                yield "\n".join("  " * line.level + _line(line) for line in shape.text_frame.paragraphs)
        elif getattr(shape, "has_table", False):
            rows = ("".join(_cell(cell) for cell in row.cells if not cell.is_spanned) for row in shape.table.rows)
            yield as_markdown(file, turbohtml.parse("<table>" + "".join(f"<tr>{row}" for row in rows)))
        elif isinstance(shape, Picture):
            unread["image"] += 1
        elif hasattr(shape, "has_chart"):
            unread["chart" if shape.has_chart else "diagram or embedded object"] += 1


def _line(paragraph: Any) -> str:
    text: str = paragraph.text
    for run in paragraph.runs:
        if run.text.strip() and run.font._element.get("strike", "noStrike") != "noStrike":
            text = text.replace(run.text, f"~~{run.text}~~", 1)
    return text


def _cell(cell: Any) -> str:
    spans = f" rowspan={cell.span_height} colspan={cell.span_width}" if cell.is_merge_origin else ""
    return f"<td{spans}>{escape(' '.join(map(_line, cell.text_frame.paragraphs)))}"
