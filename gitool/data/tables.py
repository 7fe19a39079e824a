"""The one reader of users' tables: CSV, TSV and xlsx, as people save them."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from gitool.errors import InputError
from gitool.files import from_cell

WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".csv", ".tsv", *WORKBOOKS)
#: The header must be among this many rows.
HEAD = 100
#: A larger table is refused: its rows would not fit in a laptop's memory.
MOST_ROWS, MOST_BYTES = 5_000_000, 10**9
#: Each column's usual names, best first. A patient comes before a video, since one patient may have several.
USUAL: dict[str, tuple[str, ...]] = {
    "path": ("path", "file path", "image path", "file name", "file", "image name", "image file", "image", "image id"),
    "label": ("label", "class", "class name", "diagnosis", "finding"),
    "group": (
        "group",
        "group id",
        *(
            noun + end
            for noun in ("patient", "subject", "case", "exam", "video")
            for end in (" id", "", " no", " number")
        ),
    ),
    "source": ("source", "hospital", "centre", "center"),
    "split": ("split",),
    "fold": ("fold",),
    "mask": ("mask", "mask path", "mask file"),
    "boxes": ("boxes",),
}

Line = tuple[int, list[str]]


class Row(dict[str, str]):
    """One row's text by column, and where it stands in its file."""

    __slots__ = ("file", "line")
    file: Path
    line: int

    @property
    def where(self) -> str:
        """The start of an error message about this row."""
        return f"{self.file}, line {self.line}"

    def number(self, column: str) -> float:
        """A cell as a finite number. A decimal comma is read, unless it could equally mark thousands."""
        text = self.get(column, "").replace("\N{MINUS SIGN}", "-")
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise InputError(f"{self.where}: '{text}' could be decimals or thousands. Write it with no comma.")
        with suppress(ValueError):
            if math.isfinite(value := float(text.replace(",", "."))):
                return value
        raise InputError(f"{self.where}: '{text:.60}' in column {column} is not a number. Write it as in 1234.5.")


class MissingColumnsError(InputError):
    """No row of a table names the columns that were asked for."""


def read_table(
    path: Path | str,
    columns: Sequence[str | Sequence[str]] = (),
    *,
    optional: Sequence[str] = (),
    header: bool = True,
    sheet: str | None = None,
) -> list[Row]:
    """The rows of a UTF-8 text table or an xlsx workbook, as trimmed text: `007` stays `007`.

    Commas, semicolons, tabs or bars may separate cells. Blank rows are skipped, and short rows are padded.

    The header is the first row that names all of `columns`, whatever their case and spacing; titles above it are
    skipped. Where an item is a list of names, any one will do. Rows are keyed by the header, with the names in
    `columns` and `optional` spelt as the caller spells them. With no `columns`, the header is the first full row.
    With `header=False` every row is returned, titles too, keyed by position: "1", "2", ...
    `sheet` is needed only if several sheets of a workbook fit.
    """
    path = Path(path)
    wanted = [[names] if isinstance(names, str) else list(names) for names in columns]
    _check_size(path)
    lines = _workbook(path, wanted, sheet) if path.suffix.lower() in WORKBOOKS else _text(path, wanted)
    if not lines:
        raise InputError(f"{path}: the table is empty. Save it again with its rows.")
    if not header:
        names = [str(position + 1) for position in range(max(len(cells) for _, cells in lines))]
        return [_row(path, line, names) for line in lines]
    start = _header(lines, wanted)
    if start is None:
        seen = lines[_header(lines, []) or 0][1]
        lacking = [names[0] for names in wanted if not _names_all(seen, [names])]
        raise MissingColumnsError(
            f"{path}: no column is called {' or '.join(map(repr, lacking))}. Its header reads: {', '.join(seen):.200}."
        )
    spelling = {column_key(name): name for names in (*wanted, optional) for name in names}
    names = [spelling.get(column_key(cell), cell) for cell in lines[start][1]]
    if twice := [name for name, count in Counter(names).items() if count > 1 and name in spelling.values()]:
        raise InputError(f"{path}, line {lines[start][0]}: two columns are called '{twice[0]}'. Rename one.")
    repeated_header = list(map(column_key, names))
    body = [line for line in lines[start + 1 :] if not _is_row(line[1], repeated_header)]
    if not body:
        raise InputError(f"{path}: the table has a header and no rows. Save it again with its rows.")
    return [_row(path, line, names) for line in body]


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def _is_row(cells: list[str], keys: list[str]) -> bool:
    return all(column_key(cell) == key for cell, key in zip_longest(cells, keys, fillvalue=""))


def _row(path: Path, line: Line, names: list[str]) -> Row:
    number, cells = line
    row = Row((name, cell) for name, cell in zip_longest(names, cells, fillvalue="") if name)
    row.file, row.line = path, number
    if any(cells[len(names) :]):
        raise InputError(
            f"{row.where}: {len(cells)} cells under a header of {len(names)}. Put quotes round text that holds the "
            "separator, or give every column a name."
        )
    return row


def _names_all(cells: list[str], wanted: list[list[str]]) -> bool:
    keys = set(map(column_key, cells))
    return all(any(column_key(name) in keys for name in names) for names in wanted)


def _header(lines: list[Line], wanted: list[list[str]]) -> int | None:
    """The header's index in `lines`. A title such as "Image: all" is too short to be it."""
    widths = [sum(map(bool, cells)) for _, cells in lines[:HEAD]]
    usual = max(Counter(widths).items(), key=lambda item: (item[1], item[0]), default=(0, 0))[0]
    named = [index for index, (_, cells) in enumerate(lines[:HEAD]) if _names_all(cells, wanted)]
    return next((index for index in named if widths[index] >= usual), named[0] if named else None)


def _clean(cell: str) -> str:
    """Drop what cannot be seen: colour codes, control and zero-width characters, and spaces at the ends."""
    if not (cell.isascii() and cell.isprintable()):
        cell = re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u202a-\u202e\ufeff]", "", cell)
        cell = unicodedata.normalize("NFC", cell)
    return from_cell(cell.strip())


def _check_size(path: Path) -> None:
    """Before any row is made. A sheet of a workbook holds at most about a million."""
    with suppress(OSError), path.open("rb") as file:  # its reader says why a file cannot be opened
        if (size := path.stat().st_size) > MOST_BYTES:
            raise InputError(f"{path}: the table is over {MOST_BYTES / 1e9:g} GB. Remove some of its columns or rows.")
        if size > MOST_ROWS and sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b"")) > MOST_ROWS:
            raise InputError(f"{path}: the table has over {MOST_ROWS:,} rows. Keep fewer frames from each video.")


def _text(path: Path, wanted: list[list[str]]) -> list[Line]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not a table in UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a CSV or xlsx table.") from None

    def fit(separator: str) -> tuple[bool, int]:
        head = list(islice(_split(path, text, separator, strict=False), HEAD))
        return _header(head, wanted) is not None, sum(len(cells) > 1 for _, cells in head)

    return list(_split(path, text, max("\t;,|", key=fit), strict=True))  # on a tie, commas are decimal commas


def _split(path: Path, text: str, separator: str, strict: bool) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for raw in reader:
            cells = [_clean(cell) for cell in raw]
            if any(cells) and not re.fullmatch(r"```\w*|sep=.?", cells[0]):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{path}, line {number}: the row cannot be read ({error}). Check its quotes.") from None


def _workbook(path: Path, wanted: list[list[str]], sheet: str | None) -> list[Line]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"), closing(load_workbook(path, True, data_only=True)) as book:
            sheets = {page.title: list(_cells(page)) for page in book.worksheets if page.sheet_state == "visible"}
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path}: not a readable workbook ({error}). Save it again as .xlsx, unprotected.") from None
    if sheet is not None:
        if sheet not in sheets:
            raise InputError(f"{path}: no sheet is called '{sheet}'. It has {', '.join(sheets)}.")
        return sheets[sheet]
    fitting = [title for title, lines in sheets.items() if _header(lines, wanted) is not None]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {', '.join(fitting)} all fit. Keep one, or name it with `sheet`.")
    return sheets[fitting[0]] if fitting else max(sheets.values(), key=len, default=[])


def _cells(page: Any) -> Iterator[Line]:
    page.reset_dimensions()  # some programs write a wrong size, which would cut the table short
    for number, row in enumerate(page.iter_rows(), 1):
        if any(cells := [_clean(_shown(cell)) for cell in row]):
            yield number, cells


def _shown(cell: Any) -> str:
    """A cell's value as text, with the leading zeros that its format shows."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return "" if value is None else str(value)
