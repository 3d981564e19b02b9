"""CSV and xlsx rows keep their columns' names, their sheet, and the text that their cells show."""

from datetime import datetime, time, timedelta

import pytest
from openpyxl.comments import Comment

from gateway.knowledge.formats.file import Unreadable
from tests.support.documents import read, saved, text_of, with_part_changed, workbook

ROWS = "Kettle,25,in stock\nToaster,40,sold out\nBlender,60,in stock\n"
NAMED = [f"Product: {a}\nPrice: {b}\nIn stock?: {c}" for a, b, c in (row.split(",") for row in ROWS.splitlines())]
HEADER = "Product,Price,In stock?\n"


def texts(table, **options):
    found, notes = read("t.csv", table, **options)
    return [text for _, text in found], notes


def test_a_table_with_no_header_loses_no_row_and_names_the_flag():
    found, [note] = texts(ROWS)
    assert found == [row.replace(",", "\n") for row in ROWS.splitlines()]
    assert "row 1 (Kettle, 25, in stock)" in note and "--header 1" in note
    assert texts(ROWS, header_row=0) == (found, [])


@pytest.mark.parametrize(
    "title",
    [
        "",
        "Price list,March\n",
        "Price list,March,\n,,\n",
        "Price list,,2026\n",
        "Acme,Price list,March\n",
        "Acme\nPrice list\n\n",
    ],
)
def test_the_header_is_found_under_a_title_which_is_kept(title):
    found, notes = texts(title + HEADER + ROWS)
    assert found[-3:] == NAMED and len(found) == 3 + bool(title) and len(notes) == bool(title)
    assert not title or "Price list" in found[0]


def test_a_title_above_bare_data_is_no_header():
    found, [note] = texts("Price list,March\n" + ROWS)
    assert found[:2] == ["Price list\nMarch", "Kettle\n25\nin stock"] and "--header 2" in note


@pytest.mark.parametrize(
    ("table", "first"),
    [
        ("Plan,2025,2026\nBasic,5,6\nTeam,12,14\n", "Plan: Basic\n2025: 5\n2026: 6"),
        (",Adults,Children\nDay,12,6\nWeek,40,20\n", "Day\nAdults: 12\nChildren: 6"),
        ("Product,Price\nKettle,25,steel\nToaster,40,red\n", "Product: Kettle\nPrice: 25\nsteel"),
        ("商品,售价,有货吗？\n水壶,25元,是\n烤箱,40元,否\n", "商品: 水壶\n售价: 25元\n有货吗？: 是"),
        ("Shop,Can I park there for free?\nLeeds,yes\nYork,no\n", "Shop: Leeds\nCan I park there for free?: yes"),
        ("Item,Weight\n,kg\nKettle,1\nToaster,2\n", "Item: Kettle\nWeight kg: 1"),
        (
            ",Adult,,Child,\nTicket,Am,Pm,Am,Pm\nDay,8,9,4,5\n",
            "Ticket: Day\nAdult Am: 8\nAdult Pm: 9\nChild Am: 4\nChild Pm: 5",
        ),
        ("```csv\nItem,Price\nKettle,25\n```\n", "Item: Kettle\nPrice: 25"),
        ("Artikel;Preis\nKessel;25,50 €\nToaster;40,00 €\n", "Artikel: Kessel\nPreis: 25,50 €"),
    ],
)
def test_headers_of_other_kinds(table, first):
    assert first in texts(table)[0]


def test_a_data_row_that_looks_like_an_faq_header_is_data():
    found, _ = texts("Field,Type\nid,integer\ntitle,text\nprice,decimal\n")
    assert found == ["Field: id\nType: integer", "Field: title\nType: text", "Field: price\nType: decimal"]
    assert any("integer" in text for text in texts("id,integer\ncost,decimal\ntitle,text\nage,small\n")[0])


def test_a_first_row_that_may_be_either_is_kept_and_named_until_the_flag_settles_it():
    table = "France,Paris\nSpain,Madrid\nItaly,Rome\n"
    found, [note] = texts(table)
    assert "France, Paris" in found and "--header 1 or --header none" in note
    assert texts(table, header_row=0) == (["France\nParis", "Spain\nMadrid", "Italy\nRome"], [])
    assert texts("\n" + table, header_row=2) == (["France: Spain\nParis: Madrid", "France: Italy\nParis: Rome"], [])
    with pytest.raises(Unreadable, match="row 9"):
        texts(table, header_row=9)


def test_a_second_table_has_its_own_names_but_a_gap_starts_none():
    assert texts(HEADER + ROWS + "\nZone,Days\nEU,3\nUS,7\n")[0] == [*NAMED, "Zone: EU\nDays: 3", "Zone: US\nDays: 7"]
    assert texts(HEADER + ROWS.replace("\n", "\n\n"))[0] == NAMED
    found, [note] = texts(HEADER + ROWS + "\nMixer,on request,soon\nJuicer,70,in stock\nGrill,90,in stock\n")
    assert len(found) == 6 and all(text.startswith("Product: ") for text in found) and "row 6 (Mixer" in note


def test_rows_carry_their_sheet_and_their_merged_cells():
    rows = [["Prices"], ["Zone", "Ticket", "Price"], ["North", "Day", 5], [None, "Week", 20]]
    book = workbook(Adults=rows, Children=rows)
    for sheet in book:
        sheet.merge_cells("A1:C1")
        sheet.merge_cells("A3:A4")
    found, _ = read("t.xlsx", saved(book))
    week = "Zone: North\nTicket: Week\nPrice: 20"
    assert [title for title, text in found if text == week] == ["Adults > North", "Children > North"]


@pytest.mark.parametrize("corner", [("Ticket", None), (None, "Ticket")])
def test_a_header_of_two_rows(corner):
    top, second = [corner[0], "Adult", None, "Child", None], [corner[1], "Early", "Late", "Early", "Late"]
    book = workbook(Sheet1=[top, second, ["Day", 8, 9, 4, 5], ["Week", 30, 35, 15, 18]])
    for cells in ("B1:C1", "D1:E1", *["A1:A2"] * bool(corner[0])):
        book.active.merge_cells(cells)
    expected = "Ticket: Day\nAdult Early: 8\nAdult Late: 9\nChild Early: 4\nChild Late: 5"
    assert read("t.xlsx", saved(book))[0][0] == ("Day", expected)


def one_cell(value, code):
    book = workbook(Sheet1=[["Item", "Value"], ["x", value]])
    book.active["B2"].number_format = code
    return saved(book)


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (1299.5, '"$"#,##0.00', "$1,299.50"),
        (1299.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$1,299.50"),
        (1299.5, "#,##0.00\\ [$€-407]", "1,299.50 €"),
        (2134, "00000", "02134"),
        (5551234567, "(000) 000-0000", "(555) 123-4567"),
        (4006381333931, "General", "4006381333931"),
        (0.15, "0.0%_)", "15.0%"),
        (-0.15, "0.0%;[Red](0.0%)", "(15.0%)"),
        (2, '0 "days"', "2 days"),
        (True, "General", "TRUE"),
        (datetime(2026, 3, 1), "mmm yyyy", "Mar 2026"),
        (datetime(2026, 3, 4), "dd/mm/yy", "2026-03-04"),
        (datetime(2026, 3, 4, 9, 30), "m/d/yy h:mm", "2026-03-04 09:30"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
        (time(17, 30), "h:mm AM/PM", "5:30 PM"),
    ],
)
def test_a_cell_reads_as_it_shows(value, code, shown):
    assert text_of("t.xlsx", one_cell(value, code)) == f"Item: x\nValue: {shown}"


@pytest.mark.parametrize(("number", "shown"), [(31, "2026-03-01"), (57, "2026年3月"), (58, "3月1日")])
def test_the_built_in_dates_of_chinese_excel(number, shown):
    data = with_part_changed(one_cell(46082, "0.00"), "xl/styles.xml", b'numFmtId="2"', b'numFmtId="%d"' % number)
    assert text_of("t.xlsx", data) == f"Item: x\nValue: {shown}"


def test_what_a_sheet_hides_or_cannot_show_is_named():
    rows = [["Item", "Price", "Cost"], ["Kettle", 25, 9], ["Old kettle", 15, 7], ["Both", "=B2+B3", 16]]
    book = workbook(Sheet1=rows, Secret=[["x"]])
    sheet = book["Sheet1"]
    book["Secret"].sheet_state = "hidden"
    sheet.column_dimensions["C"].hidden = sheet.row_dimensions[3].hidden = True
    sheet["A2"].comment = Comment("Check this", "A")
    found, notes = read("t.xlsx", saved(book))
    assert [text for _, text in found] == ["Item: Kettle\nPrice: 25", "Item: Both"]
    assert all(
        what in " ".join(notes) for what in ("hidden row", "hidden column", "hidden sheet", "formula", "comment")
    )
    sheet.auto_filter.ref = "A1:C4"
    sheet.auto_filter.add_filter_column(0, ["Kettle", "Both"])
    assert "Old kettle" in text_of("t.xlsx", saved(book))
