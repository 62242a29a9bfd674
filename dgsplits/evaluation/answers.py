"""The class that each row of a table answers, from a name, an index or a score for each class."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from dgsplits._utils.tables import Table
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.class_order import ClassOrder, read_class_order
from dgsplits.evaluation.columns import Layout, ScoreColumns
from dgsplits.metrics.join import as_numbers, name_predictions
from dgsplits.splits.scores import class_indices

logger = logging.getLogger(__name__)
_LIST = r"^[\w.]*[\[(]"  # as JSON, Python, NumPy, torch and R print one
_MAY_BE_ANSWERS = re.compile(r"y?(pred(s|icted|ictions?)?|hat)(label|class|idx|index)?|top1|argmax")
_AROUND_NUMBERS = r"\b(dtype|device|grad_fn|requires_grad)=[^,)]*|[\w.]*\(|[\[\]),;'\"]"


class AnswerReader:
    def __init__(self, table: Table, classes: list[str], class_order: ClassOrder) -> None:
        self.table = table
        self.classes = classes
        self.order = read_class_order(class_order, classes)
        self.are_names = self.order is None and class_order is not None

    def read(self, layout: Layout, is_chosen: bool) -> pl.Series:
        """`is_chosen` says that the user named the columns, so that they surely hold predictions."""
        if "prediction" in layout.roles:
            return self._of_prediction(self.table.values[layout.roles["prediction"]], layout)
        readings = {name: self._of_lists(self.table.values[name]) for name in layout.score_lists}
        readings |= {scores.pattern: self._of_columns(scores, is_chosen) for scores in layout.score_columns}
        for column in self.table.values.select(layout.others_named(_MAY_BE_ANSWERS)):
            with suppress(DgsplitsError):  # it may hold something else, or indices in an order that nobody gave
                readings |= {} if is_chosen else {column.name: self._of_column(column)}
        first, *others = readings.values()
        if any((other != first).any() for other in others):
            raise DgsplitsError(
                f"The columns {examples(readings)} give different classes. Choose with --column prediction=NAME."
            )
        return first

    def scores_by_class(self, source: str | ScoreColumns) -> np.ndarray:
        """From a column of lists or a set of columns, in the order of the release's classes."""
        if isinstance(source, str):
            name, scores = source, self._in_lists(self.table.values[source])
            keys = pl.Series(range(len(self.classes))).cast(pl.String)
        else:
            name, scores = source.pattern, self._in_columns(source)
            keys = pl.Series(list(source.columns))
        self._check_numbers(scores, name)
        if isinstance(source, str) or not source.are_names:
            if self.order is None and (isinstance(source, str) or not keys.is_in(self.classes).all()):
                raise DgsplitsError(
                    f"The scores in {name!r} have no known order. Name them with --column logits=NAME or "
                    "probabilities=NAME, and add --class-order."
                )
            keys = self._named(keys)
        return scores[:, np.argsort(class_indices(keys, self.classes))]

    def _of_prediction(self, column: pl.Series, layout: Layout) -> pl.Series:
        try:
            return self._of_column(column)
        except DgsplitsError as error:
            others = (self.table.values[name] for name in layout.others)
            lists = [other.name for other in others if not other.has_nulls() and self.holds_lists(other)]
            if self.order is None or not lists or self.holds_lists(column):
                raise
            raise DgsplitsError(
                f"{error} If the order is that of the scores in {lists[0]!r}, add --column logits={lists[0]} or, "
                f"for probabilities, --column probabilities={lists[0]}."
            ) from error

    def _of_column(self, column: pl.Series) -> pl.Series:
        return self._of_lists(column) if self.holds_lists(column) else self._named(column.cast(pl.String))

    def _named(self, answers: pl.Series) -> pl.Series:
        return name_predictions(answers, self.classes, self.order, self.are_names)

    def holds_lists(self, column: pl.Series) -> bool:
        if column.dtype != pl.String:
            return column.dtype.is_nested()
        return column.str.contains(_LIST + r".*\d").all() and not column.is_in(self.classes).any()

    def _in_lists(self, column: pl.Series) -> np.ndarray:
        count = len(self.classes)
        lists = column
        if not column.dtype.is_nested():
            lists = column.cast(pl.String).str.replace_all(_AROUND_NUMBERS, " ").str.extract_all(r"\S+")
        lists = lists.cast(pl.List(pl.Float64), strict=False)
        if len(odd := (lists.list.len() != count).arg_true()):
            row = odd[0]
            raise DgsplitsError(
                f"{column.name!r} must hold one class, or a list with a score for each of the {count} classes. "
                f"Line {self.table.lines[row]} has {lists.list.len()[row]} value(s): {str(column[row])[:60]!r}."
            )
        return lists.list.to_array(count).to_numpy()

    def _in_columns(self, scores: ScoreColumns) -> np.ndarray:
        return np.column_stack([as_numbers(self.table.values[name]) for name in scores.columns.values()])

    def _of_lists(self, column: pl.Series) -> pl.Series:
        scores = self._in_lists(column)
        if (np.sort(scores) == np.arange(len(self.classes))).all():
            raise DgsplitsError(
                f"The lists in {column.name!r} could be scores, or the classes' indices from best to worst. "
                "Give each row's one class instead."
            )
        largest = self._largest(scores, column.name)
        if self.order is None:
            raise DgsplitsError(
                f"The largest score in {column.name!r} gives an index, and code bases number classes differently. "
                "Add --class-order release for sorted order, or --class-order FILE with your class names, one a line."
            )
        return self._named(pl.Series(largest).cast(pl.String))

    def _of_columns(self, scores: ScoreColumns, is_chosen: bool) -> pl.Series:
        values = self._in_columns(scores)
        if not is_chosen and np.isin(values, (0, 1)).all():
            raise DgsplitsError(
                f"The columns {examples(scores.columns.values(), 3)} hold only 0 and 1, so they could mark the true "
                f"class. If they are predictions, add --column prediction='{scores.pattern}'."
            )
        for column in self.table.values.select([] if is_chosen else scores.strangers):
            if not column.dtype.is_nested() and (wins := as_numbers(column).to_numpy() > values.max(1)).any():
                raise DgsplitsError(
                    f"{column.name!r} is no class of the release, but has the largest score on line "
                    f"{self._lines(wins)}. To choose among the release's classes alone, add "
                    f"--column prediction='{scores.pattern}'."
                )
        answers = pl.Series(list(scores.columns)).gather(self._largest(values, scores.pattern))
        return answers if scores.are_names else self._named(answers)

    def _check_numbers(self, scores: np.ndarray, name: str) -> None:
        if (is_odd := (np.isnan(scores) | np.isposinf(scores)).any(1)).any():
            raise DgsplitsError(f"A score in {name!r} is missing, or no number, on line {self._lines(is_odd)}.")

    def _largest(self, scores: np.ndarray, name: str) -> np.ndarray:
        self._check_numbers(scores, name)
        ties = (scores == scores.max(1, keepdims=True)).sum(1)
        if (ties > 1).all():
            raise DgsplitsError(f"No row of {name!r} has one largest score. Give each row's class, or more digits.")
        if (ties > 1).any():
            message = "The largest scores tie in %s row(s), as on line %s. The first wins, as with argmax."
            logger.warning(message, f"{(ties > 1).sum():,}", self._lines(ties > 1))
        return scores.argmax(1)

    def _lines(self, is_meant: Sequence[bool] | np.ndarray) -> str:
        return examples(self.table.lines.filter(pl.Series(is_meant)), 3)
