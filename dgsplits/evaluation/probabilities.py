"""A table's `confidence` and `label_probability`, as it gives them or from its scores.

Logits and probabilities can look alike, so only a column's name or the user says which they are.
"""

import logging
import re

import numpy as np
import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.answers import AnswerReader
from dgsplits.evaluation.columns import Layout, PredictionColumns, ScoreColumns
from dgsplits.metrics.ipoop.confidence import PROBABILITIES
from dgsplits.metrics.join import as_numbers
from dgsplits.metrics.probabilities import as_stored, has_infinite_nll, probabilities_of, probability_faults, softmax

logger = logging.getLogger(__name__)
_KINDS = {
    "logits": re.compile("(y|pred|class)*logits?(class)?"),
    "probabilities": re.compile("(y|pred|class)*(prob(s|a|ability|abilities)?|softmax)(class)?"),
}
_SUM_TOLERANCE = 0.05  # rounded probabilities do not quite sum to 1


def read_probabilities(
    where: object, wanted: PredictionColumns, layout: Layout, answers: AnswerReader, rows: pl.DataFrame
) -> list[pl.Series]:
    """`rows` has each row's `prediction`, its true `label`, and any of the release's own columns of these names.

    A column that cannot be what its name says is an error if the user named it, and is otherwise left out.
    """
    found = {}
    try:
        found = {column.name: column for column in _from_scores(where, wanted, layout, answers, rows)}
    except DgsplitsError as error:
        _leave_out(f"{where}: {error}", is_chosen=wanted.kind_of_scores is not None)
    for role in (role for role in PROBABILITIES if role in layout.roles):
        cells = answers.table.values[layout.roles[role]]
        numbers = cells.is_null().clear(len(cells)) if cells.dtype.is_nested() else as_numbers(cells)
        if role not in rows or not numbers.cast(pl.Float32).equals(as_numbers(rows[role]).cast(pl.Float32)):
            found[role] = as_stored(role, numbers.cast(pl.Float64).to_numpy())
    given = rows.select("label", "prediction", *found.values())
    faults = probability_faults(given, len(wanted.classes))
    if has_infinite_nll(given):
        faults["label_probability"] = "is 0 on some row, or too small to store, so that the NLL would be infinite"
    for role, fault in faults.items():
        _leave_out(f"{where}: the {role} {fault}.", is_chosen=role in wanted.chosen)
    return [column for role, column in found.items() if role not in faults]


def _leave_out(reason: str, is_chosen: bool) -> None:
    if is_chosen:
        raise DgsplitsError(reason)
    logger.warning("%s The metrics that need those probabilities are left out.", reason)


def _from_scores(
    where: object, wanted: PredictionColumns, layout: Layout, answers: AnswerReader, rows: pl.DataFrame
) -> list[pl.Series]:
    sources = {_name(source): source for source in _sources(wanted, layout, answers)}
    kinds = {name: kind for name in sources if (kind := wanted.kind_of_scores or _kind_named(name))}
    if not kinds:
        if sources and "confidence" not in layout.roles:
            message = "%s: for calibration, say what %r holds, with --column logits=NAME or probabilities=NAME."
            logger.info(message, where, next(iter(sources)))
        return []
    name = max(kinds, key=lambda own: kinds[own] == "probabilities")  # which a temperature may have changed
    by_class = _as_probabilities(answers.scores_by_class(sources[name]), kinds[name], name)
    places = {own: place for place, own in enumerate(wanted.classes)}
    guesses, labels = (rows[own].replace_strict(places, default=0).to_numpy() for own in ("prediction", "label"))
    if (by_class[np.arange(len(rows)), guesses] < by_class.max(1)).any():
        raise DgsplitsError(f"The largest score in {name!r} is not always that of the prediction.")
    confidence, label_probability = probabilities_of(by_class, labels)
    return [confidence] if rows["label"].has_nulls() else [confidence, label_probability]


def _sources(wanted: PredictionColumns, layout: Layout, answers: AnswerReader) -> list[str | ScoreColumns]:
    if "prediction" not in layout.roles:
        return [*layout.score_lists, *layout.score_columns]
    if answers.holds_lists(answers.table.values[layout.roles["prediction"]]):
        return [layout.roles["prediction"]]
    if wanted.kind_of_scores:
        raise DgsplitsError(f"{layout.roles['prediction']!r} must hold a list, with a score for each class.")
    return wanted.scores_among(layout.others)


def _name(source: str | ScoreColumns) -> str:
    return source if isinstance(source, str) else source.pattern


def _kind_named(name: str) -> str | None:
    letters = re.sub(r"[\W_]", "", name.casefold())
    return next((kind for kind, words in _KINDS.items() if words.fullmatch(letters)), None)


def _as_probabilities(scores: np.ndarray, kind: str, name: str) -> np.ndarray:
    are_shares = ((scores >= 0) & (scores <= 1)).all() and np.allclose(scores.sum(1), 1, 0, _SUM_TOLERANCE)
    if kind == "probabilities" and not are_shares:
        raise DgsplitsError(f"The rows of {name!r} are not all probabilities, from 0 to 1, that sum to 1.")
    if kind == "logits" and are_shares:
        raise DgsplitsError(f"The rows of {name!r} sum to 1. If they are no logits, add --column probabilities=NAME.")
    return scores if are_shares else softmax(scores)
