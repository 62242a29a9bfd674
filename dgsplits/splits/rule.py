"""The rule that puts each row in `ip`, `oop`, `mislabeled` or `ocr`."""

from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

SUBSETS = ("ip", "oop", "mislabeled", "ocr")
FILTERS = ("score", "verified")
SCORE = "alignment_score"


class Rule(BaseModel, frozen=True, extra="forbid"):
    filter: Literal["score", "verified"] = "score"
    column: str = SCORE  # what `split` cuts; `low` and `high` always cut the alignment score
    low: float | None = None
    split: float | None = None
    high: float | None = None
    wrong_label: float | None = None  # `verified` drops a row whose wrong_label_probability is above this
    origin: str = "given"

    def apply(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with its `subset` column set."""
        if self.filter == "verified":
            wrong, written = _above("wrong_label_probability", self.wrong_label), pl.col("label_legible")
        else:
            wrong, written = _below(SCORE, self.low), _above(SCORE, self.high)
        if "verdict" in table.columns:
            wrong = (pl.col("verdict") == "wrong").fill_null(wrong)
        return table.with_columns(
            subset=pl.when(wrong)
            .then(pl.lit("mislabeled"))
            .when(written)
            .then(pl.lit("ocr"))
            .when(_below(self.column, self.split))
            .then(pl.lit("oop"))
            .otherwise(pl.lit("ip"))
        )

    def describe(self) -> str:
        if self.filter == "verified":
            parts = [f"mislabeled if wrong_label_probability > {self.wrong_label}", "ocr if the class name is legible"]
        else:
            parts = [f"mislabeled if {SCORE} < {self.low}"] if self.low is not None else []
            parts += [f"ocr if {SCORE} > {self.high}"] if self.high is not None else []
        parts += [f"oop if {self.column} < {self.split}"] if self.split is not None else []
        return "; ".join([*parts, "otherwise ip"]) + f" (thresholds: {self.origin})"


def split_of_subset() -> pl.Expr:
    return pl.col("subset").replace({"mislabeled": "dropped", "ocr": "dropped"})


def _float32(threshold: float) -> pl.Expr:
    return pl.lit(float(np.float32(threshold)), pl.Float32)


def _below(column: str, threshold: float | None) -> pl.Expr:
    return pl.lit(False) if threshold is None else pl.col(column) < _float32(threshold)


def _above(column: str, threshold: float | None) -> pl.Expr:
    return pl.lit(False) if threshold is None else pl.col(column) > _float32(threshold)
