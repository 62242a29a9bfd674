"""Match predictions to a release's rows. A row is never left out quietly."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from dgsplits._utils.names import match_names
from dgsplits.errors import DgsplitsError, examples


def name_predictions(
    predictions: pl.Series, classes: Sequence[str], class_order: Sequence[str] | None, are_names: bool = False
) -> pl.Series:
    """Each prediction as one of `classes`. `are_names` settles it where numerals could also be indices."""
    # Spreadsheets, pandas and NumPy write 3 as 3,0 or 3.0 or 3.000e+00.
    numbers = predictions.str.replace(",", ".").cast(pl.Float64, strict=False)
    is_index = (numbers.is_between(0, 1e9) & (numbers == numbers.floor())).fill_null(False)
    indices = numbers.set(~is_index, None).cast(pl.Int64)
    if class_order is None:
        names = match_names(predictions.unique(), classes)
        numerals = dict(zip(predictions.filter(is_index), indices.drop_nulls().cast(pl.String), strict=True))
        names = {given: name for given, name in numerals.items() if name in classes} | names
        if unknown := sorted(set(predictions.unique()) - set(names)):
            if is_index.all():
                raise DgsplitsError(
                    f"The predictions are numbers ({examples(unknown, 3)}), and code bases number classes differently. "
                    "Add --class-order release for sorted order, or --class-order FILE with your class "
                    "names, one a line."
                )
            raise DgsplitsError(
                f"Unknown class {examples(unknown)} in the predictions. Classes: {examples(classes, 12)}."
            )
        named = predictions.replace_strict(names)
        could_be_indices = not are_names and is_index.all() and (indices < len(classes)).all()
        if could_be_indices and (named != pl.Series(list(classes)).gather(indices)).any():
            raise DgsplitsError(
                f"The predictions could be class names or indices, which differ here: {examples(classes)}. "
                "Add --class-order names, --class-order release, or --class-order FILE."
            )
        return named
    order = match_names(class_order, classes)
    if unknown := [name for name in class_order if name not in order]:
        raise DgsplitsError(
            f"--class-order names the unknown class {examples(unknown)}. Classes: {examples(classes, 12)}."
        )
    uses = Counter(order[name] for name in class_order)
    if uneven := [f"{name} {uses[name]} times" for name in classes if uses[name] != 1]:
        raise DgsplitsError(f"--class-order must name each of the {len(classes)} classes once: {examples(uneven)}.")
    if len(odd := predictions.filter(~is_index | (indices >= len(classes))).unique().sort()):
        raise DgsplitsError(
            f"With --class-order, predictions are indices from 0 to {len(classes) - 1}, not {examples(odd)}."
        )
    return pl.Series([order[name] for name in class_order]).gather(indices)


def join_predictions(
    table: pl.DataFrame, predictions: pl.DataFrame, *, cwdg: bool, partial: bool
) -> tuple[pl.DataFrame, int]:
    """The rows that have a prediction, and how many rows were due one."""
    key = "id" if "id" in predictions else "sha256"
    if key == "sha256":
        predictions = predictions.with_columns(pl.col(key).str.to_lowercase())
    else:
        turned = pl.col(key).str.replace_all("\\", "/", literal=True)
        predictions = predictions.with_columns(
            pl.when(pl.col(key).is_in(table[key].implode())).then(key).otherwise(turned)
        )
    if len(unknown := predictions.join(table, on=key, how="anti")[key].sort()):
        raise DgsplitsError(
            f"{len(unknown):,} predictions have an unknown {key}: {examples(unknown, 3)}. The release's look like "
            f"{table[key][0]!r}. Check --config, or join by a sha256 column if your files are named differently."
        )
    _refuse_repeats(table, predictions, key)
    joined = table.join(predictions.select(key, "prediction").unique(), on=key, how="left", maintain_order="left")
    has_prediction = pl.col("prediction").is_not_null()
    if cwdg:
        due = joined.filter(split="test")
    else:
        # A digest that two domains share does not, alone, bring the second domain in.
        is_own = pl.col("domain").n_unique().over(key) == 1
        covered = (
            joined.with_columns(own=is_own)
            .group_by("domain")
            .agg(covered=(has_prediction & pl.col("own")).any() | has_prediction.all())
        )
        domains = (
            covered.filter("covered")["domain"].to_list() or joined.filter(has_prediction)["domain"].unique().to_list()
        )
        due = joined.filter(pl.col("domain").is_in(domains))
    missing = due.filter(~has_prediction)["id"]
    if len(missing) == len(due):
        raise DgsplitsError("None of the predictions is for a test row. Check --config.")
    if len(missing) and not partial:
        scope = "test rows" if cwdg else f"rows of {examples(due['domain'].unique().sort())}"
        raise DgsplitsError(
            f"{len(missing):,} of the {len(due):,} {scope} are missing a prediction: {examples(missing, 3)}. "
            "Add them, or score the rest with --partial."
        )
    return due.filter(has_prediction), len(due)


def _refuse_repeats(table: pl.DataFrame, predictions: pl.DataFrame, key: str) -> None:
    """A digest may come once for each row that has it, provided that the predictions agree."""
    repeats = (
        predictions.filter(pl.col(key).is_duplicated())
        .group_by(key)
        .agg(times=pl.len(), answers=pl.col("prediction").n_unique())
    )
    if repeats.is_empty():
        return
    repeats = repeats.join(table.group_by(key).len(), on=key).filter(
        (pl.col("times") > pl.col("len")) | (pl.col("answers") > 1)
    )
    if len(repeats):
        raise DgsplitsError(
            f"The predictions have a repeated {key}: {examples(repeats[key].sort(), 3)}. Keep one row for each."
        )
