"""The rows and pictures that fit in the page: as many as there is room for, the OOP and dropped ones first."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis.pages.report.cells import cell_counts, index_in, subsets_of
from dgsplits.analysis.pages.web import script_json, thumbnails
from dgsplits.release.pixels.lookup import some_images
from dgsplits.release.read import Release
from dgsplits.runs.predictions import Result
from dgsplits.splits.rule import MARGIN, SCORE, Rule

_GOLDEN_RATIO = 0.6180339887498949
_OTHERS_PER_IP_ROW = 8
_SIDES = (320, 256, 192, 160, 128, 96)  # of the pictures, in pixels: the largest that leaves room for every OOP image
_FEWEST_IP_PICTURES = 12  # of each cell, before the pictures are made larger
_QUALITY = 55
_BYTES_PER_PIXEL = 0.18  # about, as a data URI
_FEWEST_BYTES_PER_ROW = 30
_NO_PREDICTION = -1


def by_priority(table: pl.DataFrame, rule: Rule | None) -> pl.DataFrame:
    """The rows with their `place` by score, in an order such that any first part is a fair sample.

    Each cell's subsets take turns, IP less often. Each gives its lowest score first, and then rows that are spread
    evenly over its scores, since the multiples of the golden ratio fall evenly between whole numbers.
    """
    group = ["label", "domain", "subset"] if "subset" in table else ["label", "domain"]
    is_ip = pl.col("subset") == "ip" if "subset" in table else pl.lit(True)
    turn = pl.col("turn")
    priority = pl.col("priority")
    is_first_of_cell = priority == priority.min().over("label", "domain")
    return (
        table.sort([rule.column, "id"] if rule else "id")
        .with_row_index("place")
        .with_columns(spread=(pl.int_range(pl.len()).over(group) * _GOLDEN_RATIO) % 1, is_ip=is_ip)
        .with_columns(turn=pl.col("spread").rank("ordinal").over(group) - 1)
        .with_columns(priority=pl.when("is_ip").then(turn * _OTHERS_PER_IP_ROW + 1.5).otherwise(turn))
        .sort(~is_first_of_cell, priority, "place")
    )


def pictures_within(
    budget: int, release: Release, config: str, ordered: pl.DataFrame, images: PathLike | None
) -> dict[str, str]:
    """Data URIs by digest, for the first of the `ordered` rows."""
    needed = len(ordered.filter(~pl.col("is_ip") | (pl.col("turn") < _FEWEST_IP_PICTURES)))
    side = next((side for side in _SIDES if needed * _BYTES_PER_PIXEL * side**2 <= budget), _SIDES[-1])
    waiting = ordered.unique("sha256", keep="first", maintain_order=True)
    pictures: dict[str, str] = {}
    used = 0
    # Each round reads the images again, so there is another only if they turn out far smaller than was thought.
    while len(pictures) < len(waiting) and 2 * used < budget:
        usual_size = used / len(pictures) if pictures else _BYTES_PER_PIXEL * side**2
        wanted = waiting.slice(len(pictures), math.ceil((budget - used) / usual_size))
        made = thumbnails(some_images(release, config, wanted, images), side, _QUALITY)
        for digest in wanted["sha256"]:
            used += len(made[digest]) + len('"",')
            if used > budget:
                break
            pictures[digest] = made[digest]
    return pictures


def listing(
    budget: int,
    ordered: pl.DataFrame,
    rule: Rule | None,
    classes: list[str],
    predictions: Sequence[Result],
    picture_numbers: dict[str, int],
) -> dict[str, Any]:
    """The first of the `ordered` rows that fit, by score. rows.js names the fields of a row."""
    scores = [name for name in dict.fromkeys([rule.column, SCORE, MARGIN]) if name in ordered] if rule else []
    by_run = _predictions_by_run(predictions, classes)
    rows = ordered.head(budget // _FEWEST_BYTES_PER_ROW)
    rows = rows.join(cell_counts(ordered).select("label", "domain", "cell"), ["label", "domain"], maintain_order="left")
    columns = [f"run {number}" for number in range(len(by_run))]
    for column, own in zip(columns, by_run.values(), strict=True):
        rows = rows.join(own.rename({"prediction": column}), on="id", how="left", maintain_order="left")
    subsets = subsets_of(ordered)
    fields = rows.select(
        "id",
        "cell",
        index_in("subset", subsets) if subsets else pl.lit(0).alias("subset"),
        scores=_as_list([pl.col(name).cast(pl.Float64).round(5) for name in scores]),
        guess=index_in("zero_shot_label", classes) if rule else None,
        predictions=_as_list([pl.col(column).fill_null(_NO_PREDICTION) for column in columns]),
        reason=_reason(rule, ordered.columns),
        picture=pl.col("sha256").replace_strict(picture_numbers, default=None, return_dtype=pl.Int64),
    )
    count = 0
    for row in fields.iter_rows():
        budget -= len(script_json(row).encode()) + len(",")
        if budget < 0:
            break
        count += 1
    return {
        "scores": scores,
        "runs": [{"method": method, "seed": seed} for method, seed in by_run],
        "rows": fields.head(count)[rows["place"].head(count).arg_sort()].rows(),
    }


def _predictions_by_run(
    predictions: Sequence[Result], classes: list[str]
) -> dict[tuple[str, int | None], pl.DataFrame]:
    """A method's runs with one seed hold out different domains, so together they give a row one prediction."""
    parts = defaultdict(list)
    for result in (result for result in predictions if result.seed is not None):
        parts[result.method, result.seed if result.run else None].append(result.read_rows().select("id", "prediction"))
    return {key: pl.concat(own).with_columns(index_in("prediction", classes)) for key, own in parts.items()}


def _as_list(values: list[pl.Expr]) -> pl.Expr:
    return pl.concat_list(values) if values else pl.lit([], pl.List(pl.Int64))


def _reason(rule: Rule | None, columns: list[str]) -> pl.Expr:
    """Why a row was dropped, or null."""
    if rule is None:
        return pl.lit(None)
    if rule.filter == "verified":
        wrong = pl.format("looks like {}", "suggested_label")
        written = pl.format("reads “{}”", pl.col("ocr_text").str.head(60)) if "ocr_text" in columns else pl.lit(None)
    else:
        wrong = pl.lit(f"score below {rule.low}")
        written = pl.lit(f"score above {rule.high}")
    if "verdict" in columns:
        wrong = pl.when(pl.col("verdict") == "wrong").then(pl.lit("judged wrong in an audit")).otherwise(wrong)
    return pl.when(pl.col("subset") == "mislabeled").then(wrong).when(pl.col("subset") == "ocr").then(written)
