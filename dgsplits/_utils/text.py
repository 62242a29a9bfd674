"""Tables as text, in which users' names stay text."""

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

Rows = Iterable[Sequence[object]]
_MOST_DECIMALS = 8


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:z.1f}"


def percent_span(bounds: Sequence[float] | None) -> str:
    """With as many decimals as it takes to show on which side of 0 each end lies."""
    if not bounds:
        return "-"
    decimals = 1
    while decimals < _MOST_DECIMALS and any(bound and not round(100 * bound, decimals) for bound in bounds):
        decimals += 1
    return " to ".join(f"{100 * bound:.{decimals}f}" for bound in bounds)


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
