import pytest
from openpyxl import Workbook

from gitool import InputError, read_table

ROWS = [{"path": "a, b.png", "id": "007"}, {"path": "é.png", "id": "1.10"}]


@pytest.mark.parametrize(
    "text",
    [
        'path,id\n"a, b.png",007\né.png,1.10',
        "\ufeffPath;ID\r\na, b.png;007\r\né.png;1.10\r\n;\r\n",
        " PATH \tid \ra, b.png \t 007\r\re\u0301.png\t1.10\r",
        'Frames of the study, 2026\n\nPath:,all\npath, id,\n"a, b.png", 007,\n   \né.png,1.10,\n',
        "sep=|\nid|path\n007|a, b.png\nid|path\n1.10|é.png\x00\n",
        '```csv\npath,id\n"a, b.png",007\né.png,1.10\n```\n',
    ],
)
def test_text_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "t.csv", ["path", "id"]) == ROWS


def test_workbook_keeps_shown_zeros_and_finds_its_sheet(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("frames")
    for row in (["A title"], [], ["Path", "ID"], ["a, b.png", 7], ["é.png", "1.10"]):
        sheet.append(row)
    sheet["B4"].number_format = "000"
    book.save(tmp_path / "t.XLSX")
    rows = read_table(tmp_path / "t.XLSX", ["path"], optional=["id"])
    assert rows == ROWS
    assert [row.line for row in rows] == [4, 5]

    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.XLSX")
    with pytest.raises(InputError, match="frames, frames Copy all fit"):
        read_table(tmp_path / "t.XLSX", ["path"])
    assert read_table(tmp_path / "t.XLSX", ["path", "id"], sheet="frames") == ROWS


def test_numbers_with_no_header(tmp_path):
    (tmp_path / "t.csv").write_text("400;0,5;1e-3\n410;1,250\n")
    first, second = read_table(tmp_path / "t.csv", header=False)
    assert [first.number(column) for column in first] == [400, 0.5, 0.001]
    with pytest.raises(InputError, match=r"line 2.*decimals or thousands"):
        second.number("2")
    with pytest.raises(InputError, match="not a number"):
        second.number("3")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"path,id\n", "no rows"),
        ("t.csv", b"file,id\na,1\n", "no column is called 'path'.*file, id"),
        ("t.csv", b"path,Path\na,b\n", "two columns"),
        ("t.csv", b"path,id\na,b.png,1\n", "line 2: 3 cells"),
        ("t.csv", b'path,id\n"a,1\nb,2\n', "line 2.*quotes"),
        ("t.csv", "path,id\né,1\n".encode("cp1252"), "CSV UTF-8"),
        ("t.xlsx", b"path,id\na,1\n", "not a readable workbook"),
    ],
)
def test_bad_tables_are_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, ["path"])


@pytest.mark.parametrize(("limit", "cause"), [("MOST_ROWS", "rows"), ("MOST_BYTES", "GB")])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, limit, cause):
    (tmp_path / "long.csv").write_text("path,label\n" + "a.png,polyp\n" * 30)
    monkeypatch.setattr(f"gitool.data.tables.{limit}", 20)
    with pytest.raises(InputError, match=rf"long\.csv.* over .*{cause}"):
        read_table(tmp_path / "long.csv")
