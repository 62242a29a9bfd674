"""Train every frozen method on a release and on its CWDG split."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike
from dgsplits.analysis.ranking.against import against_folder, rank_against
from dgsplits.analysis.ranking.board import Leaderboard, present
from dgsplits.analysis.ranking.entries import describe_sweep, entry_remarks, first_runs, named_methods
from dgsplits.analysis.ranking.folder import (
    matched_split,
    refuse_other_contents,
    refuse_other_runs,
    runs_folder,
    save_sweep_file,
)
from dgsplits.analysis.ranking.reuse import Reuse, builtin_rows, find_reuse
from dgsplits.analysis.ranking.standings import standings
from dgsplits.baselines.methods.registry import Oracle, load_plugins, parse_method
from dgsplits.baselines.sweeps.execute import failure_lines, sweep, without_failure_warnings
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.building.cwdg import cwdg
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.benchmark import dataset_protocol
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.staging import resolve_out

logger = logging.getLogger(__name__)


def leaderboard(
    release: ReleaseLike,
    out: PathLike,
    *,
    config: str | None = None,
    methods: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    domainbed: PathLike | None = None,
    jobs: int | None = None,
    against: PathLike | None = None,
    images: PathLike | None = None,
) -> Leaderboard:
    """Train the frozen methods with three seeds, and compare each with `erm` on three splits of one dataset.

    The splits are the release's own, the matched one, and CWDG. The same call resumes, and ranks every run in `out`.
    A folder that holds another dataset, split or settings is refused. On a built-in release, every method whose
    code and settings are those of the built-in results is ranked from these, with no training.

    With `against`, it trains only `methods`, as those results were trained, and ranks them among those.

    Args:
        release: An IP/OOP release that stores its embeddings or, with `against`, any release of the results' rows.
        out: The folder for the sweep files, the other two splits, the runs, and the table as CSV with its figure.
        config: The dataset, if the release has several.
        methods: Train at most these and `erm`. By default, every method that can run frozen, your own included.
        settings: Settings to use in place of 300 steps with ten evaluations, and of the methods' defaults.
        plugins: Python files that register your own methods.
        domainbed: Your checkout of DomainBed, whose algorithms `methods` may then name as `domainbed:NAME`.
        jobs: How many runs train at once.
        against: A pack, a folder of runs, a Hub id or built-in results. All then goes into `out/against-NAME`.
        images: Your copy of the images, for fine-tuning on a release without pixels.

    Returns:
        A `Finding` with a row for each method and split, and with `failed`: the reason for each run that failed.

    Example:
        >>> print(dgsplits.analysis.leaderboard("pacs-siglip", "leaderboard", methods=["swad", "clipood"]))
    """
    opened = as_release(release)
    resolve_out(out)
    load_plugins(plugins, domainbed)
    execution: dict[str, Any] = {"images": images, "plugins": plugins, "domainbed": domainbed, "jobs": jobs}
    if against is not None:
        return rank_against(opened, against, against_folder(out, against), config, methods, settings or {}, **execution)
    config = opened.config_name(config)
    root = Path(out).expanduser()
    held_out = describe_sweep(opened, config, methods, settings or {})
    refuse_other_contents(root, first_runs(held_out, opened))
    builtin = builtin_rows(opened)
    own_protocol = dataset_protocol(opened, config)
    reuse = find_reuse(runs_folder(root, own_protocol), builtin[own_protocol], held_out, opened)

    matched = matched_split(opened, config, root / "releases" / "matched")
    sweeps = protocol_sweeps(held_out, opened, root)
    reuses = {own_protocol: reuse}
    if "cwdg" in sweeps:
        reuses["cwdg"] = find_reuse(runs_folder(root, "cwdg"), builtin["cwdg"], *sweeps["cwdg"])
    refuse_other_runs(root, [(protocol, *planned) for protocol, planned in sweeps.items()])
    failed: dict[str, str] = {}
    for protocol, (description, _) in sweeps.items():
        reused = reuses[protocol]
        reused.save()
        untrained = [name for name in description.methods if name not in reused.rows]
        if not untrained:
            continue
        file = save_sweep_file(root, protocol, description.model_copy(update={"methods": untrained}))
        try:
            with without_failure_warnings():
                result = sweep(file, runs_folder(root, protocol), **execution)
        except DgsplitsError as error:
            if protocol == own_protocol:
                raise
            failed[protocol] = str(error)  # the other columns are finished, and stand without it
            continue
        failed |= {f"{protocol}/{folder}": reason for folder, reason in result.failed.items()}

    remarks = [*entry_remarks(opened, config, held_out), *_reuse_remarks(reuse, held_out)]
    if matched is None:
        remarks.append("The release's own split is the matched one.")
    if "cwdg" not in sweeps and own_protocol == HELD_OUT:
        remarks.append("There is no CWDG column, since `dgsplits cwdg` finds no split of this dataset.")
    try:
        ranked = standings(root, opened, matched)
    except DgsplitsError as error:  # the failed runs may be why there is nothing to rank
        raise DgsplitsError("\n".join([str(error), *failure_lines(failed)])) from error
    board = present(ranked, failed, remarks, named_methods(methods))
    board.save(root)
    return board


def protocol_sweeps(held_out: SweepFile, release: Release, root: Path) -> dict[str, tuple[SweepFile, Release]]:
    """By protocol, each with its release. That of CWDG is made under `root`."""
    (config,) = held_out.configs or release.configs
    protocol = dataset_protocol(release, config)
    sweeps = {protocol: (held_out, release)}
    if protocol != HELD_OUT:  # a CWDG split would train on the benchmark's test rows
        return sweeps
    if class_wise := _class_wise_split(release, root / "releases" / "cwdg"):
        names = [name for name in held_out.methods if parse_method(name).protocol is not Oracle]
        sweeps["cwdg"] = (held_out.model_copy(update={"release": class_wise.name, "methods": names}), class_wise)
    return sweeps


def _reuse_remarks(reuse: Reuse, asked: SweepFile) -> Iterator[str]:
    if reuse.rows:
        yield f"The runs of {len(reuse.rows)} method(s) are taken from the built-in results."
    if left_out := [name for name in reuse.unlike if name not in asked.methods]:
        yield f"The built-in runs of {examples(left_out)} have other settings. Leave out --method to train them too."
    if reuse.outdated:
        yield (
            f"The built-in runs of {examples(reuse.outdated)} are not used, since the code, the release or a library "
            "that they rest on has changed. Leave out --method to train them all."
        )


def _class_wise_split(release: Release, out: Path) -> Release | None:
    """PACS takes the paper's main assignment, and any other dataset that of seed 0."""
    datasets = release.manifest.datasets
    seeds = {name: [0] for name, dataset in datasets.items() if dataset.known != "pacs"}
    assignments = ["paper-1"] if len(seeds) < len(datasets) else []
    try:
        return cwdg(release, out, seeds=seeds, assignments=assignments, store_images=False)
    except DgsplitsError as error:
        logger.warning("The leaderboard will have no CWDG column. %s", error)
        return None
