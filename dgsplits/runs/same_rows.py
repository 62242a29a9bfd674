"""The rule by which numbers are on the same test rows, without which they are not averaged, ranked or tested."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from dgsplits._utils.files import json_digest
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.caveats import Kind
from dgsplits.metrics.rows import SINGLE_SOURCE
from dgsplits.runs.predictions import Result, rows_by_seed

WHOLE = "whole"  # every test row of the protocol
TOTALS = "totals"  # another code base's own part of the target, whose rows are unknown


class RowSets:
    """Names the rows behind the numbers of some results. Like rows get the same name."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = results
        self._whole: dict[tuple[object, ...], int | None] = {}

    def name(self, result: Result, domain: str | None = None, part: str = "all") -> str:
        """Only a result that lacks some rows has its predictions read."""
        if not result.has_predictions:
            return TOTALS
        if draw := _random_draw(result):
            return draw
        if not lacks_rows(result):
            return WHOLE
        ids = _ids(result, domain, part)
        return WHOLE if len(ids) == self._whole_count(result, domain, part) else json_digest(ids.sort().to_list())

    def _whole_count(self, like: Result, domain: str | None, part: str) -> int | None:
        """A result that lacks only OOP rows, say, is still whole on IP."""
        key = (*_test_of(like), domain, part)
        if key not in self._whole:
            peers = (own for own in self._results if _test_of(own) == _test_of(like) and not lacks_rows(own))
            counts = (len(_ids(own, domain, part)) for own in peers if self.name(own) == WHOLE)
            self._whole[key] = next(filter(None, counts), None)
        return self._whole[key]


def name_of_mean(names: Iterable[str]) -> str:
    """Of the rows behind a mean over seeds, domains or datasets, from those behind its terms."""
    distinct = sorted(set(names))
    return distinct[0] if len(distinct) == 1 else json_digest(distinct)


def lacks_rows(result: Result) -> bool:
    """Whether its rows are a part that no setting of ours drew, and so may be the easy ones."""
    is_partial = result.coverage < 1 or any(caveat.kind is Kind.PARTIAL for caveat in result.caveats)
    return is_partial and result.has_predictions and not _random_draw(result)


def refuse_unlike_seeds(results: Sequence[Result]) -> None:
    """Each seed may test its own draw of a domain, as in DomainBed, but such draws are of one size."""
    lacking = {(result.method, *_test_of(result)) for result in results if lacks_rows(result)}
    seeds_by_size: dict[tuple[object, ...], dict[int, int | None]] = defaultdict(dict)
    for result in (own for own in results if (own.method, *_test_of(own)) in lacking):
        rows = result.read_rows()
        sizes = [(result.config, len(rows))] if result.is_pooled else rows["domain"].value_counts().rows()
        for place, size in sizes:
            seen = seeds_by_size[result.method, *_test_of(result), place]
            seen.setdefault(size, result.seed)
            if len(seen) > 1:
                each = " and ".join(f"{count:,} with seed {seed}" for count, seed in seen.items())
                raise DgsplitsError(
                    f"The seeds of {result.method} predict different rows of {place} ({each}), so they cannot be "
                    "averaged. Import the same rows for each seed, or each seed under a method name of its own."
                )


def rows_to_compare(a: Sequence[Result], b: Sequence[Result], partial: bool) -> pl.DataFrame:
    """The `id`, and any `subset`, of the images on which two methods are tested. `partial` allows unlike rows."""
    protocols = {result.protocol for result in (*a, *b) if _has_firm_protocol(result)}
    if len(protocols) > 1:
        raise DgsplitsError(
            f"The runs follow different protocols, {examples(sorted(protocols))}, and cannot be paired."
        )
    images_a, images_b = (rows_by_seed(side).unique("id", maintain_order=True) for side in (a, b))
    if _are_like(a, b):
        refuse_unlike_seeds(a)
        refuse_unlike_seeds(b)
        shared = pl.concat([images_a, images_b], how="diagonal_relaxed").unique("id", maintain_order=True)
        return shared.select("^(id|subset)$")
    shared = images_a.join(images_b, on="id", how="semi", maintain_order="left")
    for rows in (result.read_rows() for result in (*a, *b) if lacks_rows(result)):
        is_elsewhere = ~pl.col("domain").is_in(rows["domain"].unique().to_list())
        shared = shared.filter(is_elsewhere | pl.col("id").is_in(rows["id"].to_list()))
    if len(shared) and (partial or len(shared) == len(images_a) == len(images_b)):
        return shared.select("^(id|subset)$")
    targets_a, targets_b = (examples(side["domain"].unique().sort()) for side in (images_a, images_b))
    raise DgsplitsError(
        f"A covers {len(images_a):,} rows of {targets_a} and B {len(images_b):,} of {targets_b}, of which they share "
        f"{len(shared):,}. A paired comparison needs the same rows; --partial compares those shared."
    )


def _has_firm_protocol(result: Result) -> bool:
    """A table's is often a guess, but never that it had a single source."""
    return result.is_trained and (result.run is not None or result.protocol == SINGLE_SOURCE)


def _are_like(a: Sequence[Result], b: Sequence[Result]) -> bool:
    row_sets = RowSets([*a, *b])
    named_a, named_b = (
        {(own.protocol, domain, row_sets.name(own, domain)) for own in side for domain in _domains(own)}
        for side in (a, b)
    )
    return named_a == named_b


def _domains(result: Result) -> pl.Series:
    return result.read_rows()["domain"].unique()


def _random_draw(result: Result) -> str | None:
    """The settings by which each of our own seeds drew a part of the target to test on."""
    if result.run is None or result.run.record.imported:
        return None
    record = result.run.record
    fraction = getattr(record.settings, "test_fraction", None)
    settings = [f"test_fraction={fraction}"] if fraction else []
    return ", ".join([*settings, "selection=oracle"] if record.selection == "oracle" else settings) or None


def _test_of(result: Result) -> tuple[object, ...]:
    return result.config, result.protocol, result.targets


def _ids(result: Result, domain: str | None, part: str) -> pl.Series:
    rows = result.read_rows()
    if domain is not None:
        rows = rows.filter(domain=domain)
    if part in ("ip", "oop"):
        rows = rows.filter(subset=part) if "subset" in rows else rows.clear()
    return rows["id"]
