"""The classes that a model's indices stand for, from a list, a mapping or a file."""

import json
from collections.abc import Iterable, Mapping, Sequence, Set
from os import PathLike as OsPathLike
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike
from dgsplits._utils.names import match_names
from dgsplits._utils.tables import read_text
from dgsplits.errors import DgsplitsError, examples

ClassOrder = PathLike | Sequence[str] | Mapping[str, int] | Mapping[int, str] | None
_FILE_FORMAT = (
    "--class-order takes a text file with one class name a line, from index 0 on, and no header or numbers; "
    'or a .json file such as ["cat", "dog"] or {"cat": 0, "dog": 1}.'
)


def read_class_order(class_order: ClassOrder, classes: list[str]) -> list[str] | None:
    """None where the predictions are names."""
    if class_order is None:
        return None
    if not isinstance(class_order, str | OsPathLike):
        return _in_order(class_order)
    if class_order == "release":
        return classes
    if class_order == "names":
        return None
    path = Path(class_order).expanduser()
    if not path.is_file():
        raise DgsplitsError(
            f"--class-order {class_order} is neither 'release', 'names' nor a file of class names, one a line."
        )
    try:
        names = _from_file(path)
    except DgsplitsError as error:
        raise DgsplitsError(f"{error} {_FILE_FORMAT}") from error
    if not match_names(names, classes):
        held = examples((name[:40] for name in names), 3) or "nothing"
        raise DgsplitsError(f"{path} names none of the classes {examples(classes)}: it holds {held}. {_FILE_FORMAT}")
    return names


def _from_file(path: Path) -> list[str]:
    text = read_text(path)
    if path.suffix.lower() != ".json":
        return [line.strip().strip('"') for line in text.splitlines() if line.strip()]
    try:
        return _in_order(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise DgsplitsError(f"{path} is not valid JSON: {error}.") from error


def _in_order(given: Any) -> list[str]:
    if hasattr(given, "items"):  # a pandas Series too
        mapping = dict(given.items())
        return _from_mapping(mapping["id2label"] if isinstance(mapping.get("id2label"), dict) else mapping)
    if isinstance(given, Set) or not isinstance(given, Iterable):
        raise DgsplitsError(
            f"--class-order needs a list of names, or a mapping between names and indices. "
            f"A {type(given).__name__} does not say which index each class has."
        )
    return [str(name) for name in given]


def _from_mapping(mapping: Mapping[object, object]) -> list[str]:
    """From names to indices, or the other way. The order of its entries means nothing."""
    pairs = [(str(key), str(value)) for key, value in mapping.items()]
    indices = [str(index) for index in range(len(pairs))]
    readings = [dict(pairs), {value: key for key, value in pairs}]
    orders = {tuple(names[index] for index in indices) for names in readings if set(names) == set(indices)}
    if not orders:
        shown = examples((f"{key}: {value}"[:40] for key, value in pairs), 3)
        raise DgsplitsError(f"--class-order must pair its names with the indices 0 to {len(pairs) - 1}, not {shown}.")
    if len(orders) > 1:
        raise DgsplitsError(
            "Either the keys or the values of --class-order could be the indices. Give a list of the names instead."
        )
    return list(orders.pop())
