"""Pages, Word files, slides and PDFs give what a person sees in them, and name what is left out."""

import base64
import io
import random

import docx
import pptx
import pytest
from pptx.util import Inches
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from gateway.knowledge import splitting
from gateway.knowledge.formats.file import Unreadable
from gateway.knowledge.readers import read_sections
from middleware.text.terms import terms
from tests.support.documents import picture, read, run, saved, text_of, word_file

NEVER = run("never ")
CHANGE = 'w:id="1" w:author="A"'


def ticket(middle):
    return f"<w:p>{run('Tickets are ')}{middle}{run('transferable')}</w:p>"


@pytest.mark.parametrize(
    "middle",
    [
        f"<w:ins {CHANGE}>{NEVER}</w:ins><w:del {CHANGE}><w:r><w:delText>always </w:delText></w:r></w:del>",
        f"<w:moveFrom {CHANGE}>{run('always ')}</w:moveFrom><w:moveTo {CHANGE}>{NEVER}</w:moveTo>",
        f"<w:sdt><w:sdtContent>{NEVER}</w:sdtContent></w:sdt>",
        f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Click here')}</w:sdtContent></w:sdt>{NEVER}",
        f'<w:fldSimple w:instr="REF rule">{NEVER}</w:fldSimple>',
        f"<w:smartTag>{NEVER}</w:smartTag>",
        f'<w:hyperlink w:anchor="rules">{NEVER}</w:hyperlink>',
        run("always ", "<w:vanish/>") + run("never ", '<w:vanish w:val="0"/>'),
        run("ne", "<w:b/>") + run("ver "),
    ],
)
def test_docx_reads_as_word_shows_it(middle):
    assert text_of("t.docx", word_file(ticket(middle))) == "Tickets are never transferable"


@pytest.mark.parametrize("strike", ["<w:strike/>", "<w:dstrike/>"])
def test_struck_text_stays_struck(strike):
    assert "~~never~~" in text_of("t.docx", word_file(ticket(run("never", strike) + run(" "))))


BOX = f"<w:txbxContent><w:p>{run('Closed on Mondays.')}</w:p></w:txbxContent>"
DRAWN = f"<w:drawing><wp:anchor><wps:txbx>{BOX}</wps:txbx></wp:anchor></w:drawing>"
DRAWN_THE_OLD_WAY = f"<w:pict><v:shape><v:textbox>{BOX}</v:textbox></v:shape></w:pict>"
CHOICE = f'<mc:Choice Requires="wps">{DRAWN}</mc:Choice>'


@pytest.mark.parametrize(
    "shape",
    [
        DRAWN,
        DRAWN_THE_OLD_WAY,
        f"<mc:AlternateContent>{CHOICE}</mc:AlternateContent>",
        f"<mc:AlternateContent>{CHOICE}<mc:Fallback>{DRAWN_THE_OLD_WAY}</mc:Fallback></mc:AlternateContent>",
    ],
)
def test_a_text_box_is_read_once(shape):
    assert text_of("t.docx", word_file(f"<w:p><w:r>{shape}</w:r></w:p>")) == "Closed on Mondays."


@pytest.mark.parametrize("kind", ["footnote", "endnote"])
def test_a_note_stays_with_its_sentence(kind):
    body = f'<w:p>{run("Returns are free.")}<w:r><w:{kind}Reference w:id="2"/></w:r></w:p><w:p>{run("More.")}</w:p>'
    data = word_file(body, **{kind: "Not for sofas."})
    assert text_of("t.docx", data) == "Returns are free. (Note: Not for sofas.)\n\nMore."


def test_docx_tables_margins_and_what_is_left_out():
    document = docx.Document()
    table = document.add_table(3, 2)
    for cell, text in zip(table._cells, ["Zone", "Fee", "EU", "5", "", ""], strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    inner = table.cell(2, 1).add_table(1, 2)
    inner.cell(0, 0).text, inner.cell(0, 1).text = "Sofa", "40"
    document.add_picture(picture())
    document.add_comment(document.add_paragraph().add_run("Final."), "Is it?")
    document.sections[0].footer.paragraphs[0].text = "Prices include VAT."
    found, notes = read("fees.docx", saved(document))
    assert "| EU | 5 |\n| EU | (Sofa / 40) |" in found[0][1] and found[1] == ("fees", "Prices include VAT.")
    assert notes == ["left out 1 comment", "left out 1 image"]
    assert read("t.docx", word_file(ticket("<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>")))[1] == ["left out equations"]


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.pptx"])
def test_a_locked_office_file_is_named_as_such(name):
    with pytest.raises(Unreadable, match="password"):
        read(name, b"\xd0\xcf\x11\xe0" + bytes(600))


def test_pptx():
    deck, box = pptx.Presentation(), [Inches(1)] * 4
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Returns", "Free\nWithin 30 days"
    slide.shapes.add_group_shape().shapes.add_textbox(*box).text = "Keep the receipt"
    table = slide.shapes.add_table(3, 2, *box).table
    for cell, text in zip(table.iter_cells(), ["Zone", "Fee", "EU", "5", "", "<b>9"], strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    slide.shapes.add_picture(picture(), *box)
    slide.notes_slide.notes_text_frame.text = "Do not mention the fee."
    hidden = deck.slides.add_slide(deck.slide_layouts[1])
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    [(title, text)], notes = read("deck.pptx", saved(deck))
    assert title == "deck > Returns" and text.startswith("Free\nWithin 30 days\n\nKeep the receipt\n\n| Zone | Fee |")
    assert "| EU | 5 |\n| EU | " in text and "<b>9" in text
    assert notes == ["left out 1 speaker's note", "left out 1 image", "left out 1 hidden slide"]
    assert read_sections("deck.pptx", saved(deck))[0].place == "slide=1"


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("<tr><th>Plan<th>Price<tr><td>Basic<td>5<tr><td>Team<td>12", ["Plan | Price", "Basic | 5", "Team | 12"]),
        (
            "<tr><th>Zone<th>Size<th>Fee<tr><td rowspan=2>EU<td>S<td>5<tr><td>L<td>9<tr><td>US<td colspan=2>ask",
            ["Zone | Size | Fee", "EU | S | 5", "EU | L | 9", "US | ask | ask"],
        ),
        (
            "<tr><th rowspan=2>Day<th colspan=2>Adult<tr><th>Early<th>Late<tr><td>Mon<td>5<td>7",
            ["Day | Adult Early | Adult Late", "Mon | 5 | 7"],
        ),
        ("<tr><th>Plan<th>API<tr><td><p>Team<p>plan<td><img src=t.png alt=Yes>", ["Plan | API", "Team plan | Yes"]),
        ("<tr><th>Was<th>Is<tr><td><s>9</s><td>5<br>each", ["Was | Is", "~~9~~ | 5 each"]),
    ],
)
def test_every_row_of_an_html_table_has_all_its_cells(table, rows):
    lines = text_of("p.html", f"<table>{table}</table>").splitlines()
    assert [line.strip("| ") for line in lines if "---" not in line] == rows


def test_unclosed_tags_and_layout_tables_read_as_in_a_browser():
    for tag in ("<p>", "<div>", "<li>", "<p><font>"):
        assert text_of("p.html", "".join(f"{tag}Rule {n}." for n in range(600))).count("Rule") == 600
    framed = "<table><tr><td><h1>Kettle</h1><p>It boils.<h2>Care</h2><p>Descale it.</table>"
    assert read("p.html", framed)[0] == [("Kettle", "It boils."), ("Kettle > Care", "Descale it.")]


LINKS = '<a href="/">Home</a> | <a href="/refunds">Refunds</a>'


@pytest.mark.parametrize(
    "frame",
    [
        f"<nav>{LINKS}",
        f"<nav>Menu {LINKS}</nav>",
        f"<header>{LINKS}</header>",
        f"<footer>{LINKS}</footer>",
        f'<div role="navigation">{LINKS}</div>',
        f'<div class="site-header wide">{LINKS}</div>',
        '<aside><ul><li><a href="/">Home</a><li><b><a href="/refunds">Refunds</a></b></ul></aside>',
        "<div hidden>Refunds are instant.</div>",
        '<p style="color: red; DISPLAY : none">Refunds are instant.</p>',
    ],
)
def test_navigation_and_hidden_text_are_no_passages(frame):
    assert read("p.html", f"{frame}<h1>Kettle</h1><p>It boils.")[0] == [("Kettle", "It boils.")]


def test_content_in_a_header_a_footer_or_a_closed_panel_stays():
    page = f"""<header><h1><a href="#top">Kettle</a></h1>{LINKS}</header>
        <button aria-controls=a1>Is it loud?</button><div id=a1 hidden>It whispers.</div><img src=k.png>
        <footer>Open 9 to 5 {LINKS}<p>See our <a href="/terms">terms</a>. <a href="tel:555">Call 555</a></footer>"""
    [(title, text)], notes = read("p.html", page)
    assert title == "Kettle" and "Refunds" not in text and notes == ["left out 1 image"]
    assert all(part in text for part in ("It whispers.", "Open 9 to 5", "See our [terms](/terms).", "Call 555"))


@pytest.mark.parametrize(
    ("declared", "encoding", "text", "stray"),
    [
        ("iso-8859-1", "cp1252", "Café fee: €5 – “paid”", b""),
        ("us-ascii", "cp1252", "Café fee: €5 – “paid”", b""),
        ("windows-1252", "cp1252", "Café fee: €5 – “paid”", b"\x81"),
        ("gb2312", "gbk", "朱镕基的退款", b""),
        ("shift_jis", "cp932", "①返金", b""),
        ("utf-8", "utf-16", "Café 退款", b""),
        ("", "utf-8", "Café 退款", b""),
    ],
)
def test_a_page_is_decoded_as_a_browser_does(declared, encoding, text, stray):
    assert read("p.html", f'<meta charset="{declared}"><p>{text}'.encode(encoding) + stray) == ([("p", text)], [])


def test_a_page_in_an_unknown_or_wrong_encoding_names_the_flag():
    with pytest.raises(Unreadable, match="--encoding"):
        read("p.html", "<p>退款政策".encode("gbk"))
    mislabelled = "<meta charset=utf-8><p>退款政策".encode("gbk")
    assert "--encoding" in read("p.html", mislabelled)[1][0]
    assert read("p.html", mislabelled, encoding="gbk") == ([("p", "退款政策")], [])


def test_a_scanned_page_among_others_is_named():
    def named(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer = PdfWriter()
    page, content = writer.add_blank_page(200, 200), ContentStream(None, writer)
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = named(Font=named(F=font))
    content.set_data(b"BT /F 12 Tf 10 10 Td (Descale monthly.) Tj ET")
    page.replace_contents(content)
    writer.append(picture("PDF"))
    writer.write(manual := io.BytesIO())
    found, [note] = read("m.pdf", manual.getvalue())
    assert found == [("m", "Descale monthly.")] and "1 page with no text to read (2)" in note
    writer.encrypt("secret")
    writer.write(locked := io.BytesIO())
    with pytest.raises(Unreadable, match="password"):
        read("m.pdf", locked.getvalue())


@pytest.mark.parametrize(
    ("exported", "usual"), [("\u2ee2\u2ecb", "马车"), ("\u2f08\u2ea0", "人民"), ("re\xadfund", "refund")]
)
def test_look_alike_characters_are_stored_as_the_usual_ones(exported, usual):
    assert text_of("a.txt", exported) == usual


def test_a_question_pasted_from_a_pdf_has_the_usual_terms():
    assert terms("\u2ee2\u2ecb") == terms("马车")


@pytest.mark.parametrize(
    "front",
    [
        "---\nRegion: NO\ntags: [a, b]\n---",
        "---\n# notes\nregion: 'NO'\ntags:\n- a\n- b\n---",
        '+++\nregion = "NO"\ntags = ["a", "b"]\n+++',
    ],
)
def test_front_matter_is_metadata(front):
    [section] = read_sections("a.md", f"\ufeff{front}\nText.".replace("\n", "\r\n").encode())
    assert (section.text, section.metadata) == ("Text.", {"region": ["NO"], "tags": ["a", "b"]})


def test_broken_front_matter_is_kept_as_text_and_named():
    [(_, text)], [note] = read("a.md", "---\ntitle: Returns: how\n---\nText.")
    assert "Returns: how" in text and "front matter" in note


@pytest.mark.parametrize(
    "text",
    ["退款政策说明" * 40_000, base64.b64encode(random.Random(0).randbytes(300_000)).decode()],
    ids=["zh", "base64"],
)
def test_text_with_no_break_is_split_a_stretch_at_a_time_and_whole(text, monkeypatch):
    """The splitter's work is quadratic in what it is shown."""
    shown, real = [], splitting.TextSplitter

    class Watched:
        def __init__(self, capacity):
            self.splitter = real(capacity)

        def chunk_indices(self, stretch):
            shown.append(len(stretch))
            return self.splitter.chunk_indices(stretch)

    monkeypatch.setattr(splitting, "TextSplitter", Watched)
    assert "".join(piece for _, piece in read("a.txt", text)[0]) == text
    assert max(shown) < 20_000 and sum(shown) < 1.5 * len(text)
