"""The metric, on columns or on tables of a release's rows and their predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Final

import numpy as np
import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import merged
from dgsplits.metrics.collapse import one_class_caveats
from dgsplits.metrics.ipoop import scoring
from dgsplits.metrics.ipoop.answers import UNTESTED, Answers, Images
from dgsplits.metrics.ipoop.columns import InputError
from dgsplits.metrics.ipoop.confidence import COLUMN_OF
from dgsplits.metrics.ipoop.counts import REWEIGHTED
from dgsplits.metrics.probabilities import whole_probabilities

HELD_OUT: Final = "leave-one-domain-out"
SINGLE_SOURCE: Final = "single-source"
_FACTS = "^(id|label|domain|subset|group)$"  # of an image, whoever answers
_GIVEN_METRICS = ("accuracy", "macro_f1", "worst_group_accuracy", REWEIGHTED)
# What a benchmark reports on its official test rows besides accuracy, its headline first.
BENCHMARK_METRICS = {"waterbirds": ("worst_group_accuracy", REWEIGHTED), "iwildcam": ("macro_f1",)}
# Waterbirds' test rows are more balanced than its training rows, so WILDS weighs each cell by these training counts.
_WATERBIRDS_CELLS = (["land", "water"], ["landbird", "waterbird"])
_WATERBIRDS_COUNTS = np.array([[3498, 56], [184, 1057]])


class MetricInputError(DgsplitsError, ValueError):
    """Columns that cannot be scored. The `evaluate` module stands alone, so its own error is only a ValueError."""


def accuracy(
    predictions: Sequence[Any],
    references: Sequence[Any],
    domains: Sequence[Any],
    subsets: Sequence[str] | None = None,
    *,
    groups: Sequence[Any] | None = None,
    cwdg: bool = False,
) -> dict[str, Any]:
    """Accuracy on IP, OOP and all rows, each the mean over domains of the accuracy within a domain.

    Args:
        predictions: Each row's predicted class. Classes are all names or all indices.
        references: Each row's true class.
        domains: Each row's domain.
        subsets: Each row's subset: ip, oop, mislabeled, ocr or dropped. Without it, only `all` is scored.
        groups: Each row's group, such as its patient. The intervals then treat groups as independent, not rows.
        cwdg: Add the numbers pooled over the rows, and the accuracy of each class.

    Returns:
        Fractions such as `oop_accuracy`, `gap`, `matched_gap` and `all_macro_f1`, with their 95% `intervals` and the
        detail by domain. docs/metric.md lists every key.

    Raises:
        DgsplitsError: The columns cannot be scored. The error is a ValueError too.

    Example:
        >>> dgsplits.accuracy([0, 1, 1], [0, 1, 0], ["a", "a", "b"], ["ip", "oop", "ip"])["all_accuracy"]
        0.5
    """
    try:
        return scoring.accuracy(predictions, references, domains, subsets, groups, cwdg=cwdg)
    except InputError as error:
        raise MetricInputError(str(error)) from None


def is_pooled(protocol: str) -> bool:
    """Whether its numbers are over all the test rows at once, and not means over domains."""
    return protocol not in (HELD_OUT, SINGLE_SOURCE)


def score_rows(rows: pl.DataFrame, protocol: str = HELD_OUT, *, with_losses: bool = False) -> dict[str, Any]:
    """All the numbers of one seed's rows. A run's record states no losses, so those always come from its rows."""
    answers = answers_of(rows, protocol)
    result = scoring.describe(answers if with_losses else replace(answers, probabilities={}), cwdg=protocol == "cwdg")
    if protocol == "given":
        pooled = result["pooled"]
        result["given"] = {metric: pooled[f"all_{metric}"] for metric in _GIVEN_METRICS if f"all_{metric}" in pooled}
    if caveats := merged(one_class_caveats(rows, is_pooled(protocol))):
        result["caveats"] = [caveat.as_dict() for caveat in caveats]
    return result


def what_it_needs(metric: str) -> str:
    """For the message of a metric that some rows lack."""
    if metric in COLUMN_OF:
        return (
            f"each row's {COLUMN_OF[metric]}, above 0. Older runs and packs may lack it, so pack or train them again. "
            "A table needs that column, or each class's logit or probability"
        )
    return "Waterbirds' official test rows, in all four cells" if metric == REWEIGHTED else "both IP and OOP rows"


def answers_of(rows: pl.DataFrame, protocol: str = HELD_OUT) -> Answers:
    """From `label`, `domain` and `prediction`, and any `subset`, `group` and probabilities.

    Several seeds need `seed` and `id`.
    """
    if "seed" in rows:
        return paired_answers([rows], protocol)[0]
    images = _images(rows, protocol)
    probabilities = {name: {0: rows[name].cast(pl.Float64).to_numpy()} for name in whole_probabilities(rows)}
    return Answers(images, {0: _guesses(rows, images)}, is_pooled(protocol), probabilities)


def paired_answers(sides: Sequence[pl.DataFrame], protocol: str = HELD_OUT) -> list[Answers]:
    """Several methods' answers on one list of images, as a difference needs them."""
    listed = ListedImages(sides, protocol)
    return [listed.answers(side) for side in sides]


class ListedImages:
    """The images of some sides, sorted by `id`. A side has a row for each `seed` and `id`.

    The first side that has an image gives its subset and group.
    """

    def __init__(self, sides: Sequence[pl.DataFrame], protocol: str) -> None:
        rows = pl.concat([side.select(_FACTS) for side in sides], how="diagonal_relaxed")
        self._rows = rows.unique("id", keep="first").sort("id")
        self._images = _images(self._rows, protocol)
        self._is_pooled = is_pooled(protocol)
        self._first_facts = sides[0].select(_FACTS)
        self._first_places = self._places(sides[0])

    def is_like_first(self, side: pl.DataFrame) -> bool:
        """Whether it has the rows of the first side, in their order, and so would give this same list."""
        return side.select(_FACTS).equals(self._first_facts)

    def answers(self, side: pl.DataFrame) -> Answers:
        places = self._first_places if side["id"].equals(self._first_facts["id"]) else self._places(side)
        seeds = side["seed"].to_numpy()

        def by_seed(values: np.ndarray, untested: float) -> dict[int, np.ndarray]:
            spread = {seed: np.full(len(self._rows), untested) for seed in np.unique(seeds).tolist()}
            for seed, own in spread.items():
                own[places[seeds == seed]] = values[seeds == seed]
            return spread

        probabilities = {name: by_seed(side[name].to_numpy(), np.nan) for name in whole_probabilities(side)}
        return Answers(self._images, by_seed(_guesses(side, self._images), UNTESTED), self._is_pooled, probabilities)

    def _places(self, side: pl.DataFrame) -> np.ndarray:
        return self._rows["id"].search_sorted(side["id"]).to_numpy()


def _images(rows: pl.DataFrame, protocol: str) -> Images:
    subsets, groups = (rows[name].to_list() if name in rows else None for name in ("subset", "group"))
    images = Images.of(rows["label"].to_list(), rows["domain"].to_list(), subsets, groups)
    if protocol == "given" and (images.domain_names, images.classes) == _WATERBIRDS_CELLS:
        return replace(images, cell_weights=_WATERBIRDS_COUNTS / _WATERBIRDS_COUNTS.sum())
    return images


def _guesses(rows: pl.DataFrame, images: Images) -> np.ndarray:
    indices = {name: index for index, name in enumerate(images.classes)}
    return rows["prediction"].replace_strict(indices, default=-1, return_dtype=pl.Int64).to_numpy()
