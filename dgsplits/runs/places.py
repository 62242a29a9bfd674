"""Open the places that hold runs: folders, packs, the built-in results, and repositories of packs on the Hub."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike as OsPathLike
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import HUB_ID, perhaps_a_folder
from dgsplits.runs.folder import PREDICTIONS_FILE, checked_file, read_records, refuse_foreign_sweep
from dgsplits.runs.groups import with_hidden_groups
from dgsplits.runs.packs.builtin import builtin_results
from dgsplits.runs.packs.file import PackRow, is_pack
from dgsplits.runs.packs.reading import read_pack
from dgsplits.runs.plans import expected_runs
from dgsplits.runs.record import RunRecord

Places = PathLike | Sequence[PathLike]
REUSED_FILE = "reused.parquet"  # a pack whose runs count as those of the folder that it is in
_FILE_ENDINGS = (".parquet", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".xlsx")


@dataclass(frozen=True)
class Place:
    """A folder or a pack. A run in a pack is known by a path under the pack's own, which is not on any disk."""

    root: Path
    records: dict[Path, RunRecord]
    expected: list[Path]  # every run that was planned or begun, in the order of the sweep's plan
    packed: dict[Path, PackRow] = field(default_factory=dict)
    is_pack: bool = False

    @property
    def missing(self) -> list[Path]:
        """Planned or begun, but unfinished or damaged."""
        return [run for run in self.expected if run not in self.records]

    def only(self, runs: Collection[Path]) -> "Place":
        return replace(self, records={run: record for run, record in self.records.items() if run in runs})

    def name_of(self, run: Path) -> str:
        return run.relative_to(self.root).as_posix() if run != self.root else run.resolve().name

    def predictions(self, run: Path) -> pl.DataFrame:
        return read_predictions(run, self.records[run], self.packed.get(run))


def open_places(places: Places) -> list[Place]:
    """Every command opens its runs here. A Hub id gives a place for each of its packs."""
    opened = [place for given in as_list(places) for place in _open(given)]
    return list({place.root.resolve(): place for place in opened}.values())


def as_list(places: Places) -> list[PathLike]:
    return [places] if isinstance(places, str | OsPathLike) else list(dict.fromkeys(places))


def holds_runs(place: object) -> bool:
    """As opposed to being a table of predictions."""
    if not isinstance(place, str | OsPathLike):
        return False
    path = Path(place).expanduser()
    return path.is_dir() or is_pack(path) or place in builtin_results() or _is_on_hub(place)


def describe(places: Sequence[Place]) -> str:
    return " + ".join(str(place.root) for place in places)


def require_runs(places: Sequence[Place]) -> None:
    if not places:
        raise DgsplitsError("Name at least one folder of runs, pack or Hub id.")
    for place in (place for place in places if not place.records):
        if place.missing:
            raise DgsplitsError(
                f"{place.root} holds no run to make a table of: {len(place.missing):,} run(s) are damaged or "
                f"unfinished, such as {place.missing[0]}. Run their command again."
            )
        refuse_foreign_sweep(place.root)
        raise DgsplitsError(f"{place.root} holds no runs.")


def missing_names(places: Sequence[Place]) -> list[str]:
    """Among several places, a name says which one lacks the run."""
    if len(places) == 1:
        return [places[0].name_of(run) for run in places[0].missing]
    return [run.relative_to(place.root.parent).as_posix() for place in places for run in place.missing]


def read_predictions(folder: Path, record: RunRecord, packed: PackRow | None) -> pl.DataFrame:
    if packed and record.has_predictions:
        return with_hidden_groups(packed.frame())
    return with_hidden_groups(pl.read_parquet(checked_file(folder, record, PREDICTIONS_FILE), glob=False))


def open_pack(path: Path, name: str) -> Place:
    pack = read_pack(path, name)
    root = Path(name)
    records = {root / run: record for run, record in pack.records.items()}
    rows = {root / run: row for run, row in pack.rows.items()}
    return Place(root, dict(sorted(records.items())), list(rows), rows, is_pack=True)  # sorted as a folder's are


def _open(given: PathLike) -> Iterator[Place]:
    path = Path(given).expanduser()
    if path.is_dir():
        yield _open_folder(path)
    elif path.is_file():
        yield open_pack(path, str(path))
    elif builtin := builtin_results().get(str(given)):
        yield open_pack(builtin, str(given))
    elif _is_on_hub(given):
        yield from _open_on_hub(str(given))
    else:
        raise DgsplitsError(
            f"There is no file or folder {given}. Name a folder of runs, a pack, org/name on the Hub, or one of the "
            f"built-in results: {', '.join(builtin_results())}."
        )


def _open_folder(root: Path) -> Place:
    records: dict[Path, RunRecord] = {}
    rows: dict[Path, PackRow] = {}
    for path in sorted(root.rglob(REUSED_FILE)):
        pack = read_pack(path)
        records |= {path.parent / run: record for run, record in pack.records.items()}
        rows |= {path.parent / run: row for run, row in pack.rows.items()}
    trained = read_records(root)
    packed = {run: row for run, row in rows.items() if run not in trained}
    expected = list(dict.fromkeys([*rows, *expected_runs(root)]))
    return Place(root, dict(sorted((records | trained).items())), expected, packed)


def _is_on_hub(given: PathLike) -> bool:
    """A slip in a local path, as in runs/quik, is not sent to the Hub."""
    if not (isinstance(given, str) and re.fullmatch(rf"{HUB_ID}(@[\w./-]+)?", given)) or Path(given).exists():
        return False
    return "@" in given or not (Path(given).parent.exists() or given.lower().endswith(_FILE_ENDINGS))


def _open_on_hub(name: str) -> Iterator[Place]:
    from dgsplits.runs.packs.remote import FOLDER, fetch_packs

    repository, _, revision = name.partition("@")
    with perhaps_a_folder(name):
        packs = fetch_packs(repository, revision or None)
    if not packs:
        raise DgsplitsError(f"{name} has no pack in its {FOLDER} folder. `dgsplits results push` adds one.")
    for own_name, path in packs.items():
        yield open_pack(path, own_name.replace(repository, name, 1))
