"""A dataset's own splits and groups, and several targets at once."""

import json

import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import table, train
from dgsplits.splits.roles import Design, partition
from tests.support.sweeps import QUICK

LEAVE_OUT = "leave-one-domain-out"
ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 12)), min_size=20, max_size=80)


def grouped(rows):
    """Groups 0 to 2 span domains, as a patient may visit several hospitals."""
    return pl.DataFrame(
        {"id": f"{place:03d}", "domain": domain, "label": "x", "group": f"{'' if group < 3 else domain}{group}"}
        for place, (domain, group) in enumerate(rows)
    ).with_columns(split=pl.when(pl.col("group").str.ends_with("12")).then(pl.lit("test")).otherwise(pl.lit("train")))


@given(ROWS, st.integers(0, 99), st.floats(0.05, 0.6), st.sampled_from(["oracle", "cwdg", "target"]))
def test_no_random_holdout_splits_a_group(rows, seed, share, kind):
    settings = {
        "oracle": {"protocol": LEAVE_OUT, "test_fraction": share, "is_oracle": True},
        "cwdg": {"protocol": "cwdg"},
        "target": {"protocol": LEAVE_OUT, "targets": ["a"]},
    }[kind]
    rows = grouped(rows)
    assume(kind != "cwdg" or "test" in rows["split"])
    assume(
        rows.group_by("domain").agg(pl.col("group").n_unique())["group"].min() > 2 and rows["domain"].n_unique() == 3
    )
    design = Design(seed=seed, validation_fraction=share, selects_on_target=True, **settings)
    roles = partition(rows, design).roles().join(rows, on="id")
    assert roles["id"].sort().equals(rows["id"])
    # The user's choice of a target is no random split, so a group may lie on both of its sides.
    side = pl.col("domain") == "a" if kind == "target" else pl.col("group").is_null()
    assert roles.group_by("group", side.alias("side")).agg(pl.col("role").n_unique())["role"].max() == 1


def test_whole_groups_come_near_the_share():
    rows = grouped([(domain, 3 + place // 4) for domain in "abc" for place in range(100)])
    split = partition(rows, Design(LEAVE_OUT, ["a"], validation_fraction=0.2))
    assert split.validation["domain"].value_counts()["count"].to_list() == [20, 20]


@pytest.fixture(scope="module")
def official(tree, tiny_siglip, tmp_path_factory):
    root = tmp_path_factory.mktemp("official")
    splits = ["train"] * 5 + ["val", "val", "test", "test", "test"]
    pl.DataFrame(
        {"path": str(path), "label": path.parent.name, "domain": path.parts[-3], "split": splits[int(path.stem)]}
        for path in sorted(tree.rglob("*.png"))
    ).write_csv(root / "toys.csv")
    return dgsplits.cwdg(dgsplits.build(root / "toys.csv", root / "scored", model=tiny_siglip), root / "cwdg")


def test_the_given_protocol_keeps_the_official_rows_and_pools_them(official, tmp_path, cli):
    settings = QUICK | {"protocol": "given", "selection_metric": "macro_f1", "optimizer": "adam", "lr": 0.01}
    results = [train(official, "erm", tmp_path / str(seed), seed=seed, **settings) for seed in (0, 1)]
    roles = pl.read_parquet(tmp_path / "0" / "rows.parquet")
    assert roles.rows() == official.table().select("id", "source_split").rows()
    best = max(results[0]["history"], key=lambda entry: (entry["validation_macro_f1"], entry["step"]))
    assert (results[0]["selected_step"], results[0]["selection_score"]) == (best["step"], best["validation_macro_f1"])

    scored = pl.read_parquet(tmp_path / "0" / "predictions.parquet")
    assert results[0]["given"]["macro_f1"] == pytest.approx(
        f1_score(scored["label"], scored["prediction"], average="macro")
    )
    assert dgsplits.evaluate(official, tmp_path / "0")["given"] == results[0]["given"]
    assert "Pooled over the official test rows" in cli("evaluate", official, tmp_path / "0").out
    (cell,) = [cell for cell in table(tmp_path, metric="macro_f1").cells if cell.table == "given"]
    assert cell.mean == pytest.approx(sum(result["given"]["macro_f1"] for result in results) / 2)
    assert dgsplits.compare(official, tmp_path, tmp_path)["all"]["rows"] == 27


def test_other_protocols_say_what_they_do_with_official_test_rows(official, release, tmp_path, caplog):
    train(official, "erm", tmp_path / "cwdg", **QUICK)
    assert "18 of the dataset's official test rows are used" in caplog.text
    with pytest.raises(DgsplitsError, match="no source_split"):
        train(release, "erm", tmp_path / "none", protocol="given", **QUICK)


def test_several_targets_and_a_class_that_training_lacks(release, tmp_path, cli):
    flags = ["--method", "erm", "--frozen", "--steps", 2, "--set", "cells=photo/red,photo/blue", "--json"]
    printed = cli("baselines", "train", release, "--target", "toon", "--target", "ART", "--out", tmp_path, *flags)
    result = json.loads(printed.out)
    assert (list(result["domains"]), result["data"]["sources"]) == (["art", "toon"], ["photo"])
    assert "'green', which no training row has" in printed.out


def test_each_domain_gives_a_group_to_validation_even_if_all_are_large():
    rows = grouped([(domain, 3 + place // 10) for domain in "abc" for place in range(20)])
    split = partition(rows, Design(LEAVE_OUT, ["a"], validation_fraction=0.2))
    assert dict(split.validation["domain"].value_counts().rows()) == {"b": 10, "c": 10}


def test_a_file_of_exactly_the_official_test_rows_is_scored_as_such(official):
    rows = official.table().filter(source_split="test").select("id", prediction=pl.lit("red"))
    result = dgsplits.evaluate(official, rows)
    assert (result["given"]["accuracy"], result["coverage"], result["all_rows"]) == (pytest.approx(1 / 3), 1, 27)
    assert "cwdg_accuracy" not in result


@pytest.mark.parametrize(("change", "cause"), [("split", "other official splits"), ("patient", "other groups")])
def test_runs_on_other_official_splits_or_groups_never_mix(change, cause, official, tiny_siglip, tmp_path):
    rows = pl.read_csv(official.folder.parent / "toys.csv").with_row_index("patient")
    if change == "split":
        rows = rows.with_columns(pl.col("split").replace({"val": "test", "test": "val"}))
    rows.write_csv(tmp_path / "toys.csv")
    options = dgsplits.SourceOptions(group_column="patient" if change == "patient" else None)
    scored = dgsplits.build(tmp_path / "toys.csv", tmp_path / "scored", model=tiny_siglip, source_options=options)
    other = dgsplits.cwdg(scored, tmp_path / "other")
    for seed, made in enumerate((official, other)):
        train(made, "erm", tmp_path / "runs" / str(seed), seed=seed, protocol="given", **QUICK)
    with pytest.raises(DgsplitsError, match=cause):
        table(tmp_path / "runs")
    if change == "split":
        with pytest.raises(DgsplitsError, match="other rows than the official"):
            dgsplits.evaluate(other, tmp_path / "runs" / "0")
        with pytest.raises(DgsplitsError, match="other rows than the test rows"):
            table(tmp_path / "runs" / "0", release=other)


def test_runs_that_hold_out_other_domains_together_are_no_seeds_of_one_another(release, tmp_path):
    for seed, target in enumerate(("art", ["art", "toon"])):
        train(release, "erm", tmp_path / str(seed), seed=seed, target=target, **QUICK)
    assert {cell.method for cell in table(tmp_path).cells} == {"erm (frozen)", "erm (held_out=2 domains, frozen)"}
    train(release, "erm", tmp_path / "2", seed=2, target=["art", "photo"], **QUICK)
    assert {cell.column for cell in table(tmp_path).cells} >= {"art", "photo→art", "toon→art"}
