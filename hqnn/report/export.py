"""Each table as CSV and LaTeX, and each figure as PNG and PDF."""

import io
import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ensemble import Interval
from hqnn.report.blocks import Chart, Table, is_missing
from hqnn.report.plotting import column_label, fit_paper
from hqnn.results.files import replace_file, replacing
from hqnn.results.table import csv_text

PNG_DPI = 150
_HEADING_LETTERS, _LONGEST_TEXT, _COLUMN_LETTERS = 11, 28, 56
_LATEX_LINES = r"\begin{tabular}[%s]{@{}%s@{}}%s\end{tabular}"
_LATEX_ROWS = 40  # as many as fit a page
# Unlike longtable, this also works in two columns and inside a float.
_LATEX_PART = r"""\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\setlength{\tabcolsep}{4pt}\begin{tabular}{%s}
\toprule
%s
\midrule
%s
\bottomrule
\end{tabular}}\par
"""

# Brackets and stars are braced because LaTeX reads them as options of the line break before.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "×": r"$\times$", "–": "--"}
    | {"\n": " ", "\r": " "}
)


def file_stem(block: Chart | Table) -> str:
    """Names can hold a user's own config keys."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", block.name)


def is_numeric(table: Table, column: str) -> bool:
    return any(isinstance(row.get(column), int | float | Interval) for row in table.rows)


def exports(block: Chart | Table) -> dict[str, str | bytes]:
    """A block's files, by their paths in the report's folder."""
    stem = file_stem(block)
    if isinstance(block, Chart):
        return {f"figures/{stem}.{kind}": figure_bytes(block, kind) for kind in ("png", "pdf")}
    return {f"tables/{stem}.csv": table_csv(block), f"tables/{stem}.tex": table_latex(block)}


def save_csv(table: Table, path: Path) -> None:
    replace_file(path, table_csv(table))


def save_figure(chart: Chart, path: Path) -> None:
    """Save as PNG or PDF, by the suffix."""
    with replacing(path) as partial:
        partial.write_bytes(figure_bytes(chart, path.suffix[1:]))


def table_csv(table: Table) -> str:
    rows = [_spread(row) for row in table.rows]
    return csv_text(list(dict.fromkeys(column for row in rows for column in row)), rows)


def table_latex(table: Table) -> str:
    """A wide table breaks its cells and then shrinks to the line, and a long one comes in parts."""
    columns = table.columns
    numeric = [is_numeric(table, column) for column in columns]
    alignment = "".join("r" if each else "l" for each in numeric)
    cells = [[table.shown(row, column) for column in columns] for row in table.rows]
    is_wide = sum(max(map(len, column)) + 2 for column in zip(*cells, strict=True)) > _COLUMN_LETTERS
    lines = [list(map(_narrowed, row, numeric)) if is_wide else [[cell] for cell in row] for row in cells]
    rows = [_latex_row(row, alignment, "t") for row in lines]
    step = _LATEX_ROWS // max((len(cell) for row in lines for cell in row), default=1) or 1
    head = _latex_row(map(_heading, columns), alignment, "b")
    parts = (
        _LATEX_PART % (alignment, head, "\n".join(rows[at : at + step])) for at in range(0, len(rows), step)
    )
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + "".join(parts)


def figure_bytes(chart: Chart, kind: str) -> bytes:
    """As `png` or `pdf`. The same figure gives the same bytes. A PDF lays it out anew, for a paper."""
    file = io.BytesIO()
    if kind == "pdf":
        fit_paper(chart.figure)
    metadata = {"CreationDate": None} if kind == "pdf" else None
    chart.figure.savefig(file, format=kind, dpi=PNG_DPI, metadata=metadata)
    return file.getvalue()


def _heading(column: str) -> list[str]:
    """In words, and on several lines, since a heading is wider than its numbers."""
    label = column_label(column)
    return textwrap.wrap(label[:1].upper() + label[1:], _HEADING_LETTERS, break_long_words=False)


def _narrowed(cell: str, is_number: bool) -> list[str]:
    """An interval goes under its estimate, and a long text is wrapped."""
    if is_number:
        return re.split(r" (?=\[)", cell)
    return textwrap.wrap(cell, 18, break_long_words=False) if len(cell) > _LONGEST_TEXT else [cell]


def _latex_row(cells: Iterable[list[str]], alignment: str, baseline: str) -> str:
    """Each cell is given as its lines."""
    texts = []
    for lines, side in zip(cells, alignment, strict=True):
        text = r"\\".join(re.sub(r"(?<![\w.-])-(?=\d)", "$-$", line.translate(_LATEX)) for line in lines)
        texts.append(_LATEX_LINES % (baseline, side, text) if len(lines) > 1 else text)
    return " & ".join(texts) + r" \\"


def _spread(row: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for column, value in row.items():
        if isinstance(value, Interval):
            cells |= dict(zip((column, f"{column}_low", f"{column}_high"), value, strict=True))
        else:
            cells[column] = value
    return {column: None if is_missing(value) else value for column, value in cells.items()}
