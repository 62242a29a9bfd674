"""Whether a sweep's folder holds runs that are not those that the sweep would train."""

from pathlib import Path

from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.sweeps.planning import PlannedRun
from dgsplits.baselines.training.claims import check_folder
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import SETTINGS_FILE


class SweepFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.conflicts: list[str] = []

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
        except DgsplitsError as error:
            self.conflicts.append(str(error))
            return False
        return True

    def refuse_conflicts(self) -> None:
        if self.conflicts:
            raise DgsplitsError(
                f"{len(self.conflicts):,} run(s) under {self.root} are not those that this sweep would train, so it "
                f"stops here. The first: {self.conflicts[0]}"
            )
