import evaluate
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgsplits

# domain, subset, reference, prediction
ROWS = [
    *[("a", "ip", 0, 0)] * 3,
    ("a", "ip", 1, 0),
    ("a", "oop", 1, 1),
    ("a", "oop", 1, 0),
    ("a", "mislabeled", 0, 1),
    ("b", "ip", 0, 0),
]


def columns(rows):
    return dict(
        zip(("domains", "subsets", "references", "predictions"), map(list, zip(*rows, strict=True)), strict=True)
    )


def test_a_case_worked_by_hand():
    result = dgsplits.accuracy(**columns(ROWS), cwdg=True)
    assert result["ip_accuracy"] == (3 / 4 + 1) / 2  # pooled, it would be 4/5
    assert result["oop_accuracy"] == 1 / 2  # b has no OOP row
    assert result["all_accuracy"] == (4 / 7 + 1) / 2
    assert result["gap"] == 3 / 4 - 1 / 2  # over a alone, so not 7/8 - 1/2
    assert (result["cwdg_accuracy"], result["cwdg_ip_accuracy"]) == (5 / 8, 4 / 5)
    assert (result["ip_worst_domain_accuracy"], result["ip_class_balanced_accuracy"]) == (3 / 4, (1 / 2 + 1) / 2)
    assert result["domains"]["b"]["oop"] == {"accuracy": None, "rows": 0, "small": False}
    assert ["a", "oop"] in result["small_cells"]


def test_without_subsets_only_all_is_given():
    result = dgsplits.accuracy(["x", "y"], ["x", "x"], ["a", "b"])
    assert (result["ip_accuracy"], result["oop_accuracy"], result["gap"], result["all_accuracy"]) == (
        None,
        None,
        None,
        0.5,
    )


def test_the_interval_has_the_binomial_width():
    low, high = dgsplits.accuracy([0, 1] * 1250, [0] * 2500, ["a"] * 2500)["intervals"]["all_accuracy"]
    assert (low, high) == pytest.approx((0.5 - 0.0196, 0.5 + 0.0196), abs=0.002)


ROW = st.tuples(st.sampled_from("abc"), st.sampled_from(["ip", "oop", "ocr"]), st.integers(0, 2), st.integers(0, 2))


@given(st.lists(ROW, min_size=1, max_size=30))
def test_neither_row_order_nor_a_domains_size_matters(rows):
    result = dgsplits.accuracy(**columns(rows))
    assert dgsplits.accuracy(**columns(rows[::-1])) == result
    doubled = dgsplits.accuracy(**columns(rows + [row for row in rows if row[0] == "a"]))
    for key in ("ip_accuracy", "oop_accuracy", "all_accuracy", "gap"):
        assert doubled[key] == pytest.approx(result[key])


@pytest.fixture
def metric():
    return evaluate.load(dgsplits.metric_path())


def test_the_evaluate_module_equals_the_function(metric):
    expected = dgsplits.accuracy(**columns(ROWS))
    assert metric.compute(**{name: np.array(values) for name, values in columns(ROWS).items()}) == expected
    metric.add_batch(**columns(ROWS[:-1]))
    metric.add(prediction=0, reference=0, domains="b", subsets="ip")
    assert metric.compute() == expected
    named = {"predictions": ["x", "y"], "references": ["x", "x"], "domains": ["a", "b"]}
    assert metric.compute(**named, cwdg=True) == dgsplits.accuracy(**named, cwdg=True)


@pytest.mark.parametrize(
    ("predictions", "subsets", "cause"),
    [
        ([0.7], ["ip"], "whole number"),
        (["0"], ["ip"], "all class names"),
        ([[0.1, 0.9]], ["ip"], "argmax"),
        ([0], ["IP"], "subset"),
        ([0, 0], ["ip"], "length"),
    ],
)
def test_inputs_that_would_score_silently_wrong_are_refused(metric, predictions, subsets, cause):
    for compute in (dgsplits.accuracy, metric.compute):
        with pytest.raises(ValueError, match=cause):
            compute(predictions=predictions, references=[0], domains=["a"], subsets=subsets)
