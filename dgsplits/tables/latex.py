"""A grid as a booktabs table with a caption."""

from collections.abc import Mapping
from itertools import groupby

from tabulate import LATEX_ESCAPE_RULES

from dgsplits.runs.source_pairs import ARROW
from dgsplits.tables.grids import ABOVE, BELOW, Entry, Grid

_ESCAPES = LATEX_ESCAPE_RULES | {
    "±": r"$\pm$",
    "†": r"\dag{}",
    ABOVE: r"$\uparrow$",
    BELOW: r"$\downarrow$",
    ARROW: r"$\to$",
    "|": r"\textbar{}",
    # After a line break, LaTeX would read these as that command's own options.
    "[": "{[}",
    "*": "{*}",
}


def latex_table(grid: Grid, caption: str, label: str, names: Mapping[str, str] | None = None) -> str:
    """`names` has the user's own LaTeX for some rows and columns."""
    names = names or {}
    lines = [
        r"\begin{table}[t]",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrinks only what is too wide
        rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
        r"\toprule",
        *_group_headings(grid.groups, names),
        _line([_name(name, names) for name in grid.header]),
        r"\midrule",
        *(_line([_name(name.text, names), *map(_entry, entries)]) for name, *entries in grid.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def latex_text(text: str) -> str:
    return "".join(_ESCAPES.get(letter, letter) for letter in " ".join(text.split()))


def _name(text: str, names: Mapping[str, str]) -> str:
    """The marks that follow a row's name are kept."""
    name, _, marks = text.rpartition(" (")
    if text in names:
        return names[text]
    if name in names:
        return f"{names[name]} ({latex_text(marks)}"
    return _ESCAPES[ARROW].join(names.get(part) or latex_text(part) for part in text.split(ARROW))


def _entry(entry: Entry) -> str:
    text = latex_text(entry.text)
    return rf"\textbf{{{text}}}" if entry.is_best else text


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _group_headings(groups: list[str], names: Mapping[str, str]) -> list[str]:
    if not groups:
        return []
    headings = [""]
    rules = []
    first = 2
    for name, members in groupby(groups):
        width = len(list(members))
        headings.append(rf"\multicolumn{{{width}}}{{c}}{{{_name(name, names)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    return [_line(headings), " ".join(rules)]
