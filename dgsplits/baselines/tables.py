"""The tables of a folder of runs."""

from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.runs.gather import gather_runs, missing_runs, planned_runs
from dgsplits.runs.tabulate import Tables, tabulate_runs


def table(folder: PathLike, *, by: str | None = None, paper: bool = False) -> Tables:
    """Tables of the runs under `folder`, by "domain" or by "dataset" (the default when there are several).

    A mean over domains is left out unless every domain has its run. `paper` adds the papers' figures.
    """
    root = Path(folder).expanduser()
    runs, missing = gather_runs(root), [path.relative_to(root).as_posix() for path in missing_runs(root)]
    if not runs and not missing:
        raise DgsplitsError(f"{folder} holds no runs.")
    order = {path: place for place, path in enumerate(planned_runs(root))}
    return tabulate_runs(sorted(runs, key=lambda run: order.get(run.folder, len(order))), missing, by, paper)
