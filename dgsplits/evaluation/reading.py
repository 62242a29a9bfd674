"""The one reader of tables of predictions, for `evaluate`, `compare` and `baselines import`."""

import logging
import re
from collections.abc import Sequence
from os import PathLike as OsPathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits._utils.tables import MissingColumnsError, Table, load_columns, require_values, table_of_frame
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.answers import AnswerReader
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import ANSWER_ROLES, KEYS, Columns, Layout, PredictionColumns
from dgsplits.evaluation.keys import KeyFinder, NoKeyError
from dgsplits.evaluation.other_columns import check_answers, check_classes, users_columns, without_seen_rows
from dgsplits.evaluation.probabilities import read_probabilities
from dgsplits.evaluation.targets import SOURCE_COLUMNS, read_targets, with_single_sources
from dgsplits.metrics.join import as_numbers, check_labels
from dgsplits.release.read import Release
from dgsplits.release.schema import COLUMNS

if TYPE_CHECKING:
    import pandas

logger = logging.getLogger(__name__)
Predictions: TypeAlias = "PathLike | pl.DataFrame | pandas.DataFrame"
_PASSED_ON = ("target", "method", "seed", "protocol")
_MAY_NUMBER_TARGETS = re.compile("fold|env|held|holdout|dom", re.IGNORECASE)
_FACTS = ("id", "sha256", "domain", "label", "split", "source_split")
_MOST_TARGETS = 200


def read_predictions(
    source: Predictions,
    release: Release,
    config: str,
    class_order: ClassOrder,
    columns: Columns = None,
    needed: Sequence[str] = (),
) -> pl.DataFrame:
    """`id` or `sha256`, `prediction` as a class's name, `line`, and any probabilities.

    Any target, method, seed and protocol stay text.
    A value that identifies no row is left for the join to refuse. The `needed` roles may not be blank.
    """
    rows = release.table(config)
    wanted = _wanted(release, config, columns, needed)
    where, folders, table = _load(source, wanted)
    layout = wanted.layout(where, table.values.columns)
    key_column, keys = KeyFinder(rows, table.values, layout, folders).find(list(wanted.chosen))
    filled = [key_column, *layout.answer_columns, *(layout.roles[role] for role in needed)]
    is_row = pl.DataFrame({name: table.values[name].is_not_null() for name in filled}).max_horizontal()
    table, keys = table.filter(is_row), keys.filter(is_row)
    require_values(table, where, filled)
    answers = AnswerReader(table, wanted.classes, class_order)
    try:
        predictions = answers.read(layout, is_chosen="prediction" in wanted.chosen)
    except DgsplitsError as error:
        raise DgsplitsError(f"{where}: {error}") from error
    cells = {column.name: column for column in table.values if not column.dtype.is_nested()}
    roles = {role: cells[name].cast(pl.String) for role, name in layout.roles.items() if name in cells}
    shared = [name for name in rows.columns if name in cells or name in _FACTS]
    own_rows = rows.select(shared).filter(pl.col(keys.name).is_unique())
    truth = keys.to_frame().join(own_rows, on=keys.name, how="left", maintain_order="left")
    if "target" in roles and "target" not in wanted.chosen and _is_true_class(roles["target"], truth):
        roles.setdefault("label", roles.pop("target"))
    if "label" in roles and not as_numbers(table.values[key_column]).has_nulls():
        _check_numbered_images(key_column, roles["label"], truth["label"])
    if "label" in roles and answers.order is not None:
        check_labels(roles["label"], truth["label"], wanted.classes, answers.order)
    others = users_columns(table.values, [name for name in layout.others if name != key_column], truth)
    answered = truth.select("label", prediction=predictions)
    try:
        if "label" not in wanted.chosen:
            check_classes([*others, *([roles["label"]] if "label" in roles else [])], answers, answered)
        if "prediction" not in wanted.chosen:
            check_answers(wanted, layout, others, answers, answered)
    except DgsplitsError as error:
        raise DgsplitsError(f"{where}: {error}") from error
    passed_on = {role: roles[role] for role in _PASSED_ON if role in roles}
    given = pl.DataFrame({keys.name: keys, "prediction": predictions, "line": table.lines, **passed_on})
    domains = release.dataset(config).domains
    sources = [cells[name] for name in layout.others_named(SOURCE_COLUMNS) if name in cells]
    given = with_single_sources(given, sources, truth["domain"], domains)
    if "target" not in given and "target" not in wanted.chosen:
        _check_unread_targets(where, _unread(layout, table.values), truth["domain"], domains)
    # Copies of an image share their digest, and mostly their label.
    facts = rows.select(keys.name, "^(label|confidence|label_probability)$").unique().unique(keys.name, keep="none")
    facts = given.select(keys.name, "prediction").join(facts, on=keys.name, how="left", maintain_order="left")
    given = given.with_columns(read_probabilities(where, wanted, layout, answers, facts))
    splits = [roles["split"]] if "split" in roles else []
    splits += [] if "split" in wanted.chosen else others
    return without_seen_rows(where, given, splits, truth, layout.roles.get("split"))


def has_predictions(path: Path, release: Release, config: str | None, columns: Columns) -> bool:
    """False for notes and settings, and for a table of each class's accuracy."""
    config = release.config_name(config)
    wanted = _wanted(release, config, {role: name for role, name in (columns or {}).items() if role in ANSWER_ROLES})
    try:
        values = load_columns(path, wanted).values
        layout = wanted.layout(path, values.columns)
        if "prediction" not in layout.roles and not set(KEYS) & set(columns or ()):
            KeyFinder(release.table(config), values, layout, [Path(), path.parent]).find([])
    except (MissingColumnsError, NoKeyError):
        return False
    return True


def _wanted(release: Release, config: str, columns: Columns, needed: Sequence[str] = ()) -> PredictionColumns:
    return PredictionColumns(columns, release.classes(config), release.dataset(config).kept_columns, needed)


def _load(source: Predictions, wanted: PredictionColumns) -> tuple[object, list[Path], Table]:
    """What to call the source, where its relative paths may start, and its columns."""
    if isinstance(source, str | OsPathLike):
        path = Path(source).expanduser()
        return path, [Path(), path.parent], load_columns(path, wanted)
    frame = source if isinstance(source, pl.DataFrame) else _from_pandas(source)
    return "The table", [Path()], table_of_frame("The table", frame, wanted)


def _from_pandas(frame: "pandas.DataFrame") -> pl.DataFrame:
    """The key may be its index. A column of mixed or unknown objects becomes their text."""
    if not hasattr(frame, "reset_index") or frame.ndim != 2:
        raise DgsplitsError(f"Predictions are a file, a run or a table, not a {type(frame).__name__}.")
    if not frame.columns.is_unique:
        raise DgsplitsError(f"The table has several columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    import pandas

    converted = {}
    for name, column in frame.reset_index(drop=frame.index.name in frame or "index" in frame).items():
        if pandas.api.types.is_float_dtype(column):
            converted[str(name)] = pl.from_pandas(column)
        elif len(column) and all(getattr(cell, "ndim", 0) == 1 or isinstance(cell, list) for cell in column):
            lists = column.map(lambda cell: cell.tolist() if hasattr(cell, "tolist") else cell)
            converted[str(name)] = pl.from_pandas(lists.astype("string"))
        else:
            converted[str(name)] = pl.from_pandas(column.astype("string"))
    return pl.DataFrame(converted)


def _is_true_class(target: pl.Series, truth: pl.DataFrame) -> bool:
    """Much code calls the true class `target`. It then pairs off with the classes, and varies within a domain."""
    rows = truth.with_columns(target=target).drop_nulls("label")
    pairs_off = rows.n_unique(["target", "label"]) == rows["target"].n_unique() == rows["label"].n_unique()
    return pairs_off and rows.n_unique(["target", "domain"]) > rows["domain"].n_unique()


def _check_numbered_images(key_column: str, labels: pl.Series, truth: pl.Series) -> None:
    """Row numbers fit numbered images by chance. The table's true class names then give them away."""
    is_named = labels.is_in(truth.unique().implode()) & truth.is_not_null() & as_numbers(labels).is_null()
    if (is_named & (labels != truth)).sum() > len(labels) / 4:
        raise DgsplitsError(
            f"The numbers in {key_column!r} lead to images of other classes than {labels.name!r} gives, so they may "
            "count rows. Give each image's path or, if no column holds the true class, add --column label="
        )


def _unread(layout: Layout, values: pl.DataFrame) -> list[pl.Series]:
    """The columns that could be a target column under another name."""
    names = [name for name in layout.others if name not in COLUMNS]
    if "domain" in layout.roles:
        names.append(layout.roles["domain"])
    texts = [values[name] for name in names if values[name].dtype == pl.String]
    few = [column for column in texts if 0 < column.drop_nulls().n_unique() <= _MOST_TARGETS]
    # Domains may be named by numerals, and so may epochs and classes.
    return [own for own in few if _MAY_NUMBER_TARGETS.search(own.name) or as_numbers(own.drop_nulls()).has_nulls()]


def _check_unread_targets(where: object, columns: list[pl.Series], own: pl.Series, domains: Sequence[str]) -> None:
    """Refuse a column that, if it named the held-out domains, would show some of the rows to be training rows."""
    for column in columns:
        pairs = pl.DataFrame({"value": column, "domain": own}).drop_nulls().unique()
        advice = f"If it does, add --column target={column.name}, and if no column does, --column target="
        try:
            is_held_out = {domain in read_targets(value, domains) for value, domain in pairs.rows()}
        except DgsplitsError:
            is_numbered = pairs["value"].is_in([str(index) for index in range(len(domains))]).all()
            if is_numbered and len(pairs) > pairs["value"].n_unique():
                message = "%s: if %r numbers the held-out domain, give that domain's name in a target column."
                logger.warning(message, where, column.name)
            continue
        if is_held_out == {True, False}:
            raise DgsplitsError(f"{where}: {column.name!r} names domains, and may say which was held out. {advice}")
