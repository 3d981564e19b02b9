"""Files as people save them, and the `kb` kb_commands."""

import io
import json
import subprocess
import sys
from datetime import datetime

import docx
import openpyxl
import pytest

from gateway.cli import kb_commands
from gateway.config import build_config
from gateway.knowledge.formats.file import Unreadable
from gateway.knowledge.readers import read_sections
from gateway.knowledge.splitting import Piece, split
from gateway.upstream.tokenizers import load_tokenizer

FAQ = 'question,answer\nDo you ship abroad?,"Yes, to 12 countries."\n能开发票吗？,"可以。\n请留邮箱。"\n'
FAQ_PASSAGES = [("Do you ship abroad?", "Yes, to 12 countries."), ("能开发票吗？", "可以。\n请留邮箱。")]
GUIDE = "# Guide\n\nIntro.\n\n## Setup\n\n```\n# not a heading\n```\n\n### 安装\n\n运行它。\n"
RECORDS = '{"id": "a", "title": "标题", "text": "One."}\n{"id": 2, "text": "Two."}\n'


def passages(name, data, encoding=None, size=250):
    data = data.encode() if isinstance(data, str) else data
    return [piece[:2] for section in read_sections(name, data, encoding) for piece in split(section, size)]


def saved(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_markdown_passages_carry_their_headings():
    assert passages("g.md", GUIDE) == [
        ("Guide", "Intro."),
        ("Guide > Setup", "```\n# not a heading\n```"),
        ("Guide > Setup > 安装", "运行它。"),
    ]
    assert passages("g.md", "---\ntitle: 'Manual'\n---\n## Use\nPress it.") == [("Manual > Use", "Press it.")]


@pytest.mark.parametrize("sentence", ["Sentence number {} says little. ", "第{}句话没有说什么。"])
@pytest.mark.parametrize("size", [100, 250])
def test_long_text_is_cut_at_sentences_and_loses_nothing(sentence, size):
    text = "".join(map(sentence.format, range(300)))
    texts = [piece.text for piece in split(Piece("Title", text), size)]
    assert "".join(texts).replace(" ", "") == text.replace(" ", "")
    assert all(piece[-1] in ".。" for piece in texts)
    assert all(0.7 * size < load_tokenizer().count(piece) < 1.3 * size for piece in texts[:-1])


def test_a_long_table_repeats_its_column_names():
    table = "| Model | Price |\n|---|---|\n" + "".join(f"| Kettle {n} | {n} euros |\n" for n in range(200))
    found = passages("prices.md", table)
    assert len(found) > 3 and all(text.startswith("| Model | Price |\n") for _, text in found)


@pytest.mark.parametrize(("name", "text"), [("f.csv", FAQ), ("g.MD", GUIDE), ("r.jsonl", RECORDS), ("t.txt", GUIDE)])
@pytest.mark.parametrize(("encoding", "named"), [("utf-8-sig", None), ("utf-16", None), ("gbk", "gbk")])
def test_files_from_windows_give_the_same_passages(name, text, encoding, named):
    assert passages(name, text.replace("\n", "\r\n").encode(encoding), named) == passages(name, text) != []


@pytest.mark.parametrize(
    "text",
    [
        FAQ,
        FAQ.replace(",a", ";a").replace(',"', ';"'),
        "sep=;\n" + FAQ.replace(",a", ";a").replace(',"', ';"'),
        FAQ.replace(",a", "\ta").replace(',"', '\t"'),
        "Our FAQ,\n,\n" + FAQ.replace("question,answer", " Question , ANSWER,") + ",\n\n",
        FAQ.replace("question,answer", "问题,答案"),
    ],
)
def test_csv_as_spreadsheets_save_it(text):
    assert passages("faq.csv", text) == FAQ_PASSAGES


def test_tables_with_other_columns_or_no_header_keep_every_cell():
    assert passages("p.csv", "Model,Price\nAurora,39\n") == [("Aurora", "Model: Aurora\nPrice: 39")]
    assert [text for _, text in passages("p.csv", "Open?,Yes\nFree?,No\n")] == ["Open?\nYes", "Free?\nNo"]


def test_xlsx():
    book = openpyxl.Workbook()
    for row in (["Our FAQ"], [], ["Question", "Answer"], *FAQ_PASSAGES):
        book.active.append(row)
    sheet = book.create_sheet()
    sheet.append(["Offer", "Discount", "Until"])
    sheet.append(["Spring", 0.15, datetime(2030, 4, 1)])
    sheet["B2"].number_format = "0%"
    offer = ("Spring", "Offer: Spring\nDiscount: 15%\nUntil: 2030-04-01")
    assert passages("faq.xlsx", saved(book)) == [*FAQ_PASSAGES, offer]


def test_html_and_docx():
    page = "<title>Help</title><nav>Home</nav><script>x()</script><h2>Returns</h2><p>Free &amp; easy.</p>"
    assert passages("h.html", page) == [("Help > Returns", "Free & easy.")]
    document = docx.Document()
    document.add_heading("Returns")
    document.add_paragraph("Free.")
    document.add_table(1, 1).cell(0, 0).text = "30 days"
    assert passages("help.docx", saved(document)) == [("help > Returns", "Free.\n\n| 30 days |\n| --- |")]


def test_pdf_passages_know_their_page():
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer = PdfWriter()
    writer.add_blank_page(200, 200)
    writer.write(scan := io.BytesIO())
    page, content = writer.add_blank_page(200, 200), ContentStream(None, writer)
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = named(Font=named(F=font))
    content.set_data(b"BT /F 12 Tf 10 10 Td (Descale monthly.) Tj ET")
    page.replace_contents(content)
    writer.write(manual := io.BytesIO())
    assert read_sections("m.pdf", manual.getvalue())[1] == Piece("m", "Descale monthly.", "page=2")
    with pytest.raises(Unreadable, match="OCR"):
        read_sections("m.pdf", scan.getvalue())


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", "保价".encode("gbk"), "--encoding gbk"),
        ("a.jsonl", b'{"text": "x"}\n{"id": 1}', "line 2 has no `text`"),
        ("a.jsonl", b"[\n", "line 1 is not JSON"),
        ("a.csv", b'q,a\nx,"open\ny,z\n', "unpaired"),
        ("a.xlsx", b"text", "not a valid xlsx"),
        ("a.png", b"", "its type"),
    ],
)
def test_an_unreadable_file_has_its_cause(name, data, cause):
    with pytest.raises(Unreadable, match=cause):
        read_sections(name, data)


async def test_files_of_one_name_stay_apart_and_a_broken_one_keeps_its_passages(db, tmp_path):
    config = build_config({"db": db, "upstream": "http://127.0.0.1:9/v1"})

    async def add(path):
        return await kb_commands.add(config, [tmp_path / path], "default", None, False)

    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "faq.jsonl").write_text(RECORDS, encoding="utf-8")
        assert (await add(f"{folder}/faq.jsonl")).added == 1
    assert (await add("two")).unchanged == 1
    (tmp_path / "two/faq.jsonl").write_text("{")
    report = await add("two")
    assert list(report.failed) == ["two/faq.jsonl"] and report.passages_removed == 0


def test_the_commands(tmp_path, db):
    def run(*arguments, status=0):
        command = [sys.executable, "-m", "gateway", *map(str, arguments), "--db", db]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    (docs := tmp_path / "docs").mkdir()
    (docs / "faq.csv").write_text(FAQ, encoding="utf-8")
    (docs / "old.txt").write_bytes("保价".encode("gbk"))
    (tmp_path / "chat.json").write_text('[{"role": "user", "content": "ship abroad?"}]')
    added = run("kb", "add", docs, status=1)
    assert "Cannot read docs/old.txt" in added and "1 added, 1 failed" in added
    assert "12 countries" in run("kb", "search", "ship", "abroad")
    assert "12 countries" in run("preview", tmp_path / "chat.json", "--mode", "rag")
    assert "no document 'nothing'" in run("kb", "remove", "docs/faq.csv", "nothing", status=2)
    assert "2 removed" in run("kb", "remove", docs)
    assert json.loads(run("kb", "list", "--json"))[0]["passages"] == 0
