"""Which rows train, which validate and which test."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from dgsplits._utils.files import bytes_digest
from dgsplits._utils.names import match_names, spell
from dgsplits.baselines.config.holdout import capped, holdout
from dgsplits.baselines.config.request import EVERY_DOMAIN
from dgsplits.baselines.config.settings import Settings
from dgsplits.errors import DgsplitsError, examples

_ORACLE_SELECTION_SHARE = 0.2


@dataclass(frozen=True)
class Partition:
    train: pl.DataFrame
    validation: pl.DataFrame
    test: pl.DataFrame
    selection: pl.DataFrame  # the part of the target that DomainBed's oracle rule chooses on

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


def partition(table: pl.DataFrame, settings: Settings, is_oracle: bool = False) -> Partition:
    """Nothing here reads a score or a subset, so re-splitting a release changes no run."""
    table = table.sort("id")
    in_target = _in_target(table, settings, is_oracle)
    chosen = _chosen(table, settings)
    in_test = in_target
    may_train = ~in_target
    if settings.protocol == "given":
        in_test &= pl.col("source_split").eq_missing("test")
    if settings.test_fraction:
        in_test = in_target & holdout(table, settings.test_fraction, "test", settings.seed)
        if is_oracle or chosen is not None:
            may_train = ~in_test
    elif chosen is not None and (settings.cells or settings.targets or settings.protocol == "leave-one-domain-out"):
        # Without a target, a source domain has test rows too, and naming it means its training rows.
        _refuse_overlap(table.filter(chosen & in_target), settings)

    train, validation = _train_and_validation(table, may_train, chosen, settings)
    test = table.filter(in_test)
    if train.is_empty() or test.is_empty():
        raise DgsplitsError(f"These settings leave {len(train)} rows to train on and {len(test)} to test.")
    selection_share = _ORACLE_SELECTION_SHARE if settings.selection == "oracle" else 0
    selects = holdout(test, selection_share, "selection", settings.seed)
    return Partition(train, validation, test.filter(~selects), test.filter(selects))


def _refuse_overlap(overlap: pl.DataFrame, settings: Settings) -> None:
    if overlap.is_empty():
        return
    if settings.protocol == "given" and settings.targets:
        raise DgsplitsError(f"{overlap['domain'][0]} is a target, so sources and cells cannot name its rows.")
    raise DgsplitsError(
        f"The chosen training data includes test rows, such as {overlap['id'][0]!r}. Choose other sources or "
        "cells, or keep part of the target for testing with --set test_fraction=0.2."
    )


def _train_and_validation(
    table: pl.DataFrame, may_train: pl.Expr, chosen: pl.Expr | None, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    pool = table.filter(may_train if chosen is None else may_train & chosen)
    if settings.protocol == "given":
        pool = pool.filter(pl.col("source_split").is_in(["train", "validation"]))
    official = _official_validation(table, pool, settings)
    if not official.is_empty():
        train = pool.filter(source_split="train")
        validation = official
    else:
        held = holdout(pool, settings.validation_fraction, "validation", settings.seed)
        train = pool.filter(~held)
        validation = pool.filter(held)
    if settings.max_train_rows:
        train = capped(train, settings.max_train_rows, settings.seed)
    return train, validation


def _official_validation(table: pl.DataFrame, pool: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """It is often a domain of its own, which no source names. Beside targets, only such domains and sources count."""
    if settings.protocol != "given":
        return table.clear()
    unused = set()
    if settings.targets:
        unused = set(settings.targets) | set(table.filter(source_split="train")["domain"]) - set(pool["domain"])
    return table.filter(~pl.col("domain").is_in(list(unused)), source_split="validation")


def _in_target(table: pl.DataFrame, settings: Settings, is_oracle: bool) -> pl.Expr:
    if settings.protocol == "given":
        _check_given(table, settings, is_oracle)
        if settings.targets:
            return pl.col("domain").is_in(settings.targets)
        return pl.col("source_split").eq_missing("test")
    if settings.protocol == "cwdg":
        if settings.targets:
            raise DgsplitsError(
                "A CWDG release sets its own test rows, so --target does not apply. "
                "To hold out a whole domain, add --set protocol=leave-one-domain-out."
            )
        return pl.col("split") == "test"
    domains = sorted(table["domain"].unique())
    wants_every_domain = settings.target == EVERY_DOMAIN and EVERY_DOMAIN not in domains
    if settings.targets and not wants_every_domain:
        return pl.col("domain").is_in(settings.targets)
    if is_oracle or (wants_every_domain and settings.test_fraction):
        return pl.col("domain").is_not_null()
    raise DgsplitsError(f"Choose the domain to hold out with --target: {', '.join(domains)}.")


def _check_given(table: pl.DataFrame, settings: Settings, is_oracle: bool) -> None:
    if "source_split" not in table:
        raise DgsplitsError(
            "protocol=given needs the dataset's own splits, and this release has no source_split. "
            "Build it from train and test folders, or with --split-column."
        )
    if settings.test_fraction or is_oracle:
        raise DgsplitsError(
            "protocol=given tests on the dataset's own test rows, so test_fraction and the oracle method do not apply."
        )
    present = sorted(table["source_split"].drop_nulls().unique())
    if not {"train", "test"} <= set(present):
        raise DgsplitsError(f"protocol=given needs train and test rows, and source_split has {examples(present)}.")
    tested = sorted(table.filter(source_split="test")["domain"].unique())
    if untested := [target for target in settings.targets if target not in tested]:
        raise DgsplitsError(
            f"--target {examples(untested)} has no official test rows. The domains that do are {examples(tested)}."
        )


def _chosen(table: pl.DataFrame, settings: Settings) -> pl.Expr | None:
    if settings.sources is None and settings.cells is None:
        return None
    domains = table["domain"].unique().to_list()
    chosen = [pl.col("domain") == spell("source domain", domain, domains) for domain in settings.sources or []]
    chosen += [_in_cell(cell, domains, table["label"].unique().to_list()) for cell in settings.cells or []]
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
