"""Whether a sweep's folder holds runs that are not those that the sweep would train."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.sweeps.planning import PlannedRun
from dgsplits.baselines.training.claims import OtherRunError, check_folder, holds_work
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import SETTINGS_FILE

_MOST_CHANGES = 5


class SweepFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.obstacles: list[str] = []  # which are not for the user to delete
        self.other_runs: dict[Path, str] = {}  # each one's method, by its folder under the root
        self.changes: list[str] = []

    def has_room_for(self, run: PlannedRun, spec: RunSpec) -> bool:
        """If not, `refuse_conflicts` will say why. Of a run that waits for inner runs, only its rule is known."""
        identity = {"selection": run.settings["selection"]} if run.inner_runs else spec.identity()
        try:
            for parent in Path(run.folder).parents[:-1]:
                if (self.root / parent / SETTINGS_FILE).exists():
                    raise DgsplitsError(
                        f"{self.root / parent} is a run of a sweep with one draw. Choose another --out."
                    )
            check_folder(self.root / run.folder, identity)
        except OtherRunError as error:
            self.other_runs[Path(run.folder)] = run.method
            self.changes += error.changes
            return False
        except DgsplitsError as error:
            self.obstacles.append(str(error))
            return False
        return True

    def refuse_conflicts(self) -> None:
        if self.obstacles:
            raise DgsplitsError(
                f"{len(self.obstacles) + len(self.other_runs):,} run(s) under {self.root} are not those that this "
                f"sweep would train, so it stops here. The first: {self.obstacles[0]}"
            )
        if self.other_runs:
            changes = list(dict.fromkeys(self.changes))
            if len(changes) > _MOST_CHANGES:  # each draw of a search has its own
                changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES:,} more"]
            root = Path(shlex.quote(str(self.root)))  # a shell would read [project] as a pattern too
            places = " ".join(str(root / pattern) for pattern in _patterns(self.root, self.other_runs))
            raise DgsplitsError(
                f"{self.root} holds {len(self.other_runs):,} run(s) with other settings: {'; '.join(changes)}. "
                f"Choose another --out to keep them, or delete these folders: {places}"
            )


def _patterns(root: Path, methods: Mapping[Path, str]) -> Iterator[Path]:
    """One for all the folders, or else one for each method, or else the folders themselves."""
    if pattern := _exact_pattern(root, list(methods)):
        yield pattern
        return
    by_method = defaultdict(list)
    for folder, method in methods.items():
        by_method[method, len(folder.parts)].append(folder)
    for folders in by_method.values():
        pattern = _exact_pattern(root, folders)
        yield from [pattern] if pattern else folders


def _exact_pattern(root: Path, folders: list[Path]) -> Path | None:
    """With a `*` where their names differ, unless that would take in other work too."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    pattern = Path(*(names[0] if len(set(names)) == 1 else "*" for names in levels))
    matched = set(root.glob(pattern.as_posix()))
    wanted = {root / folder for folder in folders}
    return pattern if wanted <= matched and not any(map(holds_work, matched - wanted)) else None
