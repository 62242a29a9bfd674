"""Whether the rows in a pack are those of the release that its runs name."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from dgsplits.errors import examples
from dgsplits.metrics.caveats import Kind
from dgsplits.release.builtin import release_path, releases
from dgsplits.release.read import Release
from dgsplits.runs.groups import with_hidden_groups
from dgsplits.runs.packs.reading import UnsoundPackError
from dgsplits.runs.places import Place
from dgsplits.runs.record import RunRecord

_FACTS = ("domain", "label", "subset", "group")


def compare_with_releases(places: Sequence[Place], given: Sequence[Release] = ()) -> dict[Path, str]:
    """The release that each run was compared with. Where none is `given`, those on a built-in one are compared."""
    at_hand = {release.name: release for release in given} or {name: Release(release_path(name)) for name in releases()}
    splits = {
        info.digest: (name, own, config)
        for name, own in at_hand.items()
        for config, info in own.manifest.configs.items()
    }
    compared = {}
    for place in places:
        faults: dict[str, str] = {}
        known: dict[tuple[object, ...], str | None] = {}
        for run, record in ((run, record) for run, record in place.records.items() if record.has_predictions):
            fault = None
            if record.data.split_digest in splits:
                compared[run], own, config = splits[record.data.split_digest]
                digests = place.packed[run].column_digests
                key = (config, compared[run], *_due(record), *(digests.get(name) for name in ("id", *_FACTS)))
                if key not in known:  # most runs share their rows
                    known[key] = _fault(record, place.predictions(run), own.table(config), compared[run])
                fault = known[key]
            elif origin := _origin_of_cwdg_run(record, at_hand):
                compared[run], table = origin
                rows = place.predictions(run)
                fault = _fault(record, rows, _with_own_cells(table, rows), compared[run])
            elif given:
                fault = f"was made on {_difference(record, given)} than those of {' or '.join(at_hand)}"
            if fault:
                faults[place.name_of(run)] = fault
        if faults:
            raise UnsoundPackError(str(place.root), faults)
    return compared


def _origin_of_cwdg_run(record: RunRecord, at_hand: Mapping[str, Release]) -> tuple[str, pl.DataFrame] | None:
    """A leaderboard makes its CWDG split from an IP/OOP release, which then vouches for all but the choice of cells."""
    for name, release in at_hand.items():
        for config, dataset in release.manifest.datasets.items():
            if record.is_cwdg and release.kind != "cwdg" and dataset.rows_digest == record.data.rows_digest:
                return name, release.table(config)
    return None


def _with_own_cells(table: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Each class is tested in the domain of its first row."""
    cells = rows.select("label", "domain", split=pl.lit("test")).unique("label", keep="first")
    return table.drop("split").join(cells, on=["label", "domain"], how="left")


def _difference(record: RunRecord, given: Sequence[Release]) -> str:
    datasets = (dataset for release in given for dataset in release.manifest.datasets.values())
    has_rows = any(dataset.rows_digest == record.data.rows_digest for dataset in datasets)
    return "other subsets or test cells" if has_rows else "other images or labels"


def _due(record: RunRecord) -> tuple[str, tuple[str, ...], bool, bool]:
    """Its protocol and domains, whether it owns to testing only some of their rows, and whether it stores groups."""
    is_partial = any(caveat.kind is Kind.PARTIAL for caveat in record.own_caveats())
    domains = record.pooled_targets if record.is_pooled else tuple(record.domains)
    return record.settings.protocol, domains, is_partial, record.format_version >= 3


def _fault(record: RunRecord, rows: pl.DataFrame, table: pl.DataFrame, release: str) -> str | None:
    protocol, domains, is_partial, stores_groups = _due(record)
    if protocol == "cwdg":
        due = table.filter(split="test")
    elif protocol == "given":
        due = table.filter(source_split="test") if "source_split" in table else table.clear()
        due = due.filter(pl.col("domain").is_in(domains)) if domains else due
    else:
        due = table.filter(pl.col("domain").is_in(domains))
    if len(foreign := rows.join(due, on="id", how="anti")["id"]):
        return f"has {len(foreign):,} row(s) that are not test rows of {release}: {examples(foreign, 3)}"
    if not is_partial and len(absent := due.join(rows, on="id", how="anti")["id"]):
        return f"lacks {len(absent):,} of the test rows of {release}: {examples(absent, 3)}"
    true = with_hidden_groups(rows.select("id").join(due, on="id", maintain_order="left"))
    for name in _FACTS:
        if name == "group" and name not in rows and not stores_groups:
            continue
        stated, expected = (side[name].cast(pl.String) if name in side else None for side in (rows, true))
        differs = pl.lit(stated, pl.String).ne_missing(pl.lit(expected, pl.String))
        if len(odd := rows.filter(differs)["id"]):
            return f"gives {len(odd):,} row(s) another {name} than {release} does: {examples(odd, 3)}"
    return None
