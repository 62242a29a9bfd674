"""Write runs as a pack."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike, atomic_path, json_digest
from dgsplits._utils.tables import read_text
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.runs.gather import table_runs
from dgsplits.runs.merging import merged_records
from dgsplits.runs.migrate import is_format_1
from dgsplits.runs.packs.file import (
    MOST_PREDICTIONS,
    MOST_RUNS,
    PackRow,
    as_predictions,
    check_limit,
    is_pack,
    write_rows,
)
from dgsplits.runs.packs.portable import portable_record
from dgsplits.runs.packs.reading import Pack, read_pack
from dgsplits.runs.places import Place, Places, as_list, describe, open_places, require_runs
from dgsplits.runs.record import EXECUTION_KEYS, RunRecord


def pack(runs: Places, out: PathLike, *, plugins: Places = (), release: ReleaseLike | None = None) -> Path:
    """Write runs as one Parquet file, with their predictions and records, but no weights, secrets or local paths.

    Args:
        runs: Folders of runs, packs, or Hub ids. Every draw of a search goes in, and the names of missing runs.
        out: The file to write, whose name ends in `.parquet`. It replaces a pack only if no run is lost.
        plugins: Files of your own methods, to go in as text. Nothing that reads a pack runs them.
        release: The release of any runs of format 1, which do not store their rows' subsets.

    Returns:
        The pack's path.

    Example:
        >>> dgsplits.results.pack("runs", "mine.parquet", plugins=["mine.py"])
    """
    path = _checked_name(out)
    places = open_places(runs)
    require_runs(places)
    table_runs(places, any_split=True)  # to refuse runs that would give no table
    records = merged_records(places)
    names = _names(places, records)
    check_limit(str(out), len(names), MOST_RUNS, "runs")
    predicted = sum(record.all_rows for record in records.values() if record.has_predictions)
    check_limit(str(out), predicted, MOST_PREDICTIONS, "predictions")
    source = _plugin_source(plugins, records)
    opened = None if release is None else as_release(release)
    with atomic_path(path) as partial:
        write_rows(partial, _rows(places, records, names, source, opened))
        written = read_pack(partial, f"The pack of {describe(places)}")
        if path.exists():
            _refuse_loss(path, written)
    return path


def describe_pack(path: Path) -> str:
    """What a pack that was just written holds, without scoring it again."""
    methods = pl.read_parquet(path, columns=["method"], glob=False)["method"]
    finished = methods.drop_nulls()
    missing = f", and the names of {methods.null_count():,} missing run(s)" if methods.has_nulls() else ""
    return f"{len(finished):,} run(s) of {finished.n_unique():,} method(s){missing}, in {path.stat().st_size:,} bytes"


def _checked_name(out: PathLike) -> Path:
    path = Path(out).expanduser()
    if path.suffix != ".parquet":
        raise DgsplitsError(f"--out {out} must end in .parquet.")
    if path.exists() and not is_pack(path):
        raise DgsplitsError(f"{out} exists and is not a pack. Choose another name.")
    return path


def _refuse_loss(path: Path, new: Pack) -> None:
    """A pack may be the only copy of its runs."""
    try:
        old = read_pack(path)
    except DgsplitsError as error:
        raise DgsplitsError(f"Nothing was replaced. Choose another --out, or delete the old one. {error}") from error
    kept = {_content_digest(new, run) for run in new.records}
    if lost := [run for run in old.records if _content_digest(old, run) not in kept]:
        raise DgsplitsError(
            f"{path} holds {len(lost):,} run(s) that the new pack lacks: {examples(lost, 3)}. To keep them, name "
            f"{path} among the runs too. Otherwise choose another --out, or delete it first."
        )


def _content_digest(pack: Pack, run: str) -> str:
    """The same whatever the run's folder is called, and whenever it was packed."""
    record = pack.records[run]
    portable = portable_record(record)
    settings = {key: value for key, value in portable["settings"].items() if key not in EXECUTION_KEYS}
    predictions = [pack.rows[run].column_digests.get(name) for name in ("id", "prediction")]
    data = [record.data.config, record.data.rows_digest, record.data.split_digest]
    return json_digest([portable["method"], record.code.plugins, settings, data, record.all_accuracy, predictions])


def _names(places: Sequence[Place], records: dict[Path, RunRecord]) -> dict[Path, str]:
    """Of each run that is kept or missing. Among several places, a name starts with that of its own."""
    names = {}
    uses: Counter[str] = Counter()
    for place in places:
        stem = place.root.resolve().stem
        uses[stem] += 1
        prefix = stem if uses[stem] == 1 else f"{stem} ({uses[stem]})"
        for run in (run for run in place.expected if run in records or run not in place.records):
            within = Path(prefix, run.relative_to(place.root)).as_posix()
            names[run] = place.name_of(run) if len(places) == 1 else within
    return names


def _plugin_source(plugins: Places, records: dict[Path, RunRecord]) -> str | None:
    paths = [Path(plugin).expanduser() for plugin in as_list(plugins)]
    if not paths:
        return None
    if not any(record.code.plugins for record in records.values()):
        raise DgsplitsError("None of these runs used a method of your own, so --plugin has nothing to go with.")
    if odd := [path for path in paths if not (path.is_file() and path.suffix == ".py")]:
        raise DgsplitsError(f"--plugin {odd[0]} does not exist, or is not a .py file.")
    if len({path.name for path in paths}) < len(paths):
        raise DgsplitsError("Two --plugin files have the same name, and a pack keeps no more of their paths.")
    return json.dumps({path.name: read_text(path) for path in paths})


def _rows(
    places: Sequence[Place],
    records: dict[Path, RunRecord],
    names: dict[Path, str],
    source: str | None,
    release: Release | None,
) -> Iterator[PackRow]:
    holders = {run: place for place in places for run in place.expected}
    ring = list(names.values())
    for run, name, next_name in zip(names, ring, ring[1:] + ring[:1], strict=True):
        place = holders[run]
        row = PackRow(name, next_name)
        if record := records.get(run):
            earlier = place.packed.get(run)
            own_source = (earlier and earlier.plugin_source) or (source if record.code.plugins else None)
            portable = portable_record(record)
            row = replace(row, method=portable["method"], record=json.dumps(portable), plugin_source=own_source)
        if record and record.has_predictions:
            row = replace(row, predictions=as_predictions(_with_subsets(place, run, release)))
        yield replace(row, digest=row.true_digest())


def _with_subsets(place: Place, run: Path, release: Release | None) -> pl.DataFrame:
    record = place.records[run]
    rows = place.predictions(run)
    has_parts = any(parts["ip"].rows or parts["oop"].rows for parts in record.domains.values())
    if not (is_format_1(record) and has_parts) or "subset" in rows:
        return rows
    configs = release.manifest.configs if release else {}
    config = next((name for name, info in configs.items() if info.digest == record.data.split_digest), None)
    if release is None or config is None:
        raise DgsplitsError(f"{run} is of format 1, which stores no subsets. Name its own release with --release.")
    return rows.join(release.table(config).select("id", "subset"), on="id", maintain_order="left")
