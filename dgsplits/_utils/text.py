"""Tables as text, in which users' names stay text."""

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

Rows = Iterable[Sequence[object]]


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:z.1f}"


def plain_table(header: Sequence[str], rows: Rows, style: str = "simple") -> str:
    cells = [[f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows]
    alignment = ["left"] + ["right"] * (len(header) - 1) if cells else None
    return tabulate(cells, header, tablefmt=style, disable_numparse=True, colalign=alignment)


def markdown_text(text: object) -> str:
    one_line = " ".join(str(text).split())
    escaped = re.sub(r"([\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", one_line)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("://", "\\://")


def markdown_table(header: Sequence[str], rows: Rows) -> str:
    cells = [[cell if type(cell) is int else markdown_text(cell) for cell in row] for row in rows]
    return plain_table([markdown_text(name) for name in header], cells, "pipe")


def spreadsheet_text(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
