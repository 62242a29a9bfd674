import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgsplits import DgsplitsError
from dgsplits.encoders.load import DEFAULT_MODEL
from dgsplits.splits.rule import Rule
from dgsplits.splits.thresholds import balanced_quantile, choose_rule, default_thresholds, heavy_drops, parse_thresholds

COSINE = st.floats(-1, 1, width=32)


def scored(values):
    return pl.DataFrame({"alignment_score": pl.Series(values, dtype=pl.Float32)})


def test_a_score_equal_to_a_threshold_in_float32_is_kept_and_ip():
    table = scored([0.1499, 0.15, 0.2099, 0.21, 0.4, 0.4001])
    subsets = Rule(low=0.15, split=0.21, high=0.4).apply(table)["subset"].to_list()
    assert subsets == ["mislabeled", "oop", "oop", "ip", "ip", "ocr"]


@given(st.lists(COSINE, min_size=1), st.lists(COSINE, min_size=3, max_size=3).map(sorted))
def test_subsets_follow_the_order_of_the_scores(scores, cuts):
    subsets = Rule(low=cuts[0], split=cuts[1], high=cuts[2]).apply(scored(sorted(scores)))["subset"]
    assert subsets.replace_strict({"mislabeled": 0, "oop": 1, "ip": 2, "ocr": 3}).is_sorted()


@given(st.lists(COSINE, min_size=1, max_size=200, unique=True))
def test_the_quantile_puts_fifteen_percent_in_oop(scores):
    table = scored(scores)
    rule = Rule(split=balanced_quantile([table["alignment_score"]]))
    assert (rule.apply(table)["subset"] == "oop").sum() == len(scores) * 15 // 100


def test_the_quantile_weighs_datasets_equally():
    small, large = pl.Series(np.linspace(0, 0.1, 100)), pl.Series(np.linspace(0.5, 0.6, 10_000))
    assert balanced_quantile([small, large]) == pytest.approx(0.03, abs=0.001)


def test_presets_belong_to_a_backbone_and_a_prompt(caplog):
    tables, paper = {"x": scored([0.1, 0.2])}, {"name": DEFAULT_MODEL, "weights_digest": "0"}
    assert choose_rule(tables, "preset", model=paper, prompts=["a photo of a {}"]) == Rule(
        low=0.15, split=0.21, high=0.4, origin="preset"
    )
    assert not caplog.text
    choose_rule(tables, "preset", model=paper, prompts=["a sketch of a {}"])
    assert "prompt" in caplog.text
    with pytest.raises(DgsplitsError, match="no preset"):
        choose_rule(tables, "preset", model=paper | {"name": "other"}, prompts=[])


@pytest.mark.parametrize(
    ("model", "known", "prompt", "expected"),
    [
        (DEFAULT_MODEL, ["pacs", "domain_net"], "A photo of a {}", "preset"),
        (DEFAULT_MODEL, ["pacs", None], "a photo of a {}", "matched"),
        (DEFAULT_MODEL, ["waterbirds"], "a photo of a {}", "matched"),
        (DEFAULT_MODEL, ["pacs"], "a sketch of a {}", "matched"),
        ("other", ["pacs"], "a photo of a {}", "matched"),
    ],
)
def test_only_the_papers_benchmark_defaults_to_its_thresholds(model, known, prompt, expected):
    assert default_thresholds({"name": model, "weights_digest": "0"}, known, [prompt]) == expected


def test_the_advice_on_heavy_drops_can_be_followed():
    table = scored([0.0]).with_columns(subset=pl.lit("mislabeled"))
    assert "--thresholds matched" in heavy_drops({"x": table}, Rule(low=0.15, origin="preset"), "model")
    assert "--thresholds" not in heavy_drops({"x": table}, Rule(filter="verified"), "model")


def test_verdicts_override_the_filter_but_not_written_labels():
    table = scored([0.0, 0.3, 0.0, 0.9]).with_columns(verdict=pl.Series(["right", "wrong", None, "right"]))
    assert Rule(low=0.1, split=0.2, high=0.4).apply(table)["subset"].to_list() == [
        "oop",
        "mislabeled",
        "mislabeled",
        "ocr",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "0.2",
        "0.3,0.2,0.4",
        "a,b,c",
        "15,21,40",
        "nan,0.2,none",
        "0,15,0,21,0,4",
        "matched:",
        "matched:15",
        "matched:0",
        "matched:nan",
        "quantile:0.2",
    ],
)
def test_bad_thresholds_are_refused(text):
    with pytest.raises(DgsplitsError, match="--thresholds"):
        parse_thresholds(text)


def with_margins(rows):
    table = pl.DataFrame(rows, {"domain": str, "label": str, "alignment_margin": pl.Float32}, orient="row")
    return table.with_columns(id=pl.Series([f"{number:03d}" for number in range(len(rows))]))


def matched(table, thresholds="matched"):
    return choose_rule({"x": table}, thresholds, model={}, prompts=[]).apply(table)


@given(
    st.lists(st.tuples(st.sampled_from("xy"), st.sampled_from("ab"), st.sampled_from([-0.1, 0.0, 0.1])), min_size=1),
    st.integers(1, 99),
    st.randoms(),
)
def test_matched_takes_the_lowest_share_of_each_cells_kept_rows_in_any_row_order(rows, percent, random):
    table = with_margins(rows).with_columns(verdict=pl.Series([random.choice(["wrong", "right"]) for _ in rows]))
    expected = set()
    for cell in table.filter(verdict="right").partition_by("domain", "label"):
        lowest_first = sorted(cell.select("alignment_margin", "id").rows())
        expected |= {name for _, name in lowest_first[: (len(cell) * percent + 50) // 100]}
    shuffled = table.sample(fraction=1, shuffle=True, seed=percent)
    assert set(matched(shuffled, f"matched:{percent / 100}").filter(subset="oop")["id"]) == expected


@pytest.mark.parametrize(
    ("rows", "thresholds", "oop"), [(3, "matched", 0), (30, " Matched", 5), (50, "matched:0.29", 15)]
)
def test_matched_rounds_halves_up(rows, thresholds, oop):
    assert (matched(with_margins([("x", "a", 0.0)] * rows), thresholds)["subset"] == "oop").sum() == oop


def test_matched_without_the_margin_says_how_to_get_it():
    with pytest.raises(DgsplitsError, match="dgsplits resplit"):
        matched(scored([0.1]))


@pytest.mark.parametrize("seed", range(5))
def test_a_matched_rule_takes_the_lowest_of_each_cell_and_breaks_ties_by_id(seed):
    random = np.random.default_rng(seed)
    cells = [(domain, label) for domain in "ab" for label in "xy"]
    rows = [(f"{number:02}", *cells[number % 4], float(random.integers(6))) for number in random.permutation(48)]
    table = pl.DataFrame(rows, schema=["id", "domain", "label", "alignment_margin"], orient="row")
    in_order = sorted(rows, key=lambda row: (row[3], row[0]))
    lowest = {name for cell in cells for name in [row[0] for row in in_order if row[1:3] == cell][:3]}
    split = Rule(column="alignment_margin", share=0.25).apply(table)
    assert set(split.filter(subset="oop")["id"]) == lowest
