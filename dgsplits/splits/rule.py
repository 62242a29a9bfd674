"""The rule that puts each row in `ip`, `oop`, `mislabeled` or `ocr`."""

import shlex
from collections.abc import Iterable
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from dgsplits._utils.local_paths import without_path
from dgsplits.splits.strata import controlled_ranks, place_by

SUBSETS = ("ip", "oop", "mislabeled", "ocr")
ADOPTED_SUBSETS = ("ip", "oop", "dropped")  # why a row was left out is not known
FILTERS = ("score", "verified")
SCORE = "alignment_score"
MARGIN = "alignment_margin"
CONTROL_MARGIN = "control_margin"
EDGES = "edges"


class Control(BaseModel, frozen=True, extra="forbid"):
    """The learner whose `control_margin` a matched rule holds level between IP and OOP."""

    name: str  # `edges`, or a model
    stratum_rows: Annotated[int, Field(ge=2, le=1000)] = 20


class Rule(BaseModel, frozen=True, extra="forbid"):
    filter: Literal["score", "verified"] = "score"
    column: str = SCORE  # what `split` or `share` cuts; `low` and `high` always cut the alignment score
    low: float | None = None
    split: float | None = None
    high: float | None = None
    share: Annotated[float, Field(gt=0, lt=1)] | None = None  # in place of `split`: OOP's share of each cell
    control: Control | None = None  # goes with `share`
    wrong_label: float | None = None  # `verified` drops a row whose wrong_label_probability is above this
    text_unread: bool = False  # `verified` had no pixels, so it drops no written label
    origin: str = "given"

    @property
    def is_matched(self) -> bool:
        return self.share is not None

    @property
    def columns(self) -> list[str]:
        """Those that it divides IP from OOP by."""
        return [self.column, CONTROL_MARGIN] if self.control else [self.column]

    def apply(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with its `subset` column set. A matched rule ranks rows, so give it a whole dataset."""
        wrong, written = self._filters()
        if "verdict" in table.columns:
            wrong = (pl.col("verdict") == "wrong").fill_null(wrong)
        dropped_as = pl.when(wrong).then(pl.lit("mislabeled")).when(written).then(pl.lit("ocr"))
        table = table.with_columns(subset=dropped_as)
        kept_as = pl.when(self._is_oop(table)).then(pl.lit("oop")).otherwise(pl.lit("ip"))
        return table.with_columns(subset=pl.col("subset").fill_null(kept_as))

    def describe(self, tables: Iterable[pl.DataFrame] = ()) -> str:
        """Rounding moves a matched rule's share, so give the `tables` that it split."""
        parts = []
        if self.filter == "verified":
            parts.append(f"mislabeled if wrong_label_probability > {self.wrong_label}")
            parts.append("written labels not looked for" if self.text_unread else "ocr if the class name is legible")
        if self.low is not None:
            parts.append(f"mislabeled if {SCORE} < {self.low}")
        if self.high is not None:
            parts.append(f"ocr if {SCORE} > {self.high}")
        if self.share is not None:
            peers = "its domain and class"
            if self.control:
                peers = f"the rows of {peers} that are as hard for the control {without_path(self.control.name)}"
            parts.append(f"oop if {self.column} is among the lowest of {peers}, {self._shares(tables)}")
        elif self.split is not None:
            parts.append(f"oop if {self.column} < {self.split}")
        return "; ".join([*parts, "otherwise ip"]) + f" (thresholds: {self.origin})"

    def matched_flags(self) -> str:
        control = f" --control {shlex.quote(without_path(self.control.name))}" if self.control else ""
        return f"--thresholds matched:{self.share}{control}"

    def _shares(self, tables: Iterable[pl.DataFrame]) -> str:
        assert self.share
        asked = f"{100 * self.share:g}% of each cell, rounded to whole rows"
        found = oop_share(tables)
        return asked if found is None else f"which is {found:.1%} of the kept rows ({asked})"

    def _filters(self) -> tuple[pl.Expr, pl.Expr]:
        """Whether a row's label is wrong, and whether it is written in the image."""
        if self.filter == "score":
            return _below(SCORE, self.low), _above(SCORE, self.high)
        written = pl.lit(False) if self.text_unread else pl.col("label_legible")
        return _above("wrong_label_probability", self.wrong_label), written

    def _is_oop(self, table: pl.DataFrame) -> pl.Expr:
        if self.share is None:
            return _below(self.column, self.split)
        cell = ("domain", "label", "subset")  # `subset` is still null for the kept rows
        if self.control:
            rank = pl.lit(controlled_ranks(table, self.column, CONTROL_MARGIN, self.control.stratum_rows))
        else:
            rank = place_by(self.column).over(cell)
        # Halves round up, also where floating point falls just short, as in 50 * 0.29.
        count = (pl.len().over(cell) * self.share + 0.5 + 1e-9).floor()
        return rank < count


def oop_share(tables: Iterable[pl.DataFrame]) -> float | None:
    """Of the kept rows, if there are any."""
    subsets = [table["subset"] for table in tables]
    ip, oop = (sum(int((subset == part).sum()) for subset in subsets) for part in ("ip", "oop"))
    return oop / (ip + oop) if ip + oop else None


def split_of_subset() -> pl.Expr:
    return pl.col("subset").replace({"mislabeled": "dropped", "ocr": "dropped"})


def _float32(threshold: float) -> pl.Expr:
    return pl.lit(float(np.float32(threshold)), pl.Float32)


def _below(column: str, threshold: float | None) -> pl.Expr:
    return pl.lit(False) if threshold is None else pl.col(column) < _float32(threshold)


def _above(column: str, threshold: float | None) -> pl.Expr:
    return pl.lit(False) if threshold is None else pl.col(column) > _float32(threshold)
