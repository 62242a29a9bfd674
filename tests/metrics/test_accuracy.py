import re
from pathlib import Path

import evaluate
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import dgsplits
from benchmarks.matched_gap_coverage import Layout, coverage
from dgsplits.metrics.display import format_scores
from dgsplits.runs.folder import find_runs, read_record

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


def test_a_refusal_is_both_kinds_of_error():
    with pytest.raises(ValueError, match="same length") as refusal:
        dgsplits.accuracy([0], [0, 1], ["a"])
    assert isinstance(refusal.value, dgsplits.DgsplitsError)


def test_the_evaluate_module_imports_nothing_of_dgsplits():
    for path in Path(dgsplits.metric_path()).glob("*.py"):
        assert not re.search(r"^\s*(from|import) dgsplits", path.read_text(), re.MULTILINE)


def test_the_matched_gap_weighs_cells_by_their_oop_rows():
    rows = [
        *[("a", "ip", 0, 0), ("a", "oop", 0, 1)],  # 1 - 0, on one row
        *[("a", "ip", 1, 1), ("a", "ip", 1, 0), *[("a", "oop", 1, 1)] * 3],  # 1/2 - 1, on three
        *[("a", "oop", 2, 0), ("a", "ocr", 2, 2)],  # no IP row to match
        *[("b", "ip", 0, 0), ("b", "oop", 0, 1)],
        ("c", "ip", 0, 1),
    ]
    result = dgsplits.accuracy(**columns(rows))
    assert (result["matched_gap"], result["matched_oop_rows"]) == (((1 - 3 / 2) / 4 + 1) / 2, 5)
    assert "on 5 of the 6 OOP rows" in format_scores(result)


@given(st.lists(ROW, min_size=1, max_size=60), st.integers(0, 3))
def test_a_constant_answer_has_a_matched_gap_of_exactly_zero(rows, answer):
    result = dgsplits.accuracy(**columns([(*row[:3], answer) for row in rows]))
    ip, oop = ({(domain, label) for domain, subset, label, _ in rows if subset == part} for part in ("ip", "oop"))
    assert result["matched_gap"] == (0 if ip & oop else None)


@given(st.lists(ROW, min_size=1, max_size=60))
def test_macro_f1_majority_and_worst_group_match_their_definitions(rows):
    result = dgsplits.accuracy(**columns(rows))
    table = pl.DataFrame(columns(rows))
    always = dgsplits.accuracy(**columns(rows) | {"predictions": [table["references"].mode().min()] * len(rows)})
    for part in {"all", *table["subsets"]} - {"ocr"}:
        own = table if part == "all" else table.filter(subsets=part)
        scores = [
            f1_score(d["references"], d["predictions"], labels=d["references"].unique(), average="macro")
            for d in own.partition_by("domains")
        ]
        cells = own.group_by("domains", "references").agg(hit=(pl.col("references") == pl.col("predictions")).mean())
        assert result[f"{part}_macro_f1"] == pytest.approx(np.mean(scores))
        assert result[f"{part}_majority_accuracy"] == always[f"{part}_accuracy"]
        assert result[f"{part}_worst_group_accuracy"] == cells["hit"].min()


@pytest.mark.parametrize("layout", [Layout(4, 20, 6, 1), Layout(4, 7, 11, 2), Layout(4, 7, 2, 20)])
def test_the_matched_interval_holds_the_truth_with_tiny_cells(layout):
    assert 0.92 < coverage(layout, (0.7, 0.5), trials=300) < 0.995


def test_a_gap_made_of_class_mix_is_remarked_on():
    def scores(oop_rows):
        return format_scores(
            dgsplits.accuracy(**columns([("a", "ip", 0, 0)] * 90 + [("a", "ip", 1, 0)] * 10 + oop_rows))
        )

    assert "disagree" in scores([("a", "oop", 0, 0)] * 10 + [("a", "oop", 1, 0)] * 90)
    assert "disagree" not in scores([("a", "oop", 0, 1)] * 45 + [("a", "oop", 1, 0)] * 5)
    assert "only compares different classes" in scores([("a", "oop", 2, 0)])


@pytest.mark.parametrize(("last", "is_remarked"), [("ip", True), ("oop", False)])
def test_means_over_different_domains_are_remarked(last, is_remarked):
    result = dgsplits.accuracy([0] * 4, [0] * 4, ["a", "a", "b", "b"], ["ip", "oop", "ip", last])
    assert ("is not a gap" in format_scores(result)) == is_remarked
    assert ("Gap, IP minus OOP: 0.0 †1,2" in format_scores(result)) == is_remarked


def test_a_domain_cannot_pass_for_a_summary_and_a_small_group_is_marked():
    result = dgsplits.accuracy([0] * 80, [0] * 79 + [1], ["mean over domains"] * 40 + ["z"] * 40)
    _, domains, summaries = re.split(r"\n-[- ]+\n", format_scores(result))
    assert re.match(r"mean over domains +100.0 \(40\)", domains) and re.match(r"mean over domains +98.8", summaries)
    assert "0.0 (1) †1" in summaries and "Under 30 rows" in summaries
    assert result["worst_groups"]["all"] == {"domain": "z", "class": "1", "rows": 1, "small": True}


def test_an_interval_from_a_few_images_is_marked_and_so_is_the_gap():
    rows = [("a", "ip", 0, 0)] * 20 + [("a", "ip", 0, 1)] * 20
    few = format_scores(dgsplits.accuracy(**columns(rows + [("a", "oop", 0, 1)] * 3)))
    assert re.search(r"95% interval +[\d.]+ to [\d.]+ +0.0 to 56.1 ", few)  # Wilson's, for none of three
    assert "Gap, IP minus OOP: 50.0 †1" in few
    assert "†" not in format_scores(dgsplits.accuracy(**columns(rows + [("a", "oop", 0, 1)] * 30)))


def test_the_result_of_a_format_1_run_prints():
    result = read_record(find_runs(Path(__file__).parents[1] / "fixtures" / "format-1")[0]).as_dict()
    text = format_scores(result)
    assert f"{100 * result['all_class_balanced_accuracy']:.1f}" in text and "macro-F1" not in text


def test_the_gaps_that_are_printed_are_those_that_are_compared():
    """Within each domain there is no gap, but the easy domain holds most of the IP rows."""
    rows = [("easy", "ip", 0, 0)] * 90 + [("easy", "oop", 0, 0)] * 10 + [("hard", "ip", 0, 1)] * 10
    rows += [("hard", "oop", 0, 1)] * 90
    for cwdg in (False, True):
        assert ("disagree" in format_scores(dgsplits.accuracy(**columns(rows), cwdg=cwdg))) == cwdg


@pytest.mark.parametrize(("cwdg", "printed"), [(False, ["100.0", "83.3", "68.8"]), (True, ["100.0", "75.0", "55.6"])])
def test_each_column_is_shown_beside_its_own_commonest_class(cwdg, printed):
    rows = [*[("a", "ip", 0, 0)] * 4, *[("a", "oop", 1, 0)] * 2, ("a", "oop", 0, 0), ("a", "ocr", 1, 0)]
    result = dgsplits.accuracy(**columns([*rows, ("b", "oop", 1, 0)]), cwdg=cwdg)
    assert [result["commonest_classes"][part]["class"] for part in ("ip", "oop", "all")] == [
        "0",
        "1",
        "0" if cwdg else "1",
    ]
    assert re.search(r"the best constant answer(.*)", format_scores(result))[1].split() == printed
    assert result["oop_majority_accuracy"] == pytest.approx(1 / 6)  # the released key keeps its meaning
