import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgsplits
from dgsplits.splits.soundness import check_split

ROWS = st.lists(
    st.tuples(st.sampled_from("xyz"), st.sampled_from("abc"), st.sampled_from(["ip", "oop", "ocr"])), min_size=1
)


def table_of(cells):
    """From the number of IP and of OOP rows in each domain and class."""
    rows = [
        (domain, label, subset)
        for (domain, label), counts in cells.items()
        for subset, count in zip(("ip", "oop"), counts, strict=True)
        for _ in range(count)
    ]
    return pl.DataFrame(rows, ["domain", "label", "subset"], orient="row")


@given(ROWS)
def test_a_constant_answers_gap_is_the_one_that_the_metric_gives(rows):
    domains, labels, subsets = map(list, zip(*rows, strict=True))
    mix = check_split(pl.DataFrame({"domain": domains, "label": labels, "subset": subsets})).class_mix
    for label in set(labels):
        gap = dgsplits.accuracy([label] * len(rows), labels, domains, subsets)["gap"]
        assert (mix.constant_gaps.get(label) if mix else None) == pytest.approx(gap)


def test_the_figures_of_a_small_example():
    check = check_split(table_of({("x", "a"): (90, 10), ("x", "b"): (10, 40), ("y", "a"): (20, 0)}))
    assert (check.majority_class, check.majority_share) == ("a", 120 / 170)
    assert check.class_mix.distance == pytest.approx(110 / 120 - 10 / 50)
    assert check.class_mix.constant_gaps == pytest.approx({"a": 0.7, "b": -0.7})
    assert check.class_mix.is_confounded
    assert check.part_sizes == [("x", "ip", 100), ("x", "oop", 50), ("y", "ip", 20), ("y", "oop", 0)]


def test_an_imbalance_is_found_where_no_single_class_has_a_large_gap():
    mix = check_split(table_of({("x", f"c{n}"): (90, 10) if n % 2 else (70, 30) for n in range(100)})).class_mix
    assert mix.is_confounded and abs(mix.constant_gaps[mix.worst_answer]) < 0.01


def test_a_sure_but_slight_imbalance_is_sound():
    assert not check_split(table_of({("x", "a"): (5000, 1100), ("x", "b"): (5000, 900)})).class_mix.is_confounded


def test_small_random_splits_are_rarely_called_confounded():
    generator = np.random.default_rng(1)
    rows = pl.DataFrame({"domain": list("xy") * 60, "label": list("abcde") * 24})
    mixes = [
        check_split(rows.with_columns(subset=generator.permutation(["oop"] * 18 + ["ip"] * 102))).class_mix
        for _ in range(60)
    ]
    assert sum(mix.distance > 0.1 for mix in mixes) > 45
    assert sum(mix.is_confounded for mix in mixes) <= 4
