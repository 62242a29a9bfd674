"""Compare two methods, each given as a table of predictions, a run, or a folder of runs."""

import logging
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import polars as pl

from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.predictions import ClassOrder, Joined, Predictions, caveats, join, with_subsets
from dgsplits.evaluation.release_runs import ZERO_SHOT, runs_on
from dgsplits.metrics.paired import fewest_seeds, paired_difference
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.runs.folder import find_runs, has_result
from dgsplits.runs.gather import Run
from dgsplits.runs.plans import missing_runs
from dgsplits.splits.thresholds import Thresholds

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Side:
    method: str | None  # None for a table of predictions
    parts: list[Joined]  # one for each run

    @property
    def config(self) -> str:
        return self.parts[0].config

    @property
    def is_trained(self) -> bool:
        """Whether another seed could give other predictions."""
        return any(part.run is None or part.run.method != ZERO_SHOT for part in self.parts)

    def rows(self) -> pl.DataFrame:
        seeds = [part.run.settings.seed if part.run else 0 for part in self.parts]
        return pl.concat(
            part.rows.select("^(id|domain|label|subset|prediction)$", seed=pl.lit(seed, pl.Int64))
            for part, seed in zip(self.parts, seeds, strict=True)
        )


def compare(
    release: ReleaseLike,
    predictions_a: Predictions,
    predictions_b: Predictions,
    *,
    method_a: str | None = None,
    method_b: str | None = None,
    config: str | None = None,
    class_order: ClassOrder = None,
    partial: bool = False,
    thresholds: Thresholds = None,
    seed: int = 0,
) -> dict[str, Any]:
    """A's accuracy minus B's on the same rows, with an interval over test images and, given several, over seeds.

    Args:
        release: A release, its folder, or its name.
        predictions_a: A folder of runs, which are paired with B's by target; or anything that `evaluate` takes.
        predictions_b: The same for the other method. It may be the same folder as A.
        method_a: Which method, where A's folder holds several: a row's name as the error for leaving this out lists
            it, or a method or variant that only one row has.
        method_b: The same for B.
        config: The config, if neither the release nor the runs settle it.
        class_order: For tables whose predictions are indices, as in `evaluate`.
        partial: Compare on the rows and targets that both sides have, where they differ.
        thresholds: Split the release again first, as `resplit` would.
        seed: The seed of the bootstrap, which serves where neither side has two seeds.

    Returns:
        For `ip`, `oop` and `all`, and for each of the `domains`: `a`, `b`, `difference`, `interval` and `rows`. Unless
        `covers_seeds` is true, the intervals leave out the variation between seeds and cannot show a better method.

    Example:
        >>> dgsplits.compare("releases/pacs", "runs", "runs", method_a="swad", method_b="erm")["oop"]["interval"]
    """
    opened = as_release(release)
    a = _read_side(opened, predictions_a, method_a, "--method-a", config, class_order, partial)
    b = _read_side(opened, predictions_b, method_b, "--method-b", a.config, class_order, partial)
    sides = {"a": a, "b": b}
    given = {name: side.rows() for name, side in sides.items()}
    shared = _shared_ids(given["a"], given["b"], partial)
    shared = with_subsets(shared, opened, a.config, thresholds)
    rows = {name: own.drop("subset", strict=False).join(shared, on="id") for name, own in given.items()}
    seeds = {name: fewest_seeds(own) for name, own in rows.items()}
    seeds_left_out = [name for name, side in sides.items() if seeds[name] == 1 and side.is_trained]
    coverages = [
        mean(part.coverage for part in side.parts) * len(rows[name]) / len(given[name]) for name, side in sides.items()
    ]
    return {
        **paired_difference(rows["a"], rows["b"], cwdg=a.parts[0].is_cwdg and b.parts[0].is_cwdg, seed=seed),
        "methods": {name: side.method for name, side in sides.items()},
        "seeds": seeds,
        "seeds_left_out": seeds_left_out,
        "covers_seeds": not seeds_left_out,
        "config": a.config,
        "coverage": min(coverages),
        **caveats(a.parts + b.parts),
    }


def _read_side(
    release: Release,
    predictions: Predictions,
    method: str | None,
    option: str,
    config: str | None,
    class_order: ClassOrder,
    partial: bool,
) -> _Side:
    folder = None if isinstance(predictions, pl.DataFrame) else Path(predictions).expanduser()
    if folder is None or not folder.is_dir():
        if method is not None:
            raise DgsplitsError(f"{option} chooses among the runs in a folder, and that side is not a folder.")
        return _Side(None, [join(release, predictions, config, class_order, partial)])
    if has_result(folder) and method is None:
        joined = join(release, folder, config, None, partial)
        return _Side(joined.run.method if joined.run else None, [joined])
    runs = _choose_method(_runs_of_config(release, folder, config), folder, method, option)
    _refuse_repeats(runs)
    if missing := missing_runs(folder, find_runs(folder)):
        names = [path.relative_to(folder).as_posix() for path in missing]
        logger.warning("%s lacks %d planned or unfinished run(s): %s.", folder, len(names), examples(names, 3))
    # A run's protocol may test only part of a domain, so its rows are whole as they are.
    return _Side(runs[0].row, [join(release, run.folder, run.config, None, partial=True) for run in runs])


def _runs_of_config(release: Release, folder: Path, config: str | None) -> list[Run]:
    runs = runs_on(release, [folder], any_protocol=True)
    if config is not None or len({run.config for run in runs}) > 1:
        config = release.config_name(config)
        runs = [run for run in runs if run.config == config]
    if not runs:
        where = f"{release.name} ({config})" if config else release.name
        raise DgsplitsError(f"None of the runs in {folder} was made on {where}.")
    return runs


def _choose_method(runs: list[Run], folder: Path, method: str | None, option: str) -> list[Run]:
    chosen = runs
    if method is not None:
        named = [run for run in runs if run.row == method]
        chosen = named or [run for run in runs if method in (run.record.method, run.record.labels.variant)]
    if len({run.row for run in chosen}) == 1:
        return chosen
    if method is None:
        fault = f"{folder} holds several methods"
    else:
        fault = f"{method!r} fits {'several' if chosen else 'none'} of the methods in {folder}"
    rows = "".join(f"\n  {row}" for row in sorted({run.row for run in chosen or runs}))
    raise DgsplitsError(f"{fault}. Name one with {option}:{rows}")


def _refuse_repeats(runs: list[Run]) -> None:
    first: dict[tuple[str, int], Run] = {}
    for run in runs:
        for domain in run.record.domains:
            other = first.setdefault((domain, run.seed), run)
            if other is not run:
                raise DgsplitsError(f"{other.folder} and {run.folder} both test {domain} with seed {run.seed}.")


def _shared_ids(a: pl.DataFrame, b: pl.DataFrame, partial: bool) -> pl.DataFrame:
    """The `id`, and any `subset`, of the images that both sides predicted."""
    images_a = a.unique("id", maintain_order=True)
    images_b = b.unique("id")
    shared = images_a.join(images_b, on="id", how="semi", maintain_order="left")
    if len(shared) and (partial or len(shared) == len(images_a) == len(images_b)):
        return shared.select("^(id|subset)$")
    targets_a, targets_b = (examples(side["domain"].unique().sort()) for side in (images_a, images_b))
    raise DgsplitsError(
        f"A covers {len(images_a):,} rows of {targets_a} and B {len(images_b):,} of {targets_b}, of which they share "
        f"{len(shared):,}. A paired comparison needs the same rows; --partial compares those shared."
    )
