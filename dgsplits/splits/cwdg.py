"""Class-wise assignments: for each class, the domain that is held out.

From "Reappraising Domain Generalization in Neural Networks", section 5.1 and appendix D.
"""

import logging
from collections import deque
from collections.abc import Mapping

import polars as pl

from dgsplits._utils.names import match_names
from dgsplits._utils.seeding import shuffled
from dgsplits.errors import DgsplitsError, examples

logger = logging.getLogger(__name__)
Assignment = dict[str, str]
_A = "art_painting"
_C = "cartoon"
_P = "photo"
_S = "sketch"
_APPENDIX_TABLE_2 = {
    "dog": (_P, _A, _S, _C, _C),
    "elephant": (_S, _P, _A, _S, _A),
    "giraffe": (_A, _P, _C, _A, _P),
    "guitar": (_P, _A, _C, _S, _A),
    "horse": (_C, _S, _C, _A, _P),
    "house": (_C, _C, _P, _S, _S),
    "person": (_P, _C, _A, _P, _C),
}
PAPER_ASSIGNMENTS = {
    f"paper-{column + 1}": {label: domains[column] for label, domains in _APPENDIX_TABLE_2.items()}
    for column in range(5)
}


def domains_of_classes(table: pl.DataFrame) -> dict[str, list[str]]:
    return dict(sorted(table.group_by("label").agg(pl.col("domain").unique().sort()).rows()))


def seeded_assignment(table: pl.DataFrame, seed: int) -> Assignment:
    """As even a spread over the domains as the non-empty cells allow."""
    cells = domains_of_classes(table)
    if lonely := [label for label, domains in cells.items() if len(domains) < 2]:
        raise DgsplitsError(
            f"A class that is in one domain only would have no training data: {examples(lonely)}. "
            "Remove the class, or join it to another with --rename OLD=NEW."
        )
    options = {label: shuffled(domains, "cwdg-domain", seed, label) for label, domains in cells.items()}
    held: dict[str, list[str]] = {domain: [] for domains in cells.values() for domain in domains}
    for label in shuffled(cells, "cwdg-class", seed):
        _place(label, options, held)
    return dict(sorted((label, domain) for domain, labels in held.items() for label in labels))


def _place(label: str, options: Mapping[str, list[str]], held: dict[str, list[str]]) -> None:
    """Add to the emptiest domain that a chain of moves can reach, which keeps the spread optimal."""
    reached_by: dict[str, tuple[str, str | None]] = dict.fromkeys(options[label], (label, None))
    queue = deque(options[label])
    while queue:
        domain = queue.popleft()
        for movable in held[domain]:
            for other in options[movable]:
                if other not in reached_by:
                    reached_by[other] = (movable, domain)
                    queue.append(other)
    target: str | None = min(reached_by, key=lambda domain: len(held[domain]))
    while target is not None:
        moved, origin = reached_by[target]
        held[target].append(moved)
        if origin is not None:
            held[origin].remove(moved)
        target = origin


def checked_assignment(table: pl.DataFrame, given: Mapping[str, str], name: str) -> Assignment:
    """`given` in the table's own spelling, provided that every class gets a test cell and keeps a training cell."""
    cells = domains_of_classes(table)
    labels = match_names(given, cells)
    domains = match_names(given.values(), table["domain"].unique())
    if unknown := sorted(set(given) - set(labels)):
        raise DgsplitsError(f"{name} names the class {examples(unknown)}; the data has {examples(cells, 12)}.")
    if unknown := sorted(set(given.values()) - set(domains)):
        known = examples(table["domain"].unique().sort(), 12)
        raise DgsplitsError(f"{name} names the domain {examples(unknown)}; the data has {known}.")
    assignment = {labels[label]: domains[domain] for label, domain in given.items()}
    if len(assignment) < len(given):
        raise DgsplitsError(f"{name} names a class twice, in different spellings.")
    if absent := sorted(set(cells) - set(assignment)):
        raise DgsplitsError(f"{name} gives no test domain for the class {examples(absent)}.")
    for label, domain in assignment.items():
        if domain not in cells[label]:
            raise DgsplitsError(f"{name} holds out {label!r} in {domain!r}, which has no such image.")
        if len(cells[label]) < 2:
            raise DgsplitsError(f"{name} leaves {label!r} no training data: it is only in {domain!r}.")
    return dict(sorted(assignment.items()))


def split_of_assignment(assignment: Mapping[str, str]) -> pl.Expr:
    is_test = pl.col("label").replace_strict(dict(assignment), default=None) == pl.col("domain")
    return pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))


def warn_if_official_test_rows_train(config: str, table: pl.DataFrame) -> None:
    """`table` has a config's `split`."""
    if "source_split" not in table:
        return
    count = len(table.filter(split="train", source_split="test"))
    if count:
        logger.warning(
            "The class-wise train split of %s holds %s of the dataset's official test rows. A model trained on it "
            "must not be scored on those. The column source_split keeps the official splits.",
            config,
            f"{count:,}",
        )
