"""Find the row that a file's path means. A release keeps no paths, only ids of the form domain/class/file name."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, NoReturn

import polars as pl

from dgsplits._utils.files import file_digest
from dgsplits._utils.names import name_key
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.folder_names import exported_ids

logger = logging.getLogger(__name__)
_NAMESAKE_SUFFIX = re.compile(r"(~[0-9a-f]{16})?(~\d+)?$")
_EXPORT_SUFFIX = re.compile(r"\.(jpg|png)$")  # which `export` adds to an id that torchvision would pass over


class _Row(NamedTuple):
    id: str
    sha256: str


def resolve_ids(
    table: pl.DataFrame, predictions: pl.DataFrame, folders: Sequence[Path], kept: str | None = None
) -> pl.Series:
    """The predictions' `id` column, with each path that fits one row replaced by that row's id.

    Where a path fits several rows, the predictions' `domain` column chooses, or the content of the file, which is
    looked for in `folders`, or else the domains that the table covers in full. A path that fits none is left as it
    is. With `kept`, the values are not paths but those of that column of the release.
    """
    keys = predictions["id"]
    is_path = ~keys.is_in([] if kept else table["id"].implode())
    if not is_path.any():
        return keys
    index = _KeptIndex(table, kept) if kept else RowIndex(table)
    paths = keys.filter(is_path).to_list()
    domains = predictions["domain"].filter(is_path) if "domain" in predictions else [None] * len(paths)
    fits = []
    for path, domain in zip(paths, domains, strict=True):
        rows = index.fitting(path, domain)
        if len(rows) > 1:
            digest = _digest_on_disk(path, folders)
            rows = [row for row in rows if row.sha256 == digest] or rows
        fits.append([row.id for row in rows])
    if unclear := {path: own for path, own in zip(paths, fits, strict=True) if len(own) > 1}:
        fits = _within_whole_domains(fits, set(keys.filter(~is_path)), table) or _refuse_unclear(unclear)
    ids = [own[0] if own else path for path, own in zip(paths, fits, strict=True)]
    if ids[0] != paths[0]:
        logger.info("Matched predictions to rows by their %s, as %r to %r.", kept or "paths", paths[0], ids[0])
    return keys.clone().scatter(is_path.arg_true(), ids)


class _KeptIndex:
    """Rows by a column of their source, which may repeat its values in another domain."""

    def __init__(self, table: pl.DataFrame, column: str) -> None:
        self.key = cache(name_key)
        self.rows: dict[tuple[str, str | None], list[_Row]] = defaultdict(list)
        self.domains = {self.key(name) for name in table["domain"].unique()}
        for row_id, digest, domain, value in table.select("id", "sha256", "domain", column).iter_rows():
            for own_domain in (self.key(domain), None):
                self.rows[value, own_domain].append(_Row(row_id, digest))

    def fitting(self, value: str, stated_domain: str | None) -> list[_Row]:
        domain = self.key(stated_domain or "")
        return self.rows.get((value, domain if domain in self.domains else None), [])


class RowIndex:
    """Rows by file name, with or without its extension, their domain and their class."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.key = cache(name_key)
        self.domains = {self.key(name) for name in table["domain"].unique()}
        self.classes = {self.key(name) for name in table["label"].unique()}
        self.by_id: dict[str, _Row] = {}
        self.rows: dict[tuple[str, str | None, str | None], list[_Row]] = defaultdict(list)
        self.by_stem: dict[tuple[str, str | None, str | None], list[_Row]] = defaultdict(list)
        exported = exported_ids(table, table["label"].unique()).alias("exported")
        columns = table.select("id", "sha256", "domain", "label", exported)
        for row_id, digest, domain, label, place in columns.iter_rows():
            row = self.by_id[row_id] = self.by_id[place] = _Row(row_id, digest)
            name = _NAMESAKE_SUFFIX.sub("", row_id.rpartition("/")[2], count=1)
            stem = os.path.splitext(name)[0]
            for own_domain in (self.key(domain), None):
                for own_label in (self.key(label), None):
                    self.rows[name, own_domain, own_label].append(row)
                    self.by_stem[stem, own_domain, own_label].append(row)

    def fitting(self, path: str, stated_domain: str | None) -> list[_Row]:
        """The rows of that file name, in the domain and class that the path's folders name, if they name any."""
        *folders, name = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
        ending = "/".join([*folders[-2:], name])
        if row := self.by_id.get(ending) or self.by_id.get(_EXPORT_SUFFIX.sub("", ending)):
            return [row]
        nearest_first = [self.key(folder) for folder in reversed(folders)]
        if stated_domain and self.key(stated_domain) in self.domains:
            domains = [(-1, self.key(stated_domain))]
        else:
            domains = [(place, folder) for place, folder in enumerate(nearest_first) if folder in self.domains]
        classes = [(place, folder) for place, folder in enumerate(nearest_first) if folder in self.classes]
        for domain, label in _readings(domains, classes):
            if rows := self.rows.get((name, domain, label)) or self.by_stem.get((name, domain, label)):
                return rows
        return []


def _within_whole_domains(fits: list[list[str]], exact: set[str], table: pl.DataFrame) -> list[list[str]] | None:
    """The one row of each name, if the names are just those of the domains that the unshared names are in."""
    sure = exact | {own[0] for own in fits if len(own) == 1}
    due = set(table.filter(pl.col("id").is_in(list(sure)).any().over("domain"))["id"])
    narrowed = [[row for row in own if row in due] for own in fits]
    is_whole = all(len(own) == 1 for own in narrowed) and exact | {own[0] for own in narrowed} == due
    return narrowed if is_whole else None


def _readings(domains: list[tuple[int, str]], classes: list[tuple[int, str]]) -> list[tuple[str | None, str | None]]:
    """The domain and class that a path may stand for, likeliest first. One folder cannot name both."""
    nearest_domain = domains[0][1] if domains else None
    both: list[tuple[str | None, str | None]] = []
    for class_place, label in classes:
        # A farther domain is never tried: the image may be one that the release lacks.
        others = [domain for place, domain in domains if place != class_place]
        if others:
            both.append((others[0], label))
    if both:
        return both
    if classes:
        return [(None, label) for _, label in classes]
    return [(nearest_domain, None)]


def _digest_on_disk(path: str, folders: Sequence[Path]) -> str | None:
    for folder in folders:
        file = folder / path.replace("\\", "/")
        if os.path.isfile(file):
            return file_digest(file)
    return None


def _refuse_unclear(unclear: dict[str, list[str]]) -> NoReturn:
    path, ids = next(iter(unclear.items()))
    raise DgsplitsError(
        f"{len(unclear):,} predictions have a name that fits several rows: {path!r} could be {examples(ids, 3)}. "
        "Give paths that lead to the files from here or from the predictions' folder, so that their content can "
        "decide. Or add a domain column, or give the release's id or the sha256 in place of the path."
    )
