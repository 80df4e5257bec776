"""Each table as CSV and LaTeX, and each figure as PNG and PDF."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ensemble import Interval
from hqnn.report.blocks import Chart, Table, is_missing
from hqnn.results.files import replace_file, replacing
from hqnn.results.table import csv_text

PNG_DPI = 150
_LATEX_ROWS = 40  # as many as fit a page
# Unlike longtable, this also works in two columns and inside a float.
_LATEX_PART = r"""\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{%s}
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
    """A wide table shrinks to the line, and a long one comes in parts."""
    columns = table.columns
    alignment = "".join("r" if is_numeric(table, column) else "l" for column in columns)
    rows = [_latex_row([table.shown(row, column) for column in columns]) for row in table.rows]
    parts = (
        _LATEX_PART % (alignment, _latex_row(columns), "\n".join(rows[start : start + _LATEX_ROWS]))
        for start in range(0, len(rows), _LATEX_ROWS)
    )
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + "".join(parts)


def figure_bytes(chart: Chart, kind: str) -> bytes:
    """As `png` or `pdf`. The same figure gives the same bytes."""
    file = io.BytesIO()
    metadata = {"CreationDate": None} if kind == "pdf" else None
    chart.figure.savefig(file, format=kind, dpi=PNG_DPI, metadata=metadata)
    # The layout is most of the cost, and holds for the next format too.
    chart.figure.set_layout_engine(None)
    return file.getvalue()


def _latex_row(cells: list[str]) -> str:
    row = " & ".join(cell.translate(_LATEX) for cell in cells)
    return re.sub(r"(?<![\w.-])-(?=\d)", "$-$", row) + r" \\"


def _spread(row: Mapping[str, Any]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for column, value in row.items():
        if isinstance(value, Interval):
            cells |= dict(zip((column, f"{column}_low", f"{column}_high"), value, strict=True))
        else:
            cells[column] = value
    return {column: None if is_missing(value) else value for column, value in cells.items()}
