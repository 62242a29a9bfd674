"""Which rows train, which validate and which test. Training, importing and scoring all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from dgsplits._utils.files import bytes_digest
from dgsplits._utils.names import match_names, spell
from dgsplits.errors import DgsplitsError, examples
from dgsplits.splits.holdout import capped, holdout

EVERY_DOMAIN = "all"
_ORACLE_SELECTION_SHARE = 0.2
_LEAST_SHARE_LEFT = 0.25  # of the rows that could train, once those that overlap the test rows are left out


@dataclass(frozen=True)
class Design:
    """All that decides the roles. The defaults describe other code, which may have used any row open to it."""

    protocol: str
    targets: Sequence[str] = ()
    sources: Sequence[str] | None = None
    cells: Sequence[str] | None = None
    drops_overlap: bool = False
    outer_targets: Sequence[str] = ()  # of the run that this one selects for, which no row here may overlap either
    validation_fraction: float = 0
    test_fraction: float | None = None
    max_train_rows: int | None = None
    seed: int = 0
    is_oracle: bool = False  # the method that trains on part of the target
    selects_on_target: bool = False  # DomainBed's oracle rule


@dataclass(frozen=True)
class Partition:
    train: pl.DataFrame
    validation: pl.DataFrame
    test: pl.DataFrame
    selection: pl.DataFrame  # the part of the target that DomainBed's oracle rule chooses on
    dropped: int = 0  # how many rows were left out for copying a test image or sharing its group

    @property
    def sources(self) -> list[str]:
        return sorted(self.train["domain"].unique())

    @property
    def repeated_test_rows(self) -> int:
        """Test rows whose very bytes are also a training row's."""
        return len(self.test.join(self.train, on="sha256", how="semi"))

    @property
    def untrained_classes(self) -> list[str]:
        return sorted(set(self.test["label"]) - set(self.train["label"]))

    def roles(self) -> pl.DataFrame:
        """The `id` and `role` of each row that the run uses."""
        parts = {"train": self.train, "validation": self.validation, "test": self.test, "selection": self.selection}
        return pl.concat(rows.select("id", role=pl.lit(role)) for role, rows in parts.items()).sort("id")

    @cached_property
    def digest(self) -> str:
        lines = self.roles().select(pl.concat_str("id", "role", separator="\t")).to_series()
        return bytes_digest(lines.str.join("\n").item().encode())

    def with_whole_target(self) -> "Partition":
        """As any rule but the oracle's leaves it."""
        if self.selection.is_empty():
            return self
        return replace(self, test=pl.concat([self.test, self.selection]).sort("id"), selection=self.selection.clear())


def partition(table: pl.DataFrame, design: Design) -> Partition:
    """Nothing here reads a score or a subset, so re-splitting a release changes no run."""
    table = table.sort("id")
    in_target = _in_target(table, design)
    chosen = _chosen(table, design)
    in_test = in_target
    may_train = ~in_target
    if design.protocol == "given":
        in_test &= pl.col("source_split").eq_missing("test")
    if design.test_fraction:
        in_test = in_target & holdout(table, design.test_fraction, "test", design.seed)
        if design.is_oracle or chosen is not None:
            may_train = ~in_test
    elif chosen is not None and (design.cells or design.targets or design.protocol == "leave-one-domain-out"):
        # Without a target, a source domain has test rows too, and naming it means its training rows.
        _refuse_chosen_test_rows(table.filter(chosen & in_target), design)

    test = table.filter(in_test)
    open_rows = table.filter(may_train if chosen is None else may_train & chosen)
    pool, clean_test = open_rows, test
    if design.drops_overlap and design.protocol != "given":  # an official split is followed as it is
        outer = table.filter(pl.col("domain").is_in(design.outer_targets))
        pool = _without_overlap(open_rows, pl.concat([test, outer]))
        clean_test = _without_overlap(test, outer)
    dropped = len(open_rows) - len(pool) + len(test) - len(clean_test)
    train, validation = _train_and_validation(table, pool, design)
    selection_share = _ORACLE_SELECTION_SHARE if design.selects_on_target else 0
    selects = holdout(clean_test, selection_share, "selection", design.seed)
    return Partition(train, validation, clean_test.filter(~selects), clean_test.filter(selects), dropped)


def has_official_split(table: pl.DataFrame) -> bool:
    return "source_split" in table and {"train", "test"} <= set(table["source_split"].unique())


def _without_overlap(rows: pl.DataFrame, test: pl.DataFrame) -> pl.DataFrame:
    """Validation rows are drawn from what remains, since a copy among them would let the test rows choose the step."""
    kept = rows.join(test, on="sha256", how="anti", maintain_order="left")
    if "group" in rows:
        kept = kept.join(test, on="group", how="anti", maintain_order="left")
    if len(kept) == len(rows):
        return rows
    if len(kept) < _LEAST_SHARE_LEFT * len(rows):
        remains = "too few"
    elif lost := sorted(set(rows["label"].unique()) - set(kept["label"].unique())):
        remains = f"none of the class {examples(lost)}"
    else:
        return kept
    raise DgsplitsError(
        f"{len(rows) - len(kept):,} of the {len(rows):,} training rows copy a test image or share its group, and "
        f"leaving them out leaves {remains}. To train on them, with results marked as leaking, add --set overlap=keep."
    )


def _refuse_chosen_test_rows(overlap: pl.DataFrame, design: Design) -> None:
    if overlap.is_empty():
        return
    if design.protocol == "given" and design.targets:
        raise DgsplitsError(f"{overlap['domain'][0]} is a target, so sources and cells cannot name its rows.")
    raise DgsplitsError(
        f"The chosen training data includes test rows, such as {overlap['id'][0]!r}. Choose other sources or "
        "cells, or keep part of the target for testing with --set test_fraction=0.2."
    )


def _train_and_validation(table: pl.DataFrame, pool: pl.DataFrame, design: Design) -> tuple[pl.DataFrame, pl.DataFrame]:
    if design.protocol == "given":
        pool = pool.filter(pl.col("source_split").is_in(["train", "validation"]))
    official = _official_validation(table, pool, design)
    if not official.is_empty():
        train = pool.filter(source_split="train")
        validation = official
    else:
        held = holdout(pool, design.validation_fraction, "validation", design.seed)
        train = pool.filter(~held)
        validation = pool.filter(held)
    if design.max_train_rows:
        train = capped(train, design.max_train_rows, design.seed)
    return train, validation


def _official_validation(table: pl.DataFrame, pool: pl.DataFrame, design: Design) -> pl.DataFrame:
    """It is often a domain of its own, which no source names. Beside targets, only such domains and sources count."""
    if design.protocol != "given":
        return table.clear()
    unused = set()
    if design.targets:
        unused = set(design.targets) | set(table.filter(source_split="train")["domain"]) - set(pool["domain"])
    return table.filter(~pl.col("domain").is_in(list(unused)), source_split="validation")


def _in_target(table: pl.DataFrame, design: Design) -> pl.Expr:
    if design.protocol == "given":
        _check_given(table, design)
        if design.targets:
            return pl.col("domain").is_in(design.targets)
        return pl.col("source_split").eq_missing("test")
    if design.protocol == "cwdg":
        if design.targets:
            raise DgsplitsError(
                "A CWDG release sets its own test rows, so --target does not apply. "
                "To hold out a whole domain, add --set protocol=leave-one-domain-out."
            )
        return pl.col("split") == "test"
    domains = sorted(table["domain"].unique())
    if design.protocol == "single-source":
        return pl.col("domain") != _single_source(design, domains)
    wants_every_domain = list(design.targets) == [EVERY_DOMAIN] and EVERY_DOMAIN not in domains
    if design.targets and not wants_every_domain:
        return pl.col("domain").is_in(design.targets)
    if design.is_oracle or (wants_every_domain and design.test_fraction):
        return pl.col("domain").is_not_null()
    raise DgsplitsError(f"Choose the domain to hold out with --target: {', '.join(domains)}.")


def _single_source(design: Design, domains: list[str]) -> str:
    """Naming every other domain as a target names the source too."""
    if design.cells or design.is_oracle:
        raise DgsplitsError("protocol=single-source trains on one whole domain, so cells and the oracle do not apply.")
    if design.targets and design.sources:
        raise DgsplitsError("protocol=single-source tests on every domain but its source, so --target does not apply.")
    sources = design.sources or [domain for domain in domains if domain not in design.targets]
    if len(sources) != 1:
        raise DgsplitsError(
            "protocol=single-source trains on one domain, and tests on all the others. Name it with --set "
            f"sources=DOMAIN, or in a table's source column: {examples(domains)}."
        )
    return spell("source domain", sources[0], domains)


def _check_given(table: pl.DataFrame, design: Design) -> None:
    if "source_split" not in table:
        raise DgsplitsError(
            "protocol=given needs the dataset's own splits, and this release has no source_split. "
            "Build it from train and test folders, or with --split-column."
        )
    if design.test_fraction or design.is_oracle:
        raise DgsplitsError(
            "protocol=given tests on the dataset's own test rows, so test_fraction and the oracle method do not apply."
        )
    present = sorted(table["source_split"].drop_nulls().unique())
    if "test" not in present:
        raise DgsplitsError(f"protocol=given needs train and test rows, and source_split has {examples(present)}.")
    tested = sorted(table.filter(source_split="test")["domain"].unique())
    if untested := [target for target in design.targets if target not in tested]:
        raise DgsplitsError(
            f"The target {examples(untested)} has no official test rows. The domains that do are {examples(tested)}. "
            "A domain is held out whole under protocol=leave-one-domain-out."
        )


def _chosen(table: pl.DataFrame, design: Design) -> pl.Expr | None:
    if design.sources is None and design.cells is None:
        return None
    domains = table["domain"].unique().to_list()
    chosen = [pl.col("domain") == spell("source domain", domain, domains) for domain in design.sources or []]
    chosen += [_in_cell(cell, domains, table["label"].unique().to_list()) for cell in design.cells or []]
    return pl.any_horizontal(False, *chosen)


def _in_cell(cell: str, domains: list[str], classes: list[str]) -> pl.Expr:
    if "/" not in cell:
        raise DgsplitsError(f"The cell {cell!r} must be DOMAIN/CLASS, where either may be *.")
    # A domain's own name may hold a slash.
    cuts = [place for place, letter in enumerate(cell) if letter == "/"]
    cut = next((place for place in reversed(cuts) if match_names([cell[:place]], domains)), cuts[0])
    condition = pl.col("domain").is_not_null()
    for column, name, known in (("domain", cell[:cut], domains), ("label", cell[cut + 1 :], classes)):
        if name != "*":
            condition &= pl.col(column) == spell(f"cell {column}", name, known)
    return condition
