from itertools import product

import polars as pl
import pytest

from benchmarks import leaderboards, results_page
from dgsplits.analysis.ranking.entries import frozen_methods


def test_the_pages_show_every_table_as_it_was_measured():
    pages = "".join(page.read_text("utf-8") for page in results_page.PAGES)
    made = results_page.tables()
    assert sorted(match[2] for match in results_page.MARKED_TABLE.finditer(pages)) == sorted(made)
    assert results_page.remade(pages, made) == pages


def test_the_stored_leaderboards_agree_with_each_other_and_have_every_method():
    suite = pl.read_csv(leaderboards.FOLDER / "suite.csv", infer_schema_length=None)
    for name, split in product(leaderboards.DATASETS, ("all", "oop", "cwdg")):
        own = leaderboards.accuracies(name, split)
        in_suite = suite.filter(dataset=name, split=split, saw_target=False, seeds=3)
        assert dict(in_suite.select("method", "accuracy").rows()) == pytest.approx(own)
        assert set(own) == set(frozen_methods(3)) - {"oracle"}
