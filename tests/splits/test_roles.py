"""Rows that overlap the test rows."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgsplits import DgsplitsError
from dgsplits.splits.roles import Design, partition

HELD_OUT = "leave-one-domain-out"
LINKS = st.lists(st.tuples(st.sampled_from(["sha256", "group"]), st.integers(0, 59), st.integers(0, 59)), max_size=8)


def rows_with(links):
    """Each link gives one row the image or the group of another."""
    rows = [
        {"id": f"{n:02}", "domain": "abc"[n // 20], "label": "xy"[n % 2], "sha256": f"s{n}", "group": f"g{n}"}
        | dict.fromkeys(["split", "source_split"], "test" if n % 5 == 0 else "train")
        for n in range(60)
    ]
    for column, row, other in links:
        rows[row][column] = rows[other][column]
    return pl.DataFrame(rows)


@given(LINKS, st.sampled_from([(HELD_OUT, ["a"]), (HELD_OUT, ["a", "b"]), ("cwdg", [])]), st.booleans())
def test_just_the_overlapping_rows_neither_train_nor_validate(links, tested, selects_on_target):
    table = rows_with(links)
    options = {"validation_fraction": 0.3, "selects_on_target": selects_on_target}
    kept, dropped = (partition(table, Design(*tested, drops_overlap=drops, **options)) for drops in (False, True))
    test = kept.with_whole_target().test
    overlapping = {
        row["id"]
        for row in pl.concat([kept.train, kept.validation]).iter_rows(named=True)
        if row["sha256"] in test["sha256"] or row["group"] in test["group"]
    }
    assert set(kept.roles()["id"]) - set(dropped.roles()["id"]) == overlapping
    assert (kept.dropped, dropped.dropped) == (0, len(overlapping))
    assert dropped.test.equals(kept.test)
    assert (dropped.digest == kept.digest) == (not overlapping)


def test_an_official_split_is_followed_as_it_is():
    rows = partition(rows_with([("sha256", 1, 0), ("group", 2, 0)]), Design("given", drops_overlap=True))
    assert (len(rows.train), rows.dropped, rows.repeated_test_rows) == (48, 0, 1)


@pytest.mark.parametrize("linked", [range(20, 52), range(20, 60, 2)], ids=["most rows", "one class"])
def test_too_little_left_is_refused(linked):
    table = rows_with([("group", row, 0) for row in linked])
    with pytest.raises(DgsplitsError, match="overlap=keep"):
        partition(table, Design(HELD_OUT, ["a"], drops_overlap=True))
