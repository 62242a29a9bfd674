"""Check the metric's input columns, and number their values."""

from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np


class InputError(ValueError):
    """Columns that cannot be scored."""


def as_list(column: Any) -> list[Any]:
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def check_lengths(columns: list[list[Any]]) -> None:
    lengths = [len(column) for column in columns]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise InputError(f"The inputs must have the same length, above 0; they have {lengths}.")


def check_classes(predictions: list[Any], references: list[Any]) -> None:
    """A name never equals an index and 2.7 is no class, so either would score a silent zero."""
    try:
        values = set(predictions) | set(references)
    except TypeError:
        raise InputError("Give one class per row, not a row of scores: take the argmax first.") from None
    if all(isinstance(value, str) for value in values):
        return
    if any(isinstance(value, str) for value in values):
        raise InputError("Predictions and references must be all class names or all indices, with none missing.")
    if odd := [value for value in values if not (isinstance(value, Real) and float(value).is_integer())]:
        raise InputError(f"A class is a name or a whole number, not {odd[0]!r}.")


def check_spelling(predictions: set[Any], references: set[Any]) -> None:
    def plain(name: Any) -> str:
        return str(name).strip().casefold().replace("_", " ")

    spellings = {plain(name): name for name in references}
    for name in predictions - references:
        if plain(name) in spellings:
            raise InputError(
                f"The prediction {name!r} and the reference {spellings[plain(name)]!r} must be spelt alike."
            )


def factorize(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    names = sorted(set(values))
    return names, places(values, names)


def places(values: list[Any], names: list[Any]) -> np.ndarray:
    """Each value's index among the names, or -1."""
    index = {name: place for place, name in enumerate(names)}
    return np.fromiter(map(index.get, values, repeat(-1)), np.int64, len(values))
