"""The leaderboard, from what was asked for to the table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike
from dgsplits.analysis.ranking.against import against_folder, rank_against
from dgsplits.analysis.ranking.board import Leaderboard, present, telling_of
from dgsplits.analysis.ranking.choice import chosen_datasets, opened_releases, refuse_unused
from dgsplits.analysis.ranking.contest import Contest, ReadyContest, train
from dgsplits.analysis.ranking.entries import named_methods
from dgsplits.analysis.ranking.folder import dataset_folder, holds_suite, refuse_other_runs, refuse_single_leaderboard
from dgsplits.analysis.ranking.standings import standings
from dgsplits.analysis.ranking.suite import suite_standings
from dgsplits.analysis.ranking.suite_display import fine_tuning_remark, present_suite
from dgsplits.baselines.methods.registry import load_plugins
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Releases
from dgsplits.release.staging import resolve_out


def leaderboard(
    release: Releases = None,
    out: PathLike = "leaderboard",
    *,
    config: str | Sequence[str] | None = None,
    methods: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    domainbed: PathLike | None = None,
    jobs: int | None = None,
    against: PathLike | None = None,
    images: PathLike | None = None,
) -> Leaderboard:
    """Train the frozen methods with three seeds, and compare each with `erm` on one dataset or on several.

    A dataset's table has its own split, the matched one, and CWDG over three assignments. That of several has the
    means over them on held-out domains, OOP and CWDG. The same call resumes, and ranks every run in `out`. A folder
    that holds another dataset, split or settings is refused. On a built-in release, every method whose code and
    settings are those of the built-in results is ranked from these, with no training.

    With `against`, it trains only `methods`, as those results were trained, and ranks them among those.

    Args:
        release: A release that stores its embeddings, a list of them, or None for every built-in one. A CWDG
            release is ranked on its own assignments alone. With `against`, it is any one release of the results' rows.
        out: The folder for the sweep files, the other two splits, the runs, and the table as CSV with its figure.
        config: Rank on only this dataset, or these.
        methods: Train at most these and `erm`. By default, every method that can run frozen, your own included.
        settings: Settings to use in place of 300 steps with ten evaluations, and of the methods' defaults.
        plugins: Python files that register your own methods.
        domainbed: Your checkout of DomainBed, whose algorithms `methods` may then name as `domainbed:NAME`.
        jobs: How many runs train at once; by default, one for each GPU, or on a CPU up to one for each core.
        against: A pack, a folder of runs, a Hub id or built-in results. All then goes into `out/against-NAME`.
        images: Your copy of the images, for fine-tuning on a release without pixels.

    Returns:
        A `Finding` with a row for each method and split, and with `failed`: the reason for each run that failed.

    Example:
        >>> print(dgsplits.analysis.leaderboard(methods=["mine"], plugins=["mine.py"]))
        >>> print(dgsplits.analysis.leaderboard("pacs-siglip", "pacs-board", methods=["swad", "clipood"]))
    """
    releases = opened_releases(release)
    configs = [config] if isinstance(config, str) else list(config or ())
    if against is not None and (len(releases) > 1 or len(configs) > 1):
        raise DgsplitsError("--against ranks on one dataset. Name the release that the results are on, as pacs-siglip.")
    resolve_out(out)
    load_plugins(plugins, domainbed)
    execution: dict[str, Any] = {"images": images, "plugins": plugins, "domainbed": domainbed, "jobs": jobs}
    if against is not None:
        root = against_folder(out, against)
        board = rank_against(
            releases[0], against, root, next(iter(configs), None), methods, settings or {}, **execution
        )
        return _saved(board, root)
    root = Path(out).expanduser()
    datasets = chosen_datasets(releases, configs)
    refuse_unused(releases if release else [], datasets)
    is_suite = len(datasets) > 1
    if is_suite:
        refuse_single_leaderboard(root)
    is_in_suite = is_suite or holds_suite(root)
    contests = [
        Contest(opened, name, dataset_folder(root, name) if is_in_suite else root, methods, settings or {})
        for name, opened in datasets.items()
    ]
    ready = [contest.with_splits() for contest in contests]
    refuse_other_runs(root, [planned for own in ready for planned in own.planned()])
    failed = train(ready, **execution)
    named = named_methods(methods)
    with telling_of(failed):
        if not is_suite:
            return _saved(_of_one_dataset(ready[0], failed, named), contests[0].root)
        remarks = [*_suite_remarks(ready), fine_tuning_remark(named, plugins, domainbed)]
        return _saved(present_suite(suite_standings(ready), failed, remarks, named), root)


def _saved(board: Leaderboard, folder: Path) -> Leaderboard:
    board.save(folder)
    return replace(board, folder=folder)


def _of_one_dataset(ready: ReadyContest, failed: Mapping[str, str], named: Sequence[str]) -> Leaderboard:
    contest = ready.contest
    remarks = [f"The dataset is {contest.config}.", *contest.remarks()]
    if ready.matched is None and contest.protocol != "cwdg":
        remarks.append("The release's own split is the matched one.")
    if ready.lacks_cwdg:
        remarks.append("There is no CWDG column, since `dgsplits cwdg` finds no split of this dataset.")
    return present(standings(contest.root, contest.release, ready.matched, contest.config), failed, remarks, named)


def _suite_remarks(ready: Sequence[ReadyContest]) -> Iterator[str]:
    """One that holds for only some of the datasets names them."""
    datasets = defaultdict(list)
    for contest in (own.contest for own in ready):
        for remark in contest.remarks():
            datasets[remark].append(contest.config)
    for remark, names in datasets.items():
        yield remark if len(names) == len(ready) else f"{', '.join(names)}: {remark}"
