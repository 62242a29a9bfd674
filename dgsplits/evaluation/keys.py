"""Find the column that says which image each prediction is for, whatever its name."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dgsplits._utils.tables import column_key
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.columns import KEYS, Layout
from dgsplits.evaluation.paths import RowIndex, resolve_ids
from dgsplits.metrics.join import as_numbers
from dgsplits.release.schema import COLUMNS

logger = logging.getLogger(__name__)
_SAMPLE = 100
_NAMES_AN_IMAGE = re.compile(r"(id|image|img|file|name|stem)$")


class NoKeyError(DgsplitsError):
    """No column identifies the images."""


class Key(NamedTuple):
    column: str
    read_as: str  # "path", which covers ids, "sha256", or a column that the release kept from its source


class KeyFinder:
    def __init__(self, rows: pl.DataFrame, values: pl.DataFrame, layout: Layout, folders: Sequence[Path]) -> None:
        """`folders` are where a relative path may start."""
        self.rows = rows
        self.values = values
        self.layout = layout
        self.folders = folders

    def find(self, chosen: Sequence[str]) -> tuple[str, pl.Series]:
        """The column's name, and its values as the release's `id` or `sha256`. `chosen` are the roles named."""
        roles = self.layout.roles
        for role in chosen:
            if role in roles and role in self._kept:
                return self._agreed([Key(roles[role], role)])
        stated = [role for role in KEYS if role in chosen and role in roles]
        first = next((role for role in (*stated, *KEYS) if role in roles), None)
        usual = Key(roles[first], "sha256" if first == "sha256" else "path") if first else None
        if usual and self._is_plain(usual):
            return self._agreed([usual])
        columns = [roles[role] for role in stated or KEYS if role in roles]
        if not stated:
            columns += [name for name in self.layout.others if name == "image" or name not in COLUMNS]
        keys = [key for column in columns for key in self._readings(column)]
        if usual and not keys:
            keys = [usual]  # so that its values are shown beside the release's
        if not keys:
            raise NoKeyError(
                f"No column of {examples(self.values.columns, 8)} is known to identify the images. Give each image's "
                f"path, file name or sha256, or its id, as in {self.rows['id'][0]!r}. Numbers could be row numbers, "
                "so name their column with --column id=NAME."
            )
        return self._agreed(keys)

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self.rows)

    @cached_property
    def _kept(self) -> list[str]:
        """The source's own columns that tell a domain's images apart."""
        names = [name for name in self.rows.columns if name not in COLUMNS and name != "split"]
        return [name for name in names if self.rows.select("domain", name).drop_nulls().is_unique().all()]

    def _text(self, column: str) -> pl.Series:
        return self.values[column].cast(pl.String)

    def _sample(self, column: str) -> pl.Series:
        if self.values[column].dtype.is_nested():
            return pl.Series([], dtype=pl.String)
        distinct = self.values[column].drop_nulls().unique(maintain_order=True)
        return distinct.gather_every(len(distinct) // _SAMPLE + 1).cast(pl.String)

    def _fits(self, key: Key) -> bool:
        """Whether most values do. The others are then refused by name."""
        sample = self._sample(key.column)
        if key.read_as == "path":
            ids = set(self.rows["id"])
            fitting = sum(value in ids or bool(self._index.fitting(value, None)) for value in sample)
        else:
            sample = sample.str.to_lowercase() if key.read_as == "sha256" else sample
            fitting = int(sample.is_in(self.rows[key.read_as].implode()).sum())
        return fitting > len(sample) / 2

    def _is_plain(self, key: Key) -> bool:
        """A bare name or number might be of another kind, such as the source's own id."""
        is_whole = key.read_as == "sha256" or self._sample(key.column).str.contains(r"[/\\]|\.[A-Za-z]").all()
        return is_whole and self._fits(key)

    def _readings(self, column: str) -> Iterator[Key]:
        name = column_key(column)
        namesakes = [Key(column, kept) for kept in self._kept if column_key(kept) in (name, f"original{name}")]
        if fitting := [key for key in namesakes if self._fits(key)]:
            yield fitting[0]
            return
        could_count_rows = column in self.layout.others and not _NAMES_AN_IMAGE.search(name)
        if could_count_rows and not as_numbers(self._sample(column)).has_nulls():
            return
        yield from filter(self._fits, (Key(column, kind) for kind in ("path", "sha256", *self._kept)))

    def _agreed(self, keys: list[Key]) -> tuple[str, pl.Series]:
        """A column that fits several rows gives way to one that does not. Those that remain must agree."""
        resolved = {}
        errors = []
        for key in sorted(keys, key=lambda key: key.read_as == "sha256"):
            try:
                resolved[key] = self._resolve(key)
            except DgsplitsError as error:
                errors.append(error)
        if not resolved:
            raise errors[0]
        first, *others = resolved
        for other in others:
            if (self._digests(resolved[first]) != self._digests(resolved[other])).any():
                ways = [f"--column {key.read_as}={key.column}" for key in (first, other)]
                raise DgsplitsError(f"The images can be identified in two ways that disagree. Add {' or '.join(ways)}.")
        if first.column in self.layout.others:
            logger.info("The column %r identifies the images.", first.column)
        return first.column, resolved[first]

    def _digests(self, keys: pl.Series) -> pl.Series:
        if keys.name == "sha256":
            return keys
        return keys.replace_strict(self.rows["id"], self.rows["sha256"], default=None)

    def _resolve(self, key: Key) -> pl.Series:
        """Each value is looked up once, however many methods and seeds repeat it."""
        if key.read_as == "sha256":
            return self._text(key.column).str.to_lowercase().alias("sha256")
        given = self._text(key.column).to_frame("id")
        if "domain" in self.layout.roles:
            given = given.with_columns(domain=self._text(self.layout.roles["domain"]))
        distinct = given.drop_nulls("id").unique(maintain_order=True)
        found = resolve_ids(self.rows, distinct, self.folders, None if key.read_as == "path" else key.read_as)
        matched = given.join(
            distinct.with_columns(found=found), given.columns, "left", nulls_equal=True, maintain_order="left"
        )
        return matched["found"].alias("id")
