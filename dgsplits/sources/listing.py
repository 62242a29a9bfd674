"""What each reader hands over: files with a domain and a class, not yet opened."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

_COLUMNS = ("path", "domain", "label", "file_name")


@dataclass(frozen=True)
class SourceOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # ours to the user's, for manifests and datasets
    rename: Mapping[str, str] = field(default_factory=dict)
    image_root: str | None = None
    mnist_seed: int = 0
    keep_truncated: bool = False
    split_column: str | None = None
    group_column: str | None = None
    keep_columns: tuple[str, ...] = ()


@dataclass
class Listing:
    rows: pl.DataFrame
    problems: list[tuple[str, str]] = field(default_factory=list)  # a file that cannot be a row, and why
    settings: dict[str, int | str] = field(default_factory=dict)  # what else is needed to make these rows again
    known: str | None = None  # set by a reader that can tell which dataset this is

    @classmethod
    def of(cls, rows: Iterable[tuple[str, str, str, str | None]]) -> "Listing":
        """From tuples of path, domain, class and file name."""
        return cls(pl.DataFrame(list(rows), schema=dict.fromkeys(_COLUMNS, pl.String), orient="row"))
