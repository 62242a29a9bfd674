"""The controlled rule, and the learner whose margins it holds level."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dgsplits import DgsplitsError
from dgsplits._utils.files import bytes_digest
from dgsplits.splits.control_learner import control_margins, control_predictions, row_folds
from dgsplits.splits.rule import MARGIN, Control, Rule


def rule(share=0.15, control="edges"):
    return Rule(column=MARGIN, share=share, control=control and Control(name=control))


def oop_ids(table):
    return set(table.filter(subset="oop")["id"])


def rows_of(labels, domains):
    ids = [f"{number:05d}" for number in range(len(labels))]
    digests = [bytes_digest(name.encode()) for name in ids]
    return pl.DataFrame({"id": ids, "sha256": digests, "label": labels, "domain": domains}).cast(pl.String)


def margins_of(logits, labels):
    is_own = np.eye(logits.shape[1], dtype=bool)[labels]
    return logits[is_own] - np.where(is_own, -np.inf, logits).max(1)


def generated(cell_rows, unknown_share, size=9000):
    """Every learner sees the same noisy evidence of the class. The scorer also fails on a share of the images."""
    generator = np.random.default_rng(0)
    labels = np.arange(size) % 3
    evidence = 1.5 * np.eye(3)[labels] + generator.normal(size=(size, 3))
    scorer, judge, control = (evidence + generator.normal(0, 0.03, (size, 3)) for _ in range(3))
    scorer -= 5 * np.eye(3)[labels] * (generator.random((size, 1)) < unknown_share)
    table = rows_of(labels, np.arange(size) // (3 * cell_rows))
    return table.with_columns(
        alignment_margin=margins_of(scorer, labels),
        judge_margin=margins_of(judge, labels),
        control_margin=control_margins(table, control.astype(np.float32)),
    )


def gap(table, column):
    accuracy = dict(table.group_by("subset").agg((pl.col(column) > 0).mean()).rows())
    return accuracy["ip"] - accuracy["oop"]


@pytest.mark.parametrize("cell_rows", [31, 45, 500])
def test_a_gap_of_pure_difficulty_goes(cell_rows):
    table = generated(cell_rows, unknown_share=0)
    for column in (MARGIN, "judge_margin", "control_margin"):
        assert gap(rule(control=None).apply(table), column) > 0.8
        assert abs(gap(rule().apply(table), column)) < 0.05


@pytest.mark.parametrize("cell_rows", [5, 10, 25])
def test_a_small_cell_loses_most_of_a_gap_of_pure_difficulty(cell_rows):
    table = generated(cell_rows, unknown_share=0)
    assert abs(gap(rule().apply(table), MARGIN)) < gap(rule(control=None).apply(table), MARGIN) / 4


@pytest.mark.parametrize("cell_rows", [10, 500])
def test_a_gap_of_the_scorer_alone_stays(cell_rows):
    split = rule().apply(generated(cell_rows, unknown_share=0.15))
    assert gap(split, MARGIN) > 0.45 and abs(gap(split, "judge_margin")) < 0.08


@given(st.integers(1, 200), st.integers(1, 98), st.sampled_from([1, 3, 1000]), st.integers(0, 99))
def test_each_cell_gives_as_many_rows_as_without_a_control_in_any_order(size, percent, levels, seed):
    draw = np.random.default_rng(seed).integers
    table = rows_of(draw(2, size=size), draw(2, size=size)).with_columns(
        alignment_margin=draw(levels, size=size).astype(np.float32),
        control_margin=draw(levels, size=size).astype(np.float32),
        verdict=np.where(draw(5, size=size), "right", "wrong"),
    )
    plain, split = (rule(percent / 100, control).apply(table) for control in (None, "edges"))
    assert sorted(split["domain", "label", "subset"].rows()) == sorted(plain["domain", "label", "subset"].rows())
    assert oop_ids(split) == oop_ids(rule(percent / 100).apply(table.sample(fraction=1, shuffle=True, seed=seed)))
    assert oop_ids(split) <= oop_ids(rule((percent + 1) / 100).apply(table))


def test_a_control_that_tells_no_rows_apart_leaves_a_small_cell_as_it_was():
    table = generated(20, unknown_share=0, size=600).with_columns(control_margin=0.0)
    assert oop_ids(rule().apply(table)) == oop_ids(rule(control=None).apply(table))


def test_the_learner_is_logistic_regression_on_the_other_folds_or_domains():
    generator = np.random.default_rng(0)
    labels, domains = generator.integers(3, size=(2, 600))
    features = (generator.normal(size=(600, 8)) + np.eye(3, 8)[labels]).astype(np.float32) * np.arange(1, 9, dtype="f")
    table = rows_of(labels, domains)

    def logits(is_held):
        learner = make_pipeline(StandardScaler(), LogisticRegression(C=0.02))
        return learner.fit(features[~is_held], labels[~is_held]).decision_function(features[is_held])

    fold = row_folds(table) == 2
    assert control_margins(table, features)[fold] == pytest.approx(margins_of(logits(fold), labels[fold]), abs=0.03)
    answers = control_predictions(table, features)["prediction"].cast(int).to_numpy()
    assert (answers[domains == 1] == logits(domains == 1).argmax(1)).mean() > 0.98


@pytest.mark.parametrize("tie", ["group", "sha256"])
def test_neither_a_group_nor_a_copy_vouches_for_itself(tie):
    generator = np.random.default_rng(0)
    groups = np.arange(600) // 10
    features = generator.normal(size=(60, 100)).astype(np.float32)[groups]  # they tell the group, and not the class
    table = rows_of(groups % 2, np.zeros(600, int))
    assert (control_margins(table, features) > 0).mean() > 0.95
    assert (control_margins(table.with_columns(pl.Series(tie, groups.astype(str))), features) > 0).mean() < 0.7


def test_a_copy_ties_two_groups_and_one_group_is_refused():
    table = rows_of([0, 1, 0, 1], [0] * 4).with_columns(group=pl.Series(list("abbc")), sha256=pl.Series(list("xxyz")))
    assert row_folds(table).tolist() == [0, 0, 0, 1]
    with pytest.raises(DgsplitsError, match="one group"):
        row_folds(table.head(3))


def test_a_class_of_one_row_and_blank_features_give_finite_margins():
    table = rows_of([0] * 9 + [1], [0] * 10)
    margins = control_margins(table, np.zeros((10, 4), np.float32))
    assert np.isfinite(margins).all() and margins.argmin() == 9
