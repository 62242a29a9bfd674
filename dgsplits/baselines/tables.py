"""The tables of a folder of runs."""

from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.tabulate import Tables, tabulate_runs


def table(folder: PathLike, *, by: str | None = None, paper: bool = False) -> Tables:
    """Tables of the runs under `folder`, by "domain" or by "dataset" (the default when there are several).

    A mean over domains is left out unless every domain has its run. `paper` adds the papers' figures.
    """
    root = Path(folder).expanduser()
    gathered = gather_runs(root)
    if not gathered.runs and not gathered.missing:
        raise DgsplitsError(f"{folder} holds no runs.")
    missing = [path.relative_to(root).as_posix() for path in gathered.missing]
    return tabulate_runs(gathered.runs, missing, by, paper)
