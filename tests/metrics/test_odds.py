from math import inf

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.gap_coverage import CASES, coverage
from dgsplits.metrics.ipoop.estimates import estimate
from dgsplits.metrics.odds import error_odds_ratio
from dgsplits.metrics.rows import answers_of


def odds_ratio(ip_errors, oop_errors, rows=200):
    guesses = ["b" if row < errors else "a" for errors in (ip_errors, oop_errors) for row in range(rows)]
    table = pl.DataFrame({"prediction": guesses, "label": "a", "domain": "x", "subset": ["ip"] * rows + ["oop"] * rows})
    return error_odds_ratio(*(estimate(answers_of(table), "accuracy", part) for part in ("ip", "oop")))


def test_with_many_errors_the_interval_is_the_textbook_one():
    # The logarithm's standard error is the root of 1/40 + 1/160 + 1/100 + 1/100.
    assert odds_ratio(40, 100) == pytest.approx((4, 2.567, 6.234), rel=0.02)


def test_no_error_on_ip_still_gives_a_lower_bound():
    value, low, high = odds_ratio(0, 40)
    assert value == high == inf and 8 < low < 14
    assert odds_ratio(0, 0) is None


@given(st.integers(0, 5), st.integers(0, 5))
def test_the_interval_holds_the_value_at_every_extreme(ip_errors, oop_errors):
    if found := odds_ratio(ip_errors, oop_errors, rows=5):
        assert 0 <= found.low <= found.value <= found.high and found.low < found.high


@pytest.mark.parametrize("case", ["700 rows, 99.8% against 42%", "100 bursts of unequal size"])
def test_a_difference_of_gaps_and_the_odds_ratio_are_covered(case):
    assert min(coverage(*CASES[case], trials=200).values()) >= 0.92
