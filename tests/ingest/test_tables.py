"""The table readers by themselves: bytes in, cells out."""

import csv
import datetime
import gzip
import io
import re
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from arcuate.assets.ingest.readers.refusals import Unreadable
from arcuate.assets.ingest.readers.tables import NoHeader, delimited, read_sheets


def score(row):
    return len({"id", "eye", "md"} & {cell.strip(' "') for cell in row})


def rows_below(sheet):
    """The cells below the header by row number, having checked that every row is accounted for."""
    rows = {}
    for chunk in sheet.chunks(set()):
        columns = [column.cast(pa.string()).to_pylist() for column in chunk.columns]
        rows |= zip(chunk.rows.tolist(), map(list, zip(*columns, strict=True)), strict=True)
    assert sheet.count_rows() == len(sheet.above) + bool(sheet.header) + len(rows)
    return dict(sorted(rows.items()))


def widths(sheet):
    found = {}
    for chunk in sheet.chunks(set()):
        for place, row in enumerate(chunk.rows):
            found[row] = len(sheet.header) if chunk.widths is None else chunk.widths[place]
    return [found[row] for row in sorted(found)]


def read_text(folder, content, name="a.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (sheet,) = read_sheets(folder / name, score)
    return sheet


@pytest.mark.parametrize(
    ("text", "header", "first"),
    [
        ("id;eye;MD, dB\n1;OD;-1.5\n", ["id", "eye", "MD, dB"], ["1", "OD", "-1.5"]),
        ("id;eye;MD, dB\n1;OD;-1,5\n", ["id", "eye", "MD, dB"], ["1", "OD", "-1,5"]),
        ('id;eye;"MD, dB"\n1;OD;-1,5\n', ["id", "eye", "MD, dB"], ["1", "OD", "-1,5"]),
        ("id;MD, dB\n1;-1,5\n2;0,25\n", ["id", "MD, dB"], ["1", "-1,5"]),
        ("id,note; free\n1,ok\n", ["id", "note; free"], ["1", "ok"]),
        ("id\tName, first\teye\n1\tDoe, Jo\tOD\n", ["id", "Name, first", "eye"], ["1", "Doe, Jo", "OD"]),
        ('id\t"Name, first"\n1\tDoe, Jo\n', ["id", "Name, first"], ["1", "Doe, Jo"]),
        ("id\tName, first\n1\tDoe, Jo\n", ["id", "Name, first"], ["1", "Doe, Jo"]),
        ("id;Name, first\n1;Doe, Jo\n", ["id", "Name, first"], ["1", "Doe, Jo"]),
        ("id,eye\n1,OD\0\n" + "2,OS\n" * 50, ["id", "eye"], ["1", "OD\0"]),
        ("id,codes\n1,a|b|c|d\n", ["id", "codes"], ["1", "a|b|c|d"]),
        ("id\nP1\nP2\n", ["id"], ["P1"]),
        ("id\nP1, moved\nP2\nP3\n", ["id"], ["P1"]),
        ("id\nP1; moved\nP2\nP3\n", ["id"], ["P1"]),
        ("sep=;\nid;eye\n1;OD\n", ["id", "eye"], ["1", "OD"]),
        ('id,"Mean\ndeviation"\n1,2\n', ["id", "Mean deviation"], ["1", "2"]),
        ("id,name,eye\n'1,O'Neil,OD'\n", ["id", "name", "eye"], ["'1", "O'Neil", "OD'"]),
        ("id,folder,eye\n1,C:\\a\\,OD\n", ["id", "folder", "eye"], ["1", "C:\\a\\", "OD"]),
    ],
)
def test_the_separator_is_found(tmp_path, text, header, first):
    sheet = read_text(tmp_path, text)
    assert (sheet.header, next(iter(rows_below(sheet).values()))) == (header, first)


def test_titles_and_blank_rows_are_kept_with_their_numbers(tmp_path):
    sheet = read_text(tmp_path, '"Export,\nof June";x\n\nid;eye\n\n1;OD')
    assert sheet.above == {1: ["Export,\nof June", "x"], 2: []}
    assert rows_below(sheet) == {4: ["", ""], 5: ["1", "OD"]}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,OD,\n2,OD,\n3,OD,x\n4,OD\n", [2, 2, 3, 2]),
        ("1,OD\n2,OD,\n3,OD\n4\n", [2, 3, 2, 1]),
        ("1\n2\n3,OD\n", [1, 1, 2]),
    ],
)
def test_a_trailing_separator_is_harmless_only_if_most_rows_have_it(tmp_path, rows, expected):
    assert widths(read_text(tmp_path, "id,eye\n" + rows)) == expected


@pytest.mark.parametrize("newline", ["\n", "\r", "\r\n"])
def test_an_open_quote_is_refused(tmp_path, newline):
    with pytest.raises(Unreadable, match="row 2 opens a quote"):
        rows_below(read_text(tmp_path, 'id,eye\n1,"OD\n2,OS\n'.replace("\n", newline)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("last_row", ["Zoë,OD", "Zoë", "Zoë,OD,x"])
def test_the_first_accent_may_come_late(tmp_path, encoding, last_row):
    text = "id,eye\n" + f"{'1' * 1000},OD\n" * 3000 + last_row
    assert rows_below(read_text(tmp_path, text.encode(encoding)))[3002][0] == "Zoë"


def test_a_file_without_a_header_counts_all_its_filled_rows(tmp_path):
    with pytest.raises(NoHeader) as raised:
        read_text(tmp_path, '1;"a\nb"\n\n;\n' * 40_000)
    assert raised.value.rows == 40_000


def test_the_count_shows_a_row_that_the_parser_lost(tmp_path, monkeypatch):
    open_csv = delimited.pacsv.open_csv
    monkeypatch.setattr(delimited.pacsv, "open_csv", lambda *args: (batch[1:] for batch in open_csv(*args)))
    sheet = read_text(tmp_path, "id,eye\n1,OD\n2,OS\n")
    assert (sum(len(chunk.rows) for chunk in sheet.chunks(set())), sheet.count_rows()) == (1, 3)


CELLS = st.sampled_from(
    ["", " ", "1", "1,5", "a;b", "Zoë", "O'Neil", '5" disc', "C:\\a\\", "a\nb", "a\r\nb", "a\r", "\nb"]
)


@seed(0)
@settings(max_examples=200)
@given(
    titles=st.lists(st.sampled_from([[], ["Export, of June"], ['A "wrapped"\ntitle', "x"]]), max_size=3),
    header=st.sampled_from([["id", "eye", "md"], ["id", "eye", "a\nnote"]]),
    records=st.lists(st.lists(CELLS, max_size=4), max_size=30),
    separator=st.sampled_from(delimited.SEPARATORS),
    newline=st.sampled_from(["\n", "\r", "\r\n"]),
    ends_in_newline=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    is_zipped=st.booleans(),
)
def test_every_row_of_a_sound_file_is_read_and_counted(
    tmp_path_factory, titles, header, records, separator, newline, ends_in_newline, encoding, is_zipped
):
    def line(cells):
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    # A wrapped row with a row's worth of separators on a later line is refused as an open quote.
    records = [cells for cells in records if not re.search("[\r\n]", "".join(cells[:-1]))]
    lines = [line(cells) for cells in (*titles, header, *records)]
    content = (newline.join(lines) + (newline if ends_in_newline or not lines[-1] else "")).encode(encoding)
    folder = tmp_path_factory.mktemp("text")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 128)
        patch.setattr(delimited, "SCAN_BYTES", 128)
        sheet = read_text(folder, gzip.compress(content), "a.csv.gz") if is_zipped else read_text(folder, content)
        rows = rows_below(sheet)
    assert list(sheet.above.values()) == titles
    assert list(rows) == list(range(len(titles) + 2, len(lines) + 1))
    assert [row[0].split() for row in rows.values()] == [(cells or [""])[0].split() for cells in records]


def test_parquet_is_counted_by_its_footer(tmp_path):
    pq.write_table(pa.table({"id": [123456789012.0, 2.0], "md": [-1.5, None]}), tmp_path / "a.parquet")
    (sheet,) = read_sheets(tmp_path / "a.parquet", score)
    assert rows_below(sheet) == {1: ["123456789012", "-1.5"], 2: ["2", None]}
    assert next(sheet.chunks({1})).columns[1].type == pa.float32()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        worksheet = book.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    return book


def read_book(folder, book):
    book.save(folder / "a.xlsx")
    return read_sheets(folder / "a.xlsx", score)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.28, "0%", "28%"),
        (1, "0%", "100%"),
        (0, "0.00%", "0%"),
        (-0.285, "0.0%;[Red]-0.0%", "-28.5%"),
        (0.1 + 0.2, "0%", "30%"),
        (28, '0"%"', "28%"),
        (28, "0\\%", "28%"),
        (28, "0_%", "28"),
        ("n/a", "0%", "n/a"),
        (True, "0%", "True"),
        (None, "0%", ""),
        (42, "000000", "42"),
        (datetime.date(2020, 6, 15), "yyyy-mm-dd", "2020-06-15"),
        (datetime.time(9, 30), "h:mm", "09:30:00"),
        ("#DIV/0!", "General", "#DIV/0!"),
    ],
)
def test_a_workbooks_cell_as_text(tmp_path, value, number_format, text):
    book = workbook(data=[[], [None, "id", "md"], [None, 0.5, value]])
    book["data"]["C3"].number_format = book["data"]["AB9"].number_format = number_format
    (sheet,) = read_book(tmp_path, book)
    assert rows_below(sheet) == {3: ["", "0.5", text]}


def test_percents_are_found_in_cells_without_addresses(tmp_path):
    book = workbook(data=[["id", "md"], [0.5, 0.28]])
    book["data"]["B2"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb' r="\w+"', b"", source.read(name)))
    assert rows_below(read_sheets(tmp_path / "b.xlsx", score)[0]) == {2: ["0.5", "28%"]}


def test_every_sheet_is_returned_with_the_workbooks_day_zero(tmp_path):
    book = workbook(about=[["id", "The record number"]], empty=[], data=[["Title"], ["id", "eye"], [], [1, "OD"]])
    book["data"].sheet_state = "hidden"
    about, empty, data = read_book(tmp_path, book)
    assert (about.header, about.above, rows_below(about)) == ([], {1: ["id", "The record number"]}, {})
    assert (empty.header, empty.above, rows_below(empty)) == ([], {}, {})
    assert (data.above, rows_below(data)) == ({1: ["Title", ""]}, {3: ["", ""], 4: ["1", "OD"]})
    assert data.day_zero == datetime.date(1899, 12, 30)
    book.epoch = CALENDAR_MAC_1904
    assert read_book(tmp_path, book)[2].day_zero == datetime.date(1904, 1, 1)


def test_a_workbook_without_a_header_counts_its_filled_rows(tmp_path):
    with pytest.raises(NoHeader) as raised:
        read_book(tmp_path, workbook(one=[[1, 2], [], [3, 4]], two=[[5]]))
    assert raised.value.rows == 3
