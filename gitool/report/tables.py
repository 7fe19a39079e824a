"""A table as CSV, Markdown and LaTeX, for a paper. Users' text stays text in each."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gitool.contracts import Estimate, Table
from gitool.contracts.blocks import cell_text
from gitool.files import write_csv, write_text
from gitool.report.words import markdown

FORMATS = ("csv", "md", "tex")

_LATEX = str.maketrans(
    {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


class Shown(float):
    """A number that reads as `text` on a page, and keeps all its digits in a CSV file."""

    text: str

    def __new__(cls, value: float, text: str) -> Shown:
        number = super().__new__(cls, value)
        number.text = text
        return number

    def __format__(self, spec: str) -> str:
        return self.text


def write_table(folder: Path, name: str, table: Table) -> None:
    _write_csv(folder / f"{name}.csv", table)
    header, *rows = ([" ".join(cell_text(cell).split()) for cell in row] for row in (table.header, *table.rows))
    write_text(folder / f"{name}.md", _markdown(header, rows, table.caption))
    write_text(folder / f"{name}.tex", _latex(header, rows, table.caption))


def _write_csv(path: Path, table: Table) -> None:
    """An estimate takes three columns."""

    def spread(cell: Any) -> list[Any]:
        return [cell.value, cell.low, cell.high] if isinstance(cell, Estimate) else [cell]

    header = [
        f"{name}{end}"
        for name, cell in zip(table.header, table.rows[0], strict=True)
        for end in (("", " low", " high") if isinstance(cell, Estimate) else ("",))
    ]
    write_csv(path, header, ([part for cell in row for part in spread(cell)] for row in table.rows))


def _markdown(header: list[str], rows: list[list[str]], caption: str) -> str:
    lines = [f"| {' | '.join(map(markdown, row))} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", markdown(caption), ""])


def _latex(header: list[str], rows: list[list[str]], caption: str) -> str:
    top, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in (header, *rows))
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_LATEX)}}}"]
    tabular = [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\hline", top, r"\hline", *body, r"\hline"]
    return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table}", ""])
