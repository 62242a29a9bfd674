from collections import Counter
from itertools import product

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgsplits import DgsplitsError
from dgsplits.splits.cwdg import PAPER_ASSIGNMENTS, checked_assignment, seeded_assignment

GRIDS = st.dictionaries(st.sampled_from("abcdef"), st.sets(st.sampled_from("wxyz"), min_size=2), min_size=1)
PACS_COUNTS = {
    "art_painting": (379, 255, 285, 184, 201, 295, 449),
    "cartoon": (389, 457, 346, 135, 324, 288, 405),
    "photo": (189, 202, 182, 186, 199, 280, 432),
    "sketch": (772, 740, 753, 608, 816, 80, 160),
}


def cells(grid):
    return pl.DataFrame(
        [(label, domain) for label in grid for domain in grid[label]], ["label", "domain"], orient="row"
    )


def unevenness(domains):
    return sum(count**2 for count in Counter(domains).values())


@given(GRIDS, st.integers())
def test_a_seed_picks_full_cells_as_evenly_as_any_assignment_can(grid, seed):
    assignment = seeded_assignment(cells(grid), seed)
    assert assignment.keys() == grid.keys() and all(domain in grid[label] for label, domain in assignment.items())
    assert unevenness(assignment.values()) == min(map(unevenness, product(*grid.values())))
    assert seeded_assignment(cells(grid).reverse(), seed) == assignment


def test_a_seed_means_the_same_everywhere_and_seeds_differ():
    table = cells(dict.fromkeys("abcdefg", "wxyz"))
    assert ["".join(seeded_assignment(table, seed).values()) for seed in range(3)] == ["wyxzxyz", "zxxyzww", "ywxyxzz"]


def test_paper_1_holds_out_2444_of_pacs():
    assert sum(PACS_COUNTS[domain][index] for index, domain in enumerate(PAPER_ASSIGNMENTS["paper-1"].values())) == 2444


def test_no_class_is_left_without_training_data():
    with pytest.raises(DgsplitsError, match="one domain only would have no training data: 'b'"):
        seeded_assignment(cells({"a": "xy", "b": "x"}), 0)


@pytest.mark.parametrize(
    ("given_cells", "cause"),
    [
        ({"a": "x"}, "no test domain for the class 'b'"),
        ({"a": "x", "b": "y", "c": "x"}, "names the class 'c'"),
        ({"a": "q", "b": "y"}, "names the domain 'q'"),
        ({"a": "z", "b": "y"}, "no such image"),
    ],
)
def test_a_given_assignment_is_checked(given_cells, cause):
    with pytest.raises(DgsplitsError, match=cause):
        checked_assignment(cells({"a": "xy", "b": "yz"}), given_cells, "mine")
