"""The tables of a folder of runs. Nothing here needs torch."""

from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.tables import Tables
from dgsplits.runs.tabulate import tabulate_runs


def table(
    folder: PathLike,
    *,
    by: str | None = None,
    paper: bool = False,
    release: ReleaseLike | None = None,
    metric: str = "accuracy",
) -> Tables:
    """Make tables of the runs under a folder. A mean over domains is left out unless every domain has its run.

    Args:
        folder: A sweep's folder, or any folder of runs.
        by: The columns: "domain", or "dataset", which is the default when there are several.
        paper: Put the papers' figures beside ours.
        release: Score the stored predictions on this release's split of the same rows.
        metric: The number to show: accuracy, class_balanced_accuracy, macro_f1, worst_group_accuracy,
            gap or matched_gap.

    Returns:
        The `cells`, the `missing` runs, and `render(format)` for markdown, latex, csv or json.

    Example:
        >>> print(dgsplits.baselines.table("runs", metric="macro_f1").render("latex"))
    """
    root = Path(folder).expanduser()
    other_split = None if release is None else as_release(release)
    gathered = gather_runs(root, any_split=other_split is not None)
    if not gathered.runs and gathered.missing:
        raise DgsplitsError(
            f"{folder} holds no run to make a table of: {len(gathered.missing):,} run(s) are damaged or unfinished, "
            f"such as {gathered.missing[0]}. Run their command again."
        )
    if not gathered.runs:
        raise DgsplitsError(f"{folder} holds no runs.")
    missing = [path.relative_to(root).as_posix() for path in gathered.missing]
    return tabulate_runs(gathered.runs, missing, by, paper, metric, other_split)
