"""The columns of a table that have no role. Each is judged by what it holds, since it may contradict the score."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from dgsplits._utils.names import match_names
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.answers import AnswerReader
from dgsplits.evaluation.columns import Layout, PredictionColumns, ScoreColumns
from dgsplits.metrics.join import as_numbers, check_labels
from dgsplits.sources.official_splits import split_named

logger = logging.getLogger(__name__)
_NEARLY_ALL = 0.9
_FEWEST_RENUMBERED = 8  # rows, since fewer may pair off by chance
_MOST_PARTS = 8
_SIDES = {"source": "train", "target": "test"}
_CHECKPOINT = re.compile(r"((best|last)[ _-]?)?(epoch|step|iteration)", re.IGNORECASE)
_DEVICE = re.compile(r"gpu([ _-]?(id|index))?", re.IGNORECASE)


def users_columns(values: pl.DataFrame, names: Sequence[str], truth: pl.DataFrame) -> list[pl.Series]:
    """The flat ones among `names`, as text, without those that were copied from the release's `truth`."""
    columns = [values[name].cast(pl.String) for name in names if not values[name].dtype.is_nested()]
    return [column for column in columns if not _is_copy(column, truth)]


def _is_copy(column: pl.Series, truth: pl.DataFrame) -> bool:
    if column.name not in truth or truth[column.name].dtype.is_nested():
        return False
    return (column.str.to_lowercase() == truth[column.name].cast(pl.String).str.to_lowercase()).all()


def check_classes(columns: Sequence[pl.Series], answers: AnswerReader, rows: pl.DataFrame) -> None:
    """Refuse a column whose classes show that the class order is wrong. `rows` has `prediction` and `label`."""
    if answers.order is None:
        return
    for column in columns:
        values = column.drop_nulls().unique()
        if not 1 < len(values) <= len(answers.classes) + 1 or _says_which_are_right(column, rows):
            continue
        numbers = as_numbers(values)
        if not numbers.has_nulls():
            if numbers.is_between(-1, len(answers.classes)).all() and _pairing(column, rows["label"]):
                check_labels(column, rows["label"], answers.classes, answers.order)
            continue
        named = column.replace_strict(match_names(values, answers.classes), default=None, return_dtype=pl.String)
        moved = {own: other for own, other in _pairing(named, rows["prediction"]).items() if own != other}
        if named.is_in(list(moved)).sum() >= _FEWEST_RENUMBERED:
            own, other = min(moved.items())
            raise DgsplitsError(
                f"The column {column.name!r} contradicts --class-order: where it says {own!r}, that order makes the "
                f"prediction {other!r}. Give your code's own order as --class-order FILE or, if the order is right, "
                "add --column label="
            )


def _pairing(first: pl.Series, second: pl.Series) -> dict[str, str]:
    """From each value of one to its partner in the other, if nearly all rows pair off so. Otherwise it is empty."""
    rows = pl.DataFrame({"first": first, "second": second}).drop_nulls()
    counts = rows.group_by("first", "second").len().sort("len", "first", "second", descending=True)
    pairs = counts.unique("first", keep="first", maintain_order=True).unique("second", keep="first")
    is_paired = len(pairs) > 1 and pairs["len"].sum() > _NEARLY_ALL * len(rows)
    return dict(pairs.drop("len").rows()) if is_paired else {}


def _says_which_are_right(column: pl.Series, rows: pl.DataFrame) -> bool:
    pairs = pl.DataFrame({"value": column, "is_right": rows["prediction"] == rows["label"]}).drop_nulls().unique()
    return len(pairs) == pairs["value"].n_unique() == pairs["is_right"].n_unique() > 1


def check_answers(
    wanted: PredictionColumns, layout: Layout, columns: Sequence[pl.Series], answers: AnswerReader, rows: pl.DataFrame
) -> None:
    """Refuse a second answer that differs from the first, where the user did not say which to score."""
    values = answers.table.values
    lists = [name for name in layout.others if _holds_scores(values[name], answers)]
    families = [own for own in wanted.scores_among(layout.others) if not isinstance(own, str)]
    differing = [name for name in lists if _outscores(name, answers, rows["prediction"])]
    differing += [own.pattern for own in families if _outscores(own, answers, rows["prediction"])]
    if "prediction" not in layout.roles:
        differing += [column.name for column in columns if _names_other_classes(column, answers, rows)]
    if differing:
        raise DgsplitsError(
            f"The columns {examples([layout.answer_columns[0], *differing])} give different classes. "
            "Check --class-order, or choose with --column prediction=NAME."
        )


def _holds_scores(column: pl.Series, answers: AnswerReader) -> bool:
    return not column.has_nulls() and answers.holds_lists(column)


def _outscores(source: str | ScoreColumns, answers: AnswerReader, predictions: pl.Series) -> bool:
    """Whether another class than the predicted one has the largest score, on some row."""
    has_order = answers.order is not None or (isinstance(source, ScoreColumns) and source.are_names)
    reader = answers if has_order else AnswerReader(answers.table, answers.classes, "release")
    try:
        scores = reader.scores_by_class(source)
    except (DgsplitsError, pl.exceptions.PolarsError):
        return False  # it has no score for each class
    if (scores == scores.round()).all():
        return False  # a ranking, or a mark of the true class
    is_clear = (scores == scores.max(1, keepdims=True)).sum(1) == 1
    best = pl.DataFrame({"place": scores.argmax(1), "prediction": predictions}).filter(is_clear).unique()
    if not has_order:  # in any order, each place stands for one class
        return len(best) > min(best["place"].n_unique(), best["prediction"].n_unique())
    return bool((np.array(answers.classes)[best["place"]] != best["prediction"].to_numpy()).any())


def _names_other_classes(column: pl.Series, answers: AnswerReader, rows: pl.DataFrame) -> bool:
    """Beside scores, a column of class names is the truth or a prediction."""
    values = column.drop_nulls().unique()
    if not 0 < len(values) <= len(answers.classes) or not as_numbers(values).is_null().all():
        return False
    names = match_names(values, answers.classes)
    named = column.replace(names)
    is_truth = (named == rows["label"]).sum() > _NEARLY_ALL * len(rows)
    return len(names) == len(values) and not is_truth and (named != rows["prediction"]).any()


def without_seen_rows(
    where: object, given: pl.DataFrame, columns: Sequence[pl.Series], truth: pl.DataFrame, split: str | None
) -> pl.DataFrame:
    """Leave out the rows that any column calls training rows. `split` is the name of the one with that role."""
    advice = "If it does not say what the model saw, add --column split="
    is_kept = pl.repeat(True, len(given), eager=True)
    for column in columns:
        parts = _parts(column, is_split=column.name == split)
        if parts is None:
            if "target" not in given and _divides_domains(column, truth.with_columns(given["prediction"])):
                raise DgsplitsError(
                    f"{where}: {column.name!r} divides the domains in two, and may say which were trained on. If it "
                    f"does, keep the test rows alone, or write train and test in it. {advice}"
                )
            continue
        is_copy = any((parts == truth[name]).all() for name in ("split", "source_split") if name in truth)
        if is_copy and {"target", "protocol"} & set(given.columns):
            continue  # the release's own column says nothing of a model that followed another protocol
        # Where no row is called test, those called validation are the ones that were held out.
        is_seen = parts.is_in(["train", "validation"] if "test" in parts else ["train"]).fill_null(False)
        if is_seen.all():
            raise DgsplitsError(f"{where}: {column.name!r} calls every row a training row. {advice}")
        if is_seen.any():
            message = "%s: left out the %s row(s) that %r calls training or validation rows. %s"
            logger.warning(message, where, f"{is_seen.sum():,}", column.name, advice)
            is_kept &= ~is_seen
    return given.filter(is_kept)


def _parts(column: pl.Series, is_split: bool) -> pl.Series | None:
    """Each row's part, if the column's values name parts. One such word in a method's name, say, does not."""
    values = column.drop_nulls().unique()
    if len(values) > _MOST_PARTS and not is_split:
        return None
    parts = {value: part for value in values if (part := _part_named(value))}
    are_plain = bool(parts) and all(split_named(value) for value in parts) and (is_split or len(parts) == len(values))
    if not (are_plain or len(set(parts.values())) > 1):
        return None
    return column.replace_strict(parts, default=None, return_dtype=pl.String)


def _part_named(value: str) -> str | None:
    """The side comes first, since a source's test rows are of a domain that the model saw."""
    words = re.findall(r"[^\W\d_]+", value.casefold())
    return next(filter(None, [*map(_SIDES.get, words), *map(split_named, words)]), None)


def _divides_domains(column: pl.Series, rows: pl.DataFrame) -> bool:
    """As a flag, or two words in any language, would. With two domains, it is only another name for them."""
    if column.n_unique() != 2 or _is_bookkeeping(column):
        return False
    pairs = pl.DataFrame({"value": column, "domain": rows["domain"]}).drop_nulls("domain").unique()
    return len(pairs) == pairs["domain"].n_unique() > 2 and not _says_which_are_right(column, rows)


def _is_bookkeeping(column: pl.Series) -> bool:
    """Any two numbers could be a code for train and test, so the name must say what else they are."""
    numbers = as_numbers(column)
    if numbers.has_nulls():
        return False
    if _CHECKPOINT.fullmatch(column.name):
        return (numbers > 0).all()  # 0 or -1 may stand for a domain that was not trained on
    return bool(_DEVICE.fullmatch(column.name))
