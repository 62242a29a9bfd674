"""A table's `target` column may say which domains its model held out, or be the true class."""

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError

DOMAIN = pl.col("domain")


def scored(release, target):
    table = release.table().select("id", prediction="zero_shot_label", target=target)
    return dgsplits.evaluate(release, table)["all_accuracy"]


@pytest.mark.parametrize(
    "target",
    [DOMAIN, DOMAIN.rank("dense"), pl.col("label"), pl.col("label").rank("dense") * 100, pl.lit(None, pl.String)],
)
def test_a_sound_or_unrelated_column_changes_nothing(target, release):
    plain = release.table().select("id", prediction="zero_shot_label")
    assert scored(release, target) == dgsplits.evaluate(release, plain)["all_accuracy"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (pl.lit(1), "'1' names no domain"),
        (pl.lit("A"), "'A' names no domain"),
        (pl.when(DOMAIN == "art").then(DOMAIN), "'' names no domain"),
        (pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("x")).otherwise(pl.lit("art")), "are for other domains"),
        (pl.when(DOMAIN == "art").then(DOMAIN).otherwise(pl.lit("photo+toon")), "2 sets of targets"),
    ],
)
def test_rows_that_may_have_been_trained_on_are_never_scored(target, cause, release):
    with pytest.raises(DgsplitsError, match=cause):
        scored(release, target)
