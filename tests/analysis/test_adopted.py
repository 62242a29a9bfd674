"""A release with subsets but no scores."""

import re
import shutil

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError, analysis


@pytest.fixture(scope="module")
def adopted(release, tree, tmp_path_factory):
    """The split of `release`, as someone else would publish it."""
    root = tmp_path_factory.mktemp("adopted")
    for name, split in release.table().select("id", "split").rows():
        (root / split / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / name, root / split / name)
    return dgsplits.adopt(root / "ip", root / "oop", root / "release", all=tree, name="theirs")


@pytest.fixture
def guesses(release, tmp_path):
    missed = (pl.col("subset") == "oop") & (pl.col("domain") == "art")
    table = release.table().select("id", prediction=pl.when(missed).then(pl.lit("red")).otherwise("label"))
    table.write_csv(tmp_path / "mine.csv")
    return tmp_path / "mine.csv"


def test_it_scores_compares_and_reports_like_the_split_that_it_copies(adopted, release, guesses, tmp_path):
    expected = dgsplits.evaluate(release, guesses)
    assert dgsplits.evaluate(adopted, guesses) == expected | {"config": "theirs"}
    assert dgsplits.compare(adopted, guesses, guesses)["oop"]["a"] == pytest.approx(expected["oop_accuracy"])
    page = analysis.report(adopted, tmp_path / "r.html", runs=guesses).read_text()
    shown = re.findall(r"<td>([^< ]*)", page[page.index(">mine</th>") :])[:5]
    keys = ("ip_accuracy", "oop_accuracy", "all_accuracy", "gap", "matched_gap")
    assert shown == [f"{100 * expected[key]:.1f}" for key in keys]
    assert "has no scores" in page and "A check of the split" in page


def test_what_needs_scores_says_so(adopted, guesses, tmp_path):
    for call in (
        lambda: dgsplits.evaluate(adopted, guesses, thresholds="matched"),
        lambda: analysis.report(adopted, tmp_path / "r.html", thresholds="matched"),
        lambda: analysis.accuracy_by_score(adopted),
        lambda: analysis.score_auroc(adopted, guesses),
        lambda: analysis.gap_by_threshold(adopted, guesses),
        lambda: analysis.audit_page(adopted, tmp_path / "a.html"),
    ):
        with pytest.raises(DgsplitsError, match="has no scores"):
            call()
    with pytest.raises(DgsplitsError, match="--backbone"):
        analysis.shift(adopted)


def test_agreement_with_a_scored_split(adopted, release, tmp_path):
    assert analysis.split_agreement(adopted, release).table.row(0) == ("theirs", 90, 1, 1, 1, None)
    other = dgsplits.resplit(release, tmp_path / "other", thresholds="matched")
    same = (release.table()["split"] == other.table()["split"]).mean()
    assert analysis.split_agreement(other, adopted).table["same_subset"][0] == same < 1
