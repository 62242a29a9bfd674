"""Which of a folder's imported runs came from the sources that are being imported again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from dgsplits._utils.files import json_digest, write_json
from dgsplits.baselines.importing.logs import Log
from dgsplits.baselines.importing.records import ImportedRun
from dgsplits.baselines.importing.sweeps import requested_of
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import read_records
from dgsplits.runs.record import RunRecord

IMPORTED = "imported"
_LEDGER_FILE = "imports.json"


@dataclass(frozen=True)
class Reading:
    """What one import read."""

    sources: Sequence[Path]
    files: Sequence[Path]
    logs: Sequence[Log]  # every attempt, those that no longer count too

    @property
    def source_digests(self) -> list[str]:
        return sorted({_path_digest(source.resolve()) for source in self.sources})

    @property
    def name(self) -> str:
        return json_digest(self.source_digests)[:16]

    @cached_property
    def covered(self) -> set[str]:
        """The digests of the sources, and of each file and folder that was read in them."""
        sources = [source.resolve() for source in self.sources]
        paths = {own for file in map(Path.resolve, self.files) for own in (file, *file.parents)}
        inside = (path for path in paths if any(map(path.is_relative_to, sources)))
        return {*self.source_digests, *map(_path_digest, inside)}


class _Entry(BaseModel, frozen=True):
    """One import."""

    sources: list[str]  # digests, since a path is private
    runs: list[str]


_ENTRIES = TypeAdapter(list[_Entry])


class Ledger:
    """A run is ours if it was selected among these very logs, or if only earlier versions of these sources gave it."""

    def __init__(self, root: Path, reading: Reading, runs: Mapping[Path, ImportedRun]) -> None:
        self.root = root
        self.path = root / IMPORTED / _LEDGER_FILE
        self.runs = runs
        self.records = read_records(root / IMPORTED) if (root / IMPORTED).is_dir() else {}
        self.logs: dict[str, list[Log]] = defaultdict(list)
        for log in reading.logs:
            self.logs[log.digest].append(log)
        self.earlier: list[_Entry] = []
        self.others: list[_Entry] = []
        for entry in self._read():
            is_earlier = reading.covered.issuperset(entry.sources)
            (self.earlier if is_earlier else self.others).append(entry)
        self.only_earlier = {run for entry in self.earlier for run in entry.runs}
        self.only_earlier -= {run for entry in self.others for run in entry.runs}
        left = (folder for folder in self.records if folder not in runs and self._name(folder) in self.only_earlier)
        kept = [folder for folder in left if self._was_not_asked_for(self.records[folder])]
        self.entry = _Entry(sources=reading.source_digests, runs=[self._name(folder) for folder in (*runs, *kept)])

    def is_ours(self, folder: Path) -> bool:
        return self._name(folder) in self.only_earlier or self._is_of_these_logs(self.records[folder])

    def follows_from_logs(self, folder: Path) -> bool:
        """Whether the logs still hold all that the run does."""
        record = self.records[folder]
        return not record.has_predictions and self._is_of_these_logs(record)

    def stale_runs(self) -> list[Path]:
        """Those of ours that the sources no longer give."""
        ours = (folder for folder in self.records if folder not in self.runs and self.is_ours(folder))
        return [folder for folder in ours if not self._was_not_asked_for(self.records[folder])]

    def begin(self) -> None:
        """Until the end, the earlier entries stay, so that an import that is cut short can be run again."""
        self._write([*self.others, *(entry for entry in self.earlier if entry != self.entry), self.entry])

    def end(self) -> None:
        self._write([*self.others, self.entry])

    def _is_of_these_logs(self, record: RunRecord) -> bool:
        digests, _ = search_of(record)
        return bool(digests) and all(
            any(_may_give(log, record) for log in self.logs.get(digest, [])) for digest in digests
        )

    def _was_not_asked_for(self, record: RunRecord) -> bool:
        """Predictions that still hold: those of another config, or from weights that this import did not read."""
        if not record.has_predictions:
            return False
        logs, draws = search_of(record)
        if not logs:
            return all(run.data["config"] != record.data.config for run in self.runs.values())
        alike = [run for run in self.runs.values() if (run.origin.logs, run.origin.draws) == (logs, draws)]
        return bool(alike) and all(run.rows is None for run in alike)

    def _name(self, folder: Path) -> str:
        return folder.relative_to(self.root).as_posix()

    def _read(self) -> list[_Entry]:
        try:
            return _ENTRIES.validate_json(self.path.read_bytes()) if self.path.is_file() else []
        except ValidationError as error:
            raise DgsplitsError(f"{self.path} is damaged. Delete it and import again.") from error

    def _write(self, entries: list[_Entry]) -> None:
        write_json(self.path, _ENTRIES.dump_python(entries))


def search_of(record: RunRecord) -> tuple[list[str], list[int]]:
    return (record.imported.logs, record.imported.draws) if record.imported else ([], [])


def _may_give(log: Log, record: RunRecord) -> bool:
    """A log's digest leaves out its arguments, and two trainings may score alike."""
    arguments = log.arguments
    is_of_method = record.method in (arguments.algorithm, f"{arguments.algorithm}+SWAD")
    is_of_seed = record.settings.seed in (arguments.trial_seed, arguments.seed)
    is_older = record.imported is not None and Path(record.imported.source).name != record.imported.source
    # Earlier versions kept the source's whole path, and its arguments as they were.
    return is_of_method and is_of_seed and (is_older or requested_of(log) == record.labels.requested)


def _path_digest(path: Path) -> str:
    return json_digest(str(path))[:16]
