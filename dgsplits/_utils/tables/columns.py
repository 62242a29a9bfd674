"""Find the wanted columns in a header, whatever their case and spacing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from dgsplits.errors import DgsplitsError, examples


class MissingColumnsError(DgsplitsError):
    """The header lacks a required column."""


@dataclass(frozen=True)
class Table:
    values: pl.DataFrame  # the wanted columns that the file has, as text
    lines: pl.Series  # each row's place in the file
    other_columns: list[str]

    def filter(self, is_kept: pl.Series) -> "Table":
        return Table(self.values.filter(is_kept), self.lines.filter(is_kept), self.other_columns)


class WantedColumns:
    takes_lists = False

    def __init__(self, required: Sequence[str | tuple[str, ...]], optional: Sequence[str]) -> None:
        self.choices = [(names,) if isinstance(names, str) else names for names in required]
        required_names = [name for names in self.choices for name in names]
        self.names = list(dict.fromkeys([*required_names, *optional]))

    def are_in(self, header: Sequence[str]) -> bool:
        keys = {column_key(name) for name in header}
        return all(any(column_key(name) in keys for name in names) for names in self.choices)

    def locate(self, where: object, header: Sequence[str]) -> dict[str, int]:
        """The place of each wanted column that the header has."""
        if not self.are_in(header):
            needed = ", ".join(" or ".join(map(repr, names)) for names in self.choices)
            found = examples([name[:40] for name in header], 12) or "none"
            raise MissingColumnsError(f"{where} needs a header with the columns {needed}. Found: {found}.")
        places = {}
        for name in self.names:
            matches = [place for place, column in enumerate(header) if column_key(column) == column_key(name)]
            if len(matches) > 1:
                raise DgsplitsError(f"{where} has {len(matches)} columns named {name!r}. Keep one.")
            if matches:
                places[name] = matches[0]
        return places

    def others_in(self, header: Sequence[str]) -> list[str]:
        wanted = {column_key(name) for name in self.names}
        return [name.strip() for name in dict.fromkeys(header) if column_key(name) and column_key(name) not in wanted]


class EveryColumn(WantedColumns):
    """Each column under its own name. Where a format has types, lists and floats keep theirs."""

    takes_lists = True

    def __init__(self) -> None:
        super().__init__((), ())

    def locate(self, where: object, header: Sequence[str]) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, name in enumerate(header):
            places.setdefault(name.strip() or f"column {place + 1}", place)
        return places

    def others_in(self, header: Sequence[str]) -> list[str]:
        return []


def column_key(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", name.strip().lstrip("#").casefold())
