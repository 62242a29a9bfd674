"""Match predictions to a release's rows. A row is never left out quietly."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from dgsplits._utils.names import match_names
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.ipoop.confidence import PROBABILITIES

_HAS_PREDICTION = pl.col("prediction").is_not_null()


def key_column(predictions: pl.DataFrame) -> str:
    """The column by which these predictions join a release's rows."""
    return "id" if "id" in predictions else "sha256"


def name_predictions(
    predictions: pl.Series, classes: Sequence[str], class_order: Sequence[str] | None, are_names: bool = False
) -> pl.Series:
    """Each prediction as one of `classes`. `are_names` settles it where numerals could also be indices."""
    indices = _as_indices(predictions)
    if class_order is not None:
        return _by_index(predictions, indices, _spell_order(class_order, classes))
    named = _by_name(predictions, indices, classes)
    could_be_indices = not are_names and not indices.has_nulls() and (indices < len(classes)).all()
    if could_be_indices and (named != pl.Series(list(classes)).gather(indices)).any():
        raise DgsplitsError(
            f"The predictions could be class names or indices, which differ here: {examples(classes)}. "
            "Add --class-order names, --class-order release, or --class-order FILE."
        )
    return named


def check_labels(labels: pl.Series, truth: pl.Series, classes: Sequence[str], class_order: Sequence[str]) -> None:
    """Refuse an order under which a table's own true indices mean other classes. A few corrected labels may differ."""
    order = _spell_order(class_order, classes)
    rows = pl.DataFrame({"given": labels, "index": _as_indices(labels), "truth": truth}).drop_nulls()
    if rows.is_empty() or (rows["given"] == rows["truth"]).sum() > 0.9 * len(rows):  # names, though numerals
        return
    for index, commonest in rows.group_by("index").agg(pl.col("truth").mode().sort()).sort("index").rows():
        meant = order[index] if index < len(order) else None
        if meant not in commonest:
            raise DgsplitsError(
                f"The column {labels.name!r} contradicts --class-order: the images that it labels {index} are of the "
                f"class {commonest[0]!r}, but in that order {index} is {repr(meant) if meant else 'no class'}. Give "
                "your code's own order as --class-order FILE or, if no column holds the true class, add --column label="
            )


def as_numbers(values: pl.Series) -> pl.Series:
    """Null where a value is none. Spreadsheets, pandas and NumPy write 3 as 3,0 or 3.0 or 3.000e+00."""
    return (values.str.replace(",", ".") if values.dtype == pl.String else values).cast(pl.Float64, strict=False)


def _as_indices(predictions: pl.Series) -> pl.Series:
    """Null where a prediction is no whole number."""
    numbers = as_numbers(predictions)
    is_index = (numbers.is_between(0, 1e9) & (numbers == numbers.floor())).fill_null(False)
    return numbers.set(~is_index, None).cast(pl.Int64)


def _by_name(predictions: pl.Series, indices: pl.Series, classes: Sequence[str]) -> pl.Series:
    numerals = dict(zip(predictions.filter(indices.is_not_null()), indices.drop_nulls().cast(pl.String), strict=True))
    names = {given: name for given, name in numerals.items() if name in classes}
    names |= match_names(predictions.unique(), classes)
    unknown = sorted(set(predictions.unique()) - set(names))
    if unknown and not indices.has_nulls():
        raise DgsplitsError(
            f"The predictions are numbers ({examples(unknown, 3)}), and code bases number classes differently. "
            "Add --class-order release for sorted order, or --class-order FILE with your class names, one a line."
        )
    if unknown:
        raise DgsplitsError(f"Unknown class {examples(unknown)} in the predictions. Classes: {examples(classes, 12)}.")
    return predictions.replace_strict(names)


def _spell_order(class_order: Sequence[str], classes: Sequence[str]) -> list[str]:
    spellings = match_names(class_order, classes)
    if unknown := [name for name in class_order if name not in spellings]:
        raise DgsplitsError(
            f"--class-order names the unknown class {examples(unknown)}. Classes: {examples(classes, 12)}."
        )
    order = [spellings[name] for name in class_order]
    uses = Counter(order)
    if uneven := [f"{name} {uses[name]} times" for name in classes if uses[name] != 1]:
        raise DgsplitsError(f"--class-order must name each of the {len(classes)} classes once: {examples(uneven)}.")
    return order


def _by_index(predictions: pl.Series, indices: pl.Series, order: list[str]) -> pl.Series:
    odd = predictions.filter(indices.is_null() | (indices >= len(order))).unique().sort()
    if len(odd):
        counts_from_1 = not indices.has_nulls() and indices.is_between(1, len(order)).all()
        hint = " If yours count from 1, as in R, Julia and MATLAB, subtract 1." if counts_from_1 else ""
        raise DgsplitsError(
            f"With --class-order, predictions are indices from 0 to {len(order) - 1}, not {examples(odd)}.{hint}"
        )
    return pl.Series(order).gather(indices)


def join_predictions(
    table: pl.DataFrame, predictions: pl.DataFrame, *, cwdg: bool, partial: bool
) -> tuple[pl.DataFrame, int]:
    """The rows that have a prediction, and how many rows were due one."""
    key = key_column(predictions)
    if key == "sha256":
        predictions = predictions.with_columns(pl.col(key).str.to_lowercase())
    unknown = predictions.join(table, on=key, how="anti")[key].sort()
    if len(unknown):
        raise DgsplitsError(
            f"{len(unknown):,} predictions have an unknown {key}: {examples(unknown, 3)}. The release's look like "
            f"{table[key][0]!r}. Check --config, or join by a sha256 column if your files are named differently."
        )
    _refuse_repeats(table, predictions, key)
    answers = predictions.select(key, "prediction", *(name for name in PROBABILITIES if name in predictions))
    joined = table.join(answers.unique(key, keep="first"), on=key, how="left", maintain_order="left")
    due = joined.filter(split="test") if cwdg else _covered_domains(joined, key)
    missing = due.filter(~_HAS_PREDICTION)["id"]
    if len(missing) == len(due):
        raise DgsplitsError("None of the predictions is for a test row. Check --config.")
    if len(missing) and not partial:
        scope = "test rows" if cwdg else f"rows of {examples(due['domain'].unique().sort())}"
        raise DgsplitsError(
            f"{len(missing):,} of the {len(due):,} {scope} are missing a prediction: {examples(missing, 3)}. "
            "Add them, or score the rest with --partial."
        )
    return due.filter(_HAS_PREDICTION), len(due)


def _covered_domains(joined: pl.DataFrame, key: str) -> pl.DataFrame:
    """The rows of the domains that were predicted. A digest that two domains share does not bring the second in."""
    in_one_domain = pl.col("domain").n_unique().over(key) == 1
    is_covered = (_HAS_PREDICTION & pl.col("in_one_domain")).any() | _HAS_PREDICTION.all()
    covered = joined.with_columns(in_one_domain=in_one_domain).filter(is_covered.over("domain"))
    if covered.is_empty():
        return joined.filter(_HAS_PREDICTION.any().over("domain"))
    return covered.drop("in_one_domain")


def _refuse_repeats(table: pl.DataFrame, predictions: pl.DataFrame, key: str) -> None:
    """A digest may come once for each row that has it, provided that the predictions agree."""
    repeats = (
        predictions.filter(pl.col(key).is_duplicated())
        .group_by(key)
        .agg(times=pl.len(), answers=pl.col("prediction").n_unique())
    )
    if repeats.is_empty():
        return
    is_at_fault = (pl.col("times") > pl.col("len")) | (pl.col("answers") > 1)
    repeats = repeats.join(table.group_by(key).len(), on=key).filter(is_at_fault)
    if len(repeats):
        raise DgsplitsError(
            f"The predictions have a repeated {key}: {examples(repeats[key].sort(), 3)}. Keep one row for each. "
            "A table of several methods, seeds or targets is for `dgsplits baselines import`."
        )
