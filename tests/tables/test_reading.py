import csv
import datetime as dt
import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowsight.app.check import check
from knowsight.errors import KnowsightError, TooLargeError
from knowsight.tables import grids, stored
from knowsight.tables.cell_formats import displayed
from knowsight.tables.mapping import mapping_path
from knowsight.tables.reading import Upload, read
from knowsight.tables.user_facts import UserFacts

CLEAN = 'id,name,price,maker\n00412,kettle,€12.50,Zoë\n00413,"lamp, tall",N/A,\n'
CELLS = {
    ("kettle", "id", "00412"),
    ("kettle", "name", "kettle"),
    ("kettle", "price", "€12.50"),
    ("kettle", "maker", "Zoë"),
    ("lamp, tall", "id", "00413"),
    ("lamp, tall", "name", "lamp, tall"),
    ("lamp, tall", "price", "N/A"),
}


def tables_of(data, name="t.csv"):
    return read(Upload(name, data.encode() if isinstance(data, str) else data)).tables()


def cells(tables):
    return {(thing.name, column.label, cell.value) for table in tables for thing, column, cell in table.facts()}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "id;name;price;maker\n00412;kettle;€12.50;Zoë\n00413;lamp, tall;N/A;\n",
        "sep=;\nid;name;price;maker\n00412;kettle;€12.50;Zoë\n00413;lamp, tall;N/A\n",
        "id\tname\tprice\tmaker\n00412\tkettle\t€12.50\tZoë\n00413\tlamp, tall\tN/A\t\n",
        "Stock list, spring,,\nExported,2024-05-01\n\n" + CLEAN,
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("id,name,price,maker", " ID , NAME,Price,MAKER"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(text):
    assert cells(tables_of(text)) == CELLS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_told_how_to_save(encoding):
    with pytest.raises(KnowsightError, match="CSV UTF-8"):
        tables_of(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "name,price\nkettle,3\nlamp,12,50\nmug,4\n"),
        ("t.csv", 'name,price\nkettle,3\n"lamp,12\nmug,4\n'),
        ("t.csv", "head,relation,tail,weight\na,b,c,1\na,b,d,heavy\n"),
        ("t.csv", "head,relation,tail\na,b,c\n,b,d\n"),
        ("t.jsonl", '{"name": "a", "price": 1}\n\n{"name": \n'),
    ],
)
def test_an_unreadable_row_is_reported_with_its_line(name, text):
    with pytest.raises(KnowsightError, match=f"{name}:3 "):
        tables_of(text, name)


def test_sources_count_the_lines_within_cells():
    [table] = tables_of('Title\n\nname,notes\nkettle,"two\nlines"\nlamp,x\n')
    assert [thing.source for thing in table.things] == ["t.csv:4", "t.csv:6"]


@pytest.mark.parametrize(
    "text",
    [
        "wine,made from,grape\n",
        "Subject;Predicate;Object\nwine;made from;grape\n",
        "tail,head,relation,state\ngrape,wine,made from,on\nplum,wine,made from,off\n",
    ],
)
def test_triples(text):
    [table] = tables_of(text)
    assert not table.has_rows
    assert cells([table]) == {("wine", "made from", "grape")}


def test_three_columns_are_not_always_triples():
    assert tables_of("animal,keeper,pen\notter,Ana,3\nlemur,Ana,4\n")[0].has_rows


def test_json_lines_keep_numbers_as_written():
    found = cells(tables_of('{"name": "mug", "price": 12.50, "tags": ["a", "b"], "note": null}', "t.jsonl"))
    assert found == {("mug", "name", "mug"), ("mug", "price", "12.50"), ("mug", "tags", "a; b")}


@pytest.mark.parametrize(
    ("value", "pattern", "shown"),
    [
        (412, "00000", "00412"),
        (12.5, '"€"#,##0.00', "€12.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (-3, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$(3.00)"),
        (0.125, "0%", "13%"),
        (0.1 + 0.2, "General", "0.3"),
        (5550142, "000-0000", "555-0142"),
        (2.5, '0.0" kg"', "2.5 kg"),
        (dt.datetime(2024, 5, 1, 14, 5), "dd/mm/yyyy h:mm AM/PM", "01/05/2024 2:05 PM"),
        (dt.date(2024, 5, 1), "d mmm yy", "1 May 24"),
        (True, "General", "TRUE"),
    ],
)
def test_cells_are_shown_as_a_spreadsheet_shows_them(value, pattern, shown):
    assert displayed(value, pattern) == shown


def test_a_workbook_with_several_sheets():
    book = workbook(
        Read=[["Notes"]], Stock=[["Stock"], [], ["sku", "name"], [412, "mug"]], Firms=[["name", "city"], ["A", "B"]]
    )
    book["Stock"]["A4"].number_format = "00000"
    stock, firms = tables_of(saved(book), "b.xlsx")
    assert (stock.things[0].id, stock.things[0].source, firms.things[0].source) == (
        "00412",
        "b.xlsx:Stock:4",
        "b.xlsx:Firms:2",
    )


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", b"0" * 100_000)
    monkeypatch.setattr(grids, "MAX_BYTES", 50_000)
    with pytest.raises(TooLargeError):
        tables_of(file.getvalue(), "b.xlsx")


CELL = st.text(st.characters(exclude_categories=["Cs", "Cc"], include_characters='\n",;'), max_size=8).map(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_every_cell_comes_back_as_written(rows, delimiter):
    body = [[f"thing {at}", *row] for at, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["name", "size", "notes"], *body])
    lines = "\n".join(json.dumps(dict(zip(["name", "size", "notes"], row, strict=True))) for row in body)
    expected = {
        (row[0], label, cell)
        for row in body
        for label, cell in zip(["name", "size", "notes"], row, strict=True)
        if cell
    }
    assert cells(tables_of(text.getvalue())) == cells(tables_of(lines, "t.jsonl")) == expected


@given(st.binary(max_size=60) | st.text('ab1,;"\n{}[]:', max_size=60).map(str.encode), st.sampled_from(grids.SUFFIXES))
def test_any_bytes_give_tables_or_one_clear_line(data, suffix):
    try:
        assert tables_of(data, f"t{suffix}")
    except KnowsightError as error:
        assert f"t{suffix}" in str(error)


@given(st.floats(allow_nan=False, allow_infinity=False), st.text('0#?.,%;"\\[]$-_*/Ea ', max_size=10))
def test_any_number_format_gives_text(value, pattern):
    assert isinstance(displayed(value, pattern), str)


@pytest.fixture
def museum(tmp_path):
    (tmp_path / "Photos").mkdir()
    for name in ("1998_12.jpg", "1998_12_3-back.JPG", "IMG 1998.12.3.png", "stray.jpg", "named.jpg"):
        (tmp_path / "Photos" / name).write_bytes(b"photo")
    path = tmp_path / "museum.csv"
    path.write_text(
        "ACCESSNO,OBJNAME,SECRET,IMAGEFILE\n1998.12,vase,hush,\n1998.12.3,vase,hush,\n7,cup,hush,C:\\scans\\named.jpg\n7,jug,hush,\n"
    )
    return path


def test_photos_go_to_the_longest_id_in_their_names(museum):
    reading = read(museum)
    assert [len(thing.photos) for thing in reading.tables()[0].things] == [1, 2, 1, 0]
    assert reading.photos.unmatched == ["stray.jpg"]


def test_an_upload_opens_no_file_that_it_names(example_photos):
    text = f"name,photo\ncat,{example_photos / 'cat.jpg'}\ndog,dog.jpg\n"
    [table] = read(Upload("t.csv", text.encode(), {"dog.jpg": b"pixels"})).tables()
    assert [thing.photos for thing in table.things] == [(), (b"pixels",)]


def test_check_writes_a_mapping_that_changes_nothing_until_edited(museum, capsys, tmp_path):
    before = UserFacts.load([museum])
    check([museum])
    shown = capsys.readouterr().out
    assert "stray.jpg" in shown and "7 (lines 4, 5)" in shown and "accession number" in shown
    assert before.refreshed().fingerprint == before.fingerprint

    mapping = mapping_path(museum)
    edited = (
        mapping.read_text()
        .replace("leave_out = []", 'leave_out = ["secret"]')
        .replace('OBJNAME = ""', 'OBJNAME = "object"')
    )
    mapping.write_text(edited)
    check([museum])
    assert mapping.read_text() == edited
    after = before.refreshed()
    stored.keep(after.tables, tmp_path / "built")
    assert ("cup", "object", "cup") in cells(after.tables) == cells(stored.kept(tmp_path / "built"))
    assert "hush" not in capsys.readouterr().out + (tmp_path / "built" / stored.FILE).read_text()

    museum.write_text(museum.read_text().replace("SECRET", "PRIVATE"))
    with pytest.raises(KnowsightError, match="leave_out"):
        after.refreshed()


def test_newer_formats_are_refused_by_name(museum, tmp_path):
    mapping_path(museum).write_text("format_version = 99")
    (tmp_path / stored.FILE).write_text('{"format_version": 99}')
    for source in (museum, tmp_path):
        with pytest.raises(KnowsightError, match="format version 99"):
            UserFacts.load([source])
