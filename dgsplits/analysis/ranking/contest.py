"""Train every frozen method on a release and on its CWDG split."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from dgsplits._utils.files import PathLike, atomic_path
from dgsplits.analysis.ranking.display import Leaderboard, present
from dgsplits.analysis.ranking.standings import REFERENCE, standings
from dgsplits.baselines.methods.base import Need
from dgsplits.baselines.methods.registry import Oracle, list_methods, load_plugins, parse_method
from dgsplits.baselines.sweeps.execute import sweep
from dgsplits.building.cwdg import cwdg
from dgsplits.building.resplit import resplit
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.staging import resolve_out

logger = logging.getLogger(__name__)
_SEEDS = [0, 1, 2]
_SETTINGS = {"frozen": True, "steps": 300, "eval_every": 30, "keep_weights": False}
_JOINED_METHODS = ("miro+mpa", "miro+swad")  # which the IP/OOP paper ranks, and which share miro's training


def leaderboard(
    release: ReleaseLike,
    out: PathLike,
    *,
    config: str | None = None,
    methods: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    jobs: int | None = None,
) -> Leaderboard:
    """Train the frozen methods with three seeds, and compare each with `erm` on three splits of one dataset.

    The splits are the release's own, the matched one, and CWDG. The same call resumes, and ranks every run in `out`.

    Args:
        release: An IP/OOP release that stores its embeddings.
        out: The folder for the sweep files, the other two splits, the runs, and the table as CSV with its figure.
        config: The dataset, if the release has several.
        methods: Train only these and `erm`. By default, every method that can run frozen, your own included.
        settings: Settings to use in place of 300 steps with an evaluation every 30, and of the methods' defaults.
        plugins: Python files that register your own methods.
        jobs: How many runs train at once.

    Returns:
        A `Finding` with a row for each method and split, and with `failed`: the reason for each run that failed.

    Example:
        >>> print(dgsplits.analysis.leaderboard("pacs-siglip", "leaderboard", methods=["swad", "clipood"]))
    """
    opened = as_release(release)
    config = opened.config_name(config)
    _refuse_unsuited(opened)
    resolve_out(out)
    root = Path(out).expanduser()
    load_plugins(plugins)
    names = _chosen_methods(methods) or _frozen_methods(len(opened.dataset(config).domains) - 1)

    matched = resplit(opened, root / "releases" / "matched", thresholds="matched", store_images=False)
    class_wise = _class_wise_split(opened, root / "releases" / "cwdg")
    sweeps = {"leave-one-domain-out": (opened, names)}
    if class_wise:
        sweeps["cwdg"] = (class_wise, [name for name in names if parse_method(name).protocol is not Oracle])
    failed: dict[str, str] = {}
    for protocol, (split, own_methods) in sweeps.items():
        file = root / f"{protocol}.yaml"
        _write_sweep_file(file, split, config, own_methods, settings or {})
        result = sweep(file, root / "runs" / protocol, plugins=plugins, jobs=jobs)
        failed |= {f"{protocol}/{folder}": reason for folder, reason in result.failed.items()}

    cwdg_runs = root / "runs" / "cwdg" if class_wise else None
    board = present(standings(root / "runs" / "leave-one-domain-out", matched, cwdg_runs), failed)
    board.save(root)
    return board


def _refuse_unsuited(release: Release) -> None:
    if release.kind == "cwdg" or release.manifest.model is None:
        raise DgsplitsError(f"A leaderboard starts from a release that `dgsplits build` scored, unlike {release.name}.")
    if not release.has_embeddings:
        raise DgsplitsError(f"{release.name} stores no embeddings. Add them with `dgsplits resplit --embeddings`.")


def _chosen_methods(methods: Sequence[str]) -> list[str]:
    names = [methods] if isinstance(methods, str) else methods
    return list(dict.fromkeys(parse_method(name).name for name in (REFERENCE, *names))) if names else []


def _frozen_methods(source_count: int) -> list[str]:
    methods = [parse_method(name) for name in (*(entry["name"] for entry in list_methods()), *_JOINED_METHODS)]
    return [
        method.name
        for method in methods
        if not method.needs(Need.OWN_LAYERS) and all(part.min_domains <= source_count for part in method.parts)
    ]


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


def _write_sweep_file(
    path: Path, release: Release, config: str, methods: list[str], settings: Mapping[str, Any]
) -> None:
    content = {
        "release": release.name,
        "configs": [config],
        "methods": methods,
        "seeds": _SEEDS,
        "settings": _SETTINGS | dict(settings),
    }
    with atomic_path(path) as partial:
        partial.write_text(yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=116), "utf-8")
