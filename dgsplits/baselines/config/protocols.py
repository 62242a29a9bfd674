"""Which rows train, which validate and which test."""

from dataclasses import dataclass

import polars as pl

from dgsplits._utils.names import spell
from dgsplits._utils.seeding import shuffled
from dgsplits.baselines.config.settings import Settings
from dgsplits.errors import DgsplitsError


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


def partition(table: pl.DataFrame, settings: Settings, is_oracle: bool = False) -> Partition:
    """Nothing here reads a score or a subset, so re-splitting a release changes no run."""
    table = table.sort("id")
    in_target = _in_target(table, settings, is_oracle)
    chosen = _chosen(table, settings)
    if settings.test_fraction:
        in_test = in_target & _holdout(table, settings.test_fraction, "test", settings.seed)
        may_train = ~in_test if is_oracle or chosen is not None else ~in_target
    else:
        in_test, may_train = in_target, ~in_target
        is_explicit = settings.cells or settings.protocol != "cwdg"  # every CWDG domain has some test cells
        if chosen is not None and is_explicit and len(overlap := table.filter(chosen & in_target)):
            raise DgsplitsError(
                f"The chosen training data includes test rows, such as {overlap['id'][0]!r}. Choose other sources or "
                "cells, or keep part of the target for testing with --set test_fraction=0.2."
            )
    pool, test = table.filter(may_train if chosen is None else may_train & chosen), table.filter(in_test)
    held = _holdout(pool, settings.validation_fraction, "validation", settings.seed)
    train = pool.filter(~held)
    if settings.max_train_rows:
        train = train.filter(pl.col("id").is_in(shuffled(train["id"], "cap", settings.seed)[: settings.max_train_rows]))
        if lost := sorted(set(pool["domain"]) - set(train["domain"])):
            raise DgsplitsError(
                f"max_train_rows={settings.max_train_rows} leaves no row of {', '.join(lost)}. Raise it."
            )
    if train.is_empty() or test.is_empty():
        raise DgsplitsError(f"These settings leave {len(train)} rows to train on and {len(test)} to test.")
    selects = _holdout(test, 0.2 * (settings.selection == "oracle"), "selection", settings.seed)
    return Partition(train, pool.filter(held), test.filter(~selects), test.filter(selects))


def _in_target(table: pl.DataFrame, settings: Settings, is_oracle: bool) -> pl.Expr:
    if settings.protocol == "cwdg":
        if settings.target:
            raise DgsplitsError(
                "A CWDG release sets its own test rows, so --target does not apply. "
                "To hold out a whole domain, add --set protocol=leave-one-domain-out."
            )
        return pl.col("split") == "test"
    domains = sorted(table["domain"].unique())
    if settings.target in (None, "all") and settings.target not in domains:
        if not (is_oracle or (settings.target and settings.test_fraction)):
            raise DgsplitsError(f"Choose the domain to hold out with --target: {', '.join(domains)}.")
        return pl.col("domain").is_not_null()
    assert settings.target
    return pl.col("domain") == spell("--target", settings.target, table["domain"].unique())


def _chosen(table: pl.DataFrame, settings: Settings) -> pl.Expr | None:
    if settings.sources is None and settings.cells is None:
        return None
    cells = [
        pl.col("domain") == spell("source domain", domain, table["domain"].unique())
        for domain in settings.sources or []
    ]
    for cell in settings.cells or []:
        domain, slash, label = cell.partition("/")
        if not slash:
            raise DgsplitsError(f"The cell {cell!r} must be DOMAIN/CLASS, where either may be *.")
        sides = {column: name for column, name in (("domain", domain), ("label", label)) if name != "*"}
        cells.append(
            pl.all_horizontal(
                True, *(pl.col(c) == spell(f"cell {c}", name, table[c].unique()) for c, name in sides.items())
            )
        )
    return pl.any_horizontal(False, *cells)


def _holdout(rows: pl.DataFrame, share: float, purpose: str, seed: int) -> pl.Expr:
    """A seeded `share` of each domain, rounded down."""
    domains = rows.group_by("domain").agg("id")["id"].to_list() if share else []
    held = [row for ids in domains for row in shuffled(ids, purpose, seed)[: int(share * len(ids) + 1e-9)]]
    return pl.col("id").is_in(pl.Series(held, dtype=pl.String).implode())
