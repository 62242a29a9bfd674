"""Import the results of other code bases as runs."""

import logging
from collections.abc import Callable, Sequence
from os import PathLike as OsPathLike
from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits.baselines.importing.datasets import DatasetNamer
from dgsplits.baselines.importing.ledger import Reading
from dgsplits.baselines.importing.logs import find_dead_jobs, find_logs, read_logs, report_other_results
from dgsplits.baselines.importing.prediction_tables import TableImporter, find_tables
from dgsplits.baselines.importing.records import ImportedRun
from dgsplits.baselines.importing.saving import save_runs
from dgsplits.baselines.importing.sweeps import sweep_runs
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import Columns
from dgsplits.release.read import ReleaseLike, as_release

logger = logging.getLogger(__name__)


def import_runs(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    release: ReleaseLike | None = None,
    config: str | None = None,
    class_order: ClassOrder = None,
    columns: Columns = None,
    partial: bool = False,
    domainbed: PathLike | None = None,
    images: PathLike | None = None,
    domains: str | Sequence[str] | None = None,
) -> list[Path]:
    """Make runs of tables of predictions, and of DomainBed's sweeps. Importing again gives what a fresh import does.

    Args:
        sources: Tables with `id` (or `path`, or `sha256`), `prediction`, `method`, `seed` and perhaps `target`;
            folders of such tables; and folders with the results.jsonl files of DomainBed, SWAD or MIRO.
        out: The folder for the runs, which may hold others.
        release: The release whose rows were predicted. A sweep's totals do not need one.
        config: The config, if the release has several.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        columns: For tables whose columns have other names, as in `{"method": "algorithm"}`.
        partial: Allow rows without a prediction.
        domainbed: The checkout that ran a sweep. With it, the release and the images, its weights give predictions.
        images: The dataset's folder, as DomainBed read it.
        domains: A sweep's domains in the order that its code numbered them, where its logs do not tell.

    Returns:
        The folder of each run.

    Example:
        >>> dgsplits.baselines.import_runs("predictions.csv", "runs", release="pacs-siglip")
    """
    sources = [sources] if isinstance(sources, str | OsPathLike) else sources
    opened = None if release is None else as_release(release)
    logs, tables = _logs_and_tables(sources, lambda folder: find_tables(folder, opened, config, columns))
    root = Path(out).expanduser()
    if root.is_file():
        raise DgsplitsError(f"--out {out} is a file. Choose a folder.")
    if opened and root.resolve().is_relative_to(opened.folder):
        raise DgsplitsError(f"--out {out} would write into the release {opened.name}. Choose a folder outside it.")
    runs = []
    if tables:
        if opened is None:
            raise DgsplitsError(f"{tables[0]} is no sweep. For predictions, name their release with --release.")
        runs += TableImporter(opened, opened.config_name(config), class_order, partial, columns).runs(tables)
    weights = None
    if domainbed or images:
        if not (domainbed and images and opened and logs):
            raise DgsplitsError("To predict from saved weights, give a sweep with --domainbed, --release and --images.")
        from dgsplits.baselines.importing.saved_weights import SavedWeights

        weights = SavedWeights(domainbed, images, opened)
    if domains and not logs:
        raise DgsplitsError("--domains names the numbered domains of a sweep, and no source is a sweep.")
    attempts = [log for path in logs for log in read_logs(path)]
    if logs:
        dead = {
            job: printed for source in sources for job, printed in find_dead_jobs(Path(source).expanduser()).items()
        }
        if dead:
            logger.warning("%d job(s) ended before their first evaluation: %s.", len(dead), examples(map(str, dead), 3))
        order = [name.strip() for name in domains.split(",")] if isinstance(domains, str) else domains
        namer = DatasetNamer(opened, config, order, weights.images if weights else None)
        selected = sweep_runs(attempts, list(dead.values()), namer, weights)
        logger.info("%s", _what_jobs_give(len(logs), selected))
        runs += selected
    return save_runs(runs, root, Reading([Path(source).expanduser() for source in sources], [*logs, *tables], attempts))


def _what_jobs_give(jobs: int, runs: Sequence[ImportedRun]) -> str:
    """A sweep's folders and its runs differ in number, which would read as a loss."""
    targets = {run.logged_as or tuple(run.targets) for run in runs}
    return (
        f"{jobs:,} job folder(s) give {len(runs):,} run(s): each method's best draw for {len(targets)} target(s), "
        f"{len({run.seed for run in runs})} seed(s) and {len({run.selection for run in runs})} selection rule(s)."
    )


def _logs_and_tables(
    sources: Sequence[PathLike], tables_in: Callable[[Path], list[Path]]
) -> tuple[list[Path], list[Path]]:
    """A file that two sources lead to is read once."""
    logs: dict[Path, Path] = {}
    tables: dict[Path, Path] = {}
    for source in (Path(source).expanduser() for source in sources):
        if not source.exists():
            raise DgsplitsError(f"There is no file or folder {source}.")
        if found := find_logs(source):
            logs |= {path.resolve(): path for path in found}
            if source.is_dir():
                report_other_results(source, [*found, *(Path(given).expanduser() for given in sources)])
        elif found := tables_in(source) if source.is_dir() else [source]:
            tables |= {path.resolve(): path for path in found}
        else:
            raise DgsplitsError(f"{source} holds neither a results.jsonl of DomainBed nor a table of predictions.")
    if not (logs or tables):
        raise DgsplitsError("Name a table of predictions, or a sweep, to import.")
    return list(logs.values()), list(tables.values())
