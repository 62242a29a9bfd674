"""How sources are to be read, and what each reader hands over: files with a domain and a class, not yet opened."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from dgsplits.errors import DgsplitsError, check_choice

ROLES = ("path", "domain", "label")
ROLE_FLAGS = {f"--{role}-column" for role in ROLES}
_COLUMNS = (*ROLES, "file_name")
Row = tuple[str, str, str, str | None]  # in the order of those


@dataclass(frozen=True)
class SourceOptions:
    """The flags that say how sources are read. One that applies to none of the sources is an error.

    Args:
        columns: Your names for the columns `path` (the image), `label` and `domain` of a table or dataset.
        rename: Classes to read under other names, as old name to new.
        image_root: The folder that the paths of a manifest, a list or an annotation file start from.
        mnist_seed: The seed that generates the MNIST datasets.
        keep_truncated: Keep truncated JPEGs, as known datasets always do.
        split_column: The column that says train, validation or test. By default `split`, if there is one.
        group_column: The column whose equal values mark rows that must stay on one side of any random split.
        keep_columns: Other columns to carry into the release, as text.
        pixel_range: The values that are black and white in images of more than 8 bits, as a pair or "LOW,HIGH".

    Returns:
        The `source_options` of `build` and `cwdg`.

    Example:
        >>> options = dgsplits.SourceOptions(columns={"domain": "hospital"}, group_column="patient")
        >>> dgsplits.cwdg("scans.csv", "releases/scans", source_options=options)
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    rename: Mapping[str, str] = field(default_factory=dict)
    image_root: str | None = None
    mnist_seed: int = 0
    keep_truncated: bool = False
    split_column: str | None = None
    group_column: str | None = None
    keep_columns: Sequence[str] = ()
    pixel_range: str | Sequence[float] | None = None

    def __post_init__(self) -> None:
        for role in self.columns:
            check_choice("key of SourceOptions.columns", role, ROLES)
        names = [self.keep_columns] if isinstance(self.keep_columns, str) else self.keep_columns
        object.__setattr__(self, "keep_columns", tuple(dict.fromkeys(names)))
        parse_pixel_range(self.pixel_range)


def parse_pixel_range(given: str | Sequence[float] | None) -> tuple[float, float] | None:
    if given is None:
        return None
    with suppress(ValueError, TypeError):
        parts: Sequence[str | float] = given.split(",") if isinstance(given, str) else given
        black, white = map(float, parts)
        if -math.inf < black < white < math.inf:
            return black, white
    raise DgsplitsError(f"--pixel-range {given} must be two rising numbers, LOW,HIGH, as in 0,4095 or -1,1.")


def flags_given(options: SourceOptions) -> set[str]:
    """Those that only some kinds of source can use."""
    values = {
        "--images": options.image_root,
        "--mnist-seed": options.mnist_seed,
        "--split-column": options.split_column,
        "--group-column": options.group_column,
        "--keep-column": options.keep_columns,
    }
    return {flag for flag, value in values.items() if value} | {f"--{role}-column" for role in options.columns}


@dataclass
class Listing:
    rows: pl.DataFrame  # `_COLUMNS`, and where the source has them `source_split`, `group` and `kept_columns`
    problems: list[tuple[str, str]] = field(default_factory=list)  # a file that cannot be a row, and why
    settings: dict[str, int | str] = field(default_factory=dict)  # what else is needed to make these rows again
    known: str | None = None  # set by a reader that can tell which dataset this is
    kept_columns: list[str] = field(default_factory=list)
    left_out_columns: list[str] = field(default_factory=list)
    flags_used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Listing":
        """From tuples of path, domain, class and file name."""
        return cls(pl.DataFrame(list(rows), schema=dict.fromkeys(_COLUMNS, pl.String), orient="row"))

    @classmethod
    def of_parts(cls, parts: Sequence["Listing"]) -> "Listing":
        """From tables that were read with the same options."""
        return cls(
            pl.concat([part.rows for part in parts], how="diagonal"),
            kept_columns=parts[0].kept_columns,
            left_out_columns=list(dict.fromkeys(name for part in parts for name in part.left_out_columns)),
            flags_used=set().union(*(part.flags_used for part in parts)),
        )

    def add_column(self, name: str, values: Iterable[str | None]) -> None:
        self.rows = self.rows.with_columns(pl.Series(name, values, pl.String))
