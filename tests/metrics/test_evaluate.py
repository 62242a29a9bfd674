import json
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import Trainer, TrainingArguments

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.release.schema import RESERVED_NAMES
from tests.support.data import CLASSES, make_tree, put


@pytest.fixture
def guesses(release):
    """Right everywhere but on art's red."""
    is_missed = (pl.col("domain") == "art") & (pl.col("label") == "red")
    return release.table().with_columns(prediction=pl.when(is_missed).then(pl.lit("blue")).otherwise("label"))


def test_any_order_either_key_and_some_domains(release, guesses, tmp_path, cli):
    for key in ("id", "sha256"):
        guesses.select(key, "prediction").reverse().write_csv(tmp_path / "p.csv")
        assert json.loads(cli("evaluate", release, tmp_path / "p.csv", "--json").out)["all_accuracy"] == pytest.approx(
            8 / 9
        )
    assert "66.7 (30)" in cli("evaluate", release, tmp_path / "p.csv").out
    result = dgsplits.evaluate(release, guesses.filter(domain="art"), thresholds="none,1,none")
    assert (result["oop_accuracy"], result["ip_accuracy"], result["coverage"]) == (2 / 3, None, 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[1:], "1 of the 90 .* missing a prediction: 'art/blue/0.png'"),
        (lambda rows: pl.concat([rows, rows[:1]]), "repeated id: 'art/blue/0.png'"),
        (lambda rows: rows.with_columns(pl.col("id").str.replace("toon/red/3", "x")), "unknown id: 'x.png'"),
        (lambda rows: rows.with_columns(pl.col("prediction").replace("green", "teal")), "Unknown class 'teal'"),
        (lambda rows: rows.with_columns(prediction=0), "--class-order"),
        (lambda rows: rows.with_columns(prediction=[0.1, 0.9]), "a score for each of the 3 classes"),
    ],
)
def test_the_denominator_never_shrinks_quietly(release, guesses, change, cause):
    with pytest.raises(DgsplitsError, match=cause):
        dgsplits.evaluate(release, change(guesses))


def test_partial_reports_its_coverage(release, guesses):
    assert dgsplits.evaluate(release, guesses.filter(domain="toon")[6:], partial=True)["coverage"] == 0.8


def test_indices_follow_the_given_class_order(release, guesses, tmp_path):
    order = ["red", "blue", "green"]
    numbered = guesses.with_columns(pl.col("prediction").replace_strict(order, [0.0, 1.0, 2.0]))
    names = put(tmp_path / "order.txt", b"Red\r\nblue\r\ngreen\r\n")
    assert dgsplits.evaluate(release, numbered, class_order=names) == dgsplits.evaluate(release, guesses)
    assert dgsplits.evaluate(release, numbered, class_order="release")["all_accuracy"] == 0
    for rows, wrong, cause in (
        (numbered, order[:2], "each of the 3"),
        (numbered.with_columns(prediction=3), order, "from 0 to 2"),
    ):
        with pytest.raises(DgsplitsError, match=cause):
            dgsplits.evaluate(release, rows, class_order=wrong)


def test_a_mapping_goes_by_its_indices_and_not_by_its_order(release, guesses, tmp_path):
    label2id = {"blue": 1, "green": 2, "red": 0}
    id2label = {index: name for name, index in label2id.items()}
    numbered = guesses.with_columns(pl.col("prediction").replace_strict(label2id))
    config = put(tmp_path / "config.json", json.dumps({"id2label": id2label, "hidden_size": 8}).encode())
    expected = dgsplits.evaluate(release, guesses)
    for order in (label2id, id2label, config, pd.Series(label2id), np.array(["red", "blue", "green"])):
        assert dgsplits.evaluate(release, numbered, class_order=order) == expected
    for order, cause in (
        (label2id.keys(), "does not say which index"),
        (set(label2id), "does not say which index"),
        ({"blue": 1, "green": 2, "red": 3}, "indices 0 to 2"),
        ({"0": 1, "1": 2, "2": 0}, "Either the keys or the values"),
    ):
        with pytest.raises(DgsplitsError, match=cause):
            dgsplits.evaluate(release, numbered, class_order=order)
    with pytest.raises(DgsplitsError, match="subtract 1"):
        dgsplits.evaluate(release, numbered.with_columns(pl.col("prediction") + 1), class_order=label2id)


def test_a_digest_serves_every_row_that_has_it(tmp_path, tiny_siglip):
    root = make_tree(tmp_path / "data")
    for copy in ("art/red/copy.png", "toon/red/copy.png"):
        shutil.copy(root / "art/red/0.png", root / copy)
    release = dgsplits.build(root, tmp_path / "out", model=tiny_siglip)
    rows = release.table().filter(domain="art").select("sha256", prediction="label")
    for predictions in (rows, rows.unique()):
        result = dgsplits.evaluate(release, predictions)
        assert (list(result["domains"]), result["all_rows"]) == (["art"], 7)


def test_cwdg_scores_its_test_rows_pooled(cwdg_release):
    rows = cwdg_release.table().with_columns(prediction=pl.lit("red"))
    result = dgsplits.evaluate(cwdg_release, rows)
    assert result == dgsplits.evaluate(cwdg_release, rows.filter(split="test"))
    assert (result["cwdg_accuracy"], result["classes"]["red"]) == (pytest.approx(1 / 3), {"accuracy": 1, "rows": 10})
    assert result["cwdg_oop_accuracy"] == (rows.filter(split="test", subset="oop")["label"] == "red").mean()
    with pytest.raises(DgsplitsError, match="test rows are missing"):
        dgsplits.evaluate(cwdg_release, rows.filter(domain="art"))


def test_compare_is_paired(release, guesses, tmp_path, cli):
    low, high = dgsplits.compare(release, guesses, guesses)["all"]["interval"]
    assert -low == high == pytest.approx(1.96 * 2**0.5 / 90, abs=1e-4)  # only the two imagined images
    perfect = guesses.with_columns(prediction="label")
    found = dgsplits.compare(release, perfect, guesses)["all"]
    assert found["difference"] == pytest.approx(1 / 9) and 0 < found["interval"][0] < 1 / 9 < found["interval"][1]
    perfect.write_parquet(tmp_path / "a.parquet")
    guesses.filter(domain="art").write_ndjson(tmp_path / "b.jsonl")
    files = (release, tmp_path / "a.parquet", tmp_path / "b.jsonl")
    assert "same rows" in cli("compare", *files, fails=True).err
    assert "33.3" in cli("compare", *files, "--partial").out


def test_compute_metrics_in_a_users_trainer(release, tmp_path):
    class AlwaysRed(torch.nn.Linear):
        def forward(self, labels):
            return {"loss": self.bias.sum(), "logits": torch.eye(3)[CLASSES.index("red")].repeat(len(labels), 1)}

    rows = dgsplits.load(release, split="all").remove_columns("image")
    trainer = Trainer(
        AlwaysRed(1, 1), TrainingArguments(tmp_path, use_cpu=True), compute_metrics=dgsplits.make_compute_metrics(rows)
    )
    assert trainer.evaluate(rows)["eval_all_accuracy"] == pytest.approx(1 / 3)
    transformed = rows.with_transform(lambda batch: {"labels": batch["label"]})
    trainer.compute_metrics = dgsplits.make_compute_metrics(transformed)
    assert trainer.evaluate(transformed)["eval_all_accuracy"] == pytest.approx(1 / 3)
    with pytest.raises(DgsplitsError, match="another order"):
        trainer.evaluate(rows.shuffle(0))


def test_numerals_that_could_be_names_or_indices_are_not_guessed(tmp_path):
    names = [str(number) for number in range(12)]
    made = dgsplits.cwdg(make_tree(tmp_path / "data", classes=names, count=1), tmp_path / "release")
    by_name = made.table().select("id", prediction="label")
    by_index = by_name.with_columns(pl.col("prediction").replace(sorted(names), [f"{n:e}" for n in range(12)]))
    with pytest.raises(DgsplitsError, match="names or indices"):
        dgsplits.evaluate(made, by_index)
    for rows, order in ((by_name, "names"), (by_index, "release")):
        assert dgsplits.evaluate(made, rows, class_order=order)["cwdg_accuracy"] == 1


def test_thresholds_of_another_backbone_are_refused(release, guesses):
    with pytest.raises(DgsplitsError, match="more than half"):
        dgsplits.evaluate(release, guesses, thresholds="0.98,0.99,1")


def test_a_kept_column_named_like_one_of_ours_changes_nothing(tree, tiny_siglip, tmp_path):
    names = [name for name in ("correct", "method", "seed", "is_a", "weight", "len") if name not in RESERVED_NAMES]
    rows = [(str(path), path.parent.name, path.parts[-3]) for path in sorted(tree.glob("*/*/[0-2].png"))]
    manifest = pl.DataFrame(rows, ["path", "label", "domain"], orient="row")
    manifest.with_columns(pl.lit("blue").alias(name) for name in names).write_csv(tmp_path / "all.csv")
    options = dgsplits.SourceOptions(keep_columns=names)
    made = dgsplits.build(tmp_path / "all.csv", tmp_path / "out", model=tiny_siglip, source_options=options)
    assert names and set(names) < set(made.table().columns)
    manifest.with_columns(prediction="label").write_csv(file := tmp_path / "right.csv")
    assert dgsplits.evaluate(made, file, thresholds="matched")["all_accuracy"] == 1
    assert dgsplits.compare(made, file, file)["all"]["a"] == 1
    assert dgsplits.analysis.accuracy_by_score(made, file).table["accuracy"].min() == 1


@given(st.sampled_from(CLASSES), st.floats(0.1, 0.9), st.booleans(), st.booleans())
def test_a_constant_answer_has_no_matched_gap_under_any_rule(release, cwdg_release, answer, share, matched, cwdg):
    cut = release.table()["alignment_score"].quantile(share)
    constant = release.table().select("id", prediction=pl.lit(answer))
    thresholds = f"matched:{share}" if matched else (None, cut, None)
    result = dgsplits.evaluate(cwdg_release if cwdg else release, constant, thresholds=thresholds)
    assert result["matched_gap"] == (0 if result["matched_oop_rows"] else None)
    assert result["matched_oop_rows"] or not matched


def test_a_pandas_table_scores_as_a_polars_one(release, guesses):
    frame = guesses.to_pandas().assign(logits=object()).astype({"prediction": "category"})
    for table in (frame, frame.set_index("id"), frame.set_index("id", drop=False)):
        assert dgsplits.evaluate(release, table) == dgsplits.evaluate(release, guesses)
    assert dgsplits.compare(release, frame, guesses)["all"]["difference"] == 0
    with pytest.raises(DgsplitsError, match="not a dict"):
        dgsplits.evaluate(release, frame.to_dict())
