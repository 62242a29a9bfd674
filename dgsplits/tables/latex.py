"""A grid as a booktabs table with a caption."""

from collections import defaultdict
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
        *(_by_source(grid, names) or _side_by_side(grid, names)),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _side_by_side(grid: Grid, names: Mapping[str, str]) -> list[str]:
    return [
        rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
        r"\toprule",
        *_group_headings(grid.groups, names),
        _line([_name(name, names) for name in grid.header]),
        r"\midrule",
        *(_line([_name(name.text, names), *map(_entry, entries)]) for name, *entries in grid.rows),
    ]


def _by_source(grid: Grid, names: Mapping[str, str]) -> list[str]:
    """A block of rows for each single source, since a column for each pair fits no page. Empty without several."""
    places = [name.partition(ARROW) for name in grid.groups or grid.header[1:]]
    if len({source for source, arrow, _ in places if arrow}) < 2:
        return []
    last_target = [target for _, arrow, target in places if arrow][-1]
    blocks: dict[str, dict[str, int]] = defaultdict(dict)
    for place, (source, arrow, target) in enumerate(places, 1):
        if grid.groups:
            blocks[source + arrow + target][grid.header[place]] = place
        else:
            blocks[source][target if arrow else last_target] = place  # a mean over all stands under the other means
    columns = _in_order([list(block) for block in blocks.values()])
    lines = [
        rf"\begin{{tabular}}{{ll{'r' * len(columns)}}}",
        r"\toprule",
        _line([_name(name, names) for name in ("source", grid.header[0], *columns)]),
    ]
    for source, block in blocks.items():
        lines.append(r"\midrule")
        for number, row in enumerate(grid.rows):
            entries = [_entry(row[block[column]]) if column in block else "" for column in columns]
            lines.append(_line(["" if number else _name(source, names), _name(row[0].text, names), *entries]))
    return lines


def _in_order(sequences: list[list[str]]) -> list[str]:
    """Each source lacks itself as a target, so a name is put in after the last one that is already there."""
    merged: list[str] = []
    for sequence in sequences:
        place = 0
        for name in sequence:
            if name not in merged:
                merged.insert(place, name)
            place = merged.index(name) + 1
    return merged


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
