"""A column with no role is judged by what it holds, whatever it is called."""

import numpy as np
import polars as pl
import pytest

from dgsplits import DgsplitsError, evaluate

IS_ART = pl.col("domain") == "art"


@pytest.fixture
def rows(release):
    index = pl.col("label").replace_strict(release.classes(), range(3))
    return release.table().select("id", "domain", "label", index=index)


def scores_of(indices):
    return pl.Series((np.eye(3)[indices] * 0.7 + 0.1).tolist())


@pytest.mark.parametrize("name", ["phase", "set", "subset", "split"])
@pytest.mark.parametrize(("seen", "held_out"), [("train", "test"), ("source", "target"), ("source_test", "target_in")])
def test_seen_rows_are_left_out(name, seen, held_out, release, rows):
    part = pl.when(IS_ART).then(pl.lit(held_out)).otherwise(pl.lit(seen))
    given = rows.select("id", part.alias(name), prediction="label", model=pl.lit("self-training"))
    assert list(evaluate(release, given)["domains"]) == ["art"]
    assert evaluate(release, given, columns={"split": ""})["all_rows"] == len(rows)


@pytest.mark.parametrize("flag", [IS_ART, IS_ART.replace_strict({True: "neu", False: "alt"})])
def test_a_column_that_divides_the_domains_is_refused(flag, release, rows):
    with pytest.raises(DgsplitsError, match="--column split="):
        evaluate(release, rows.select("id", prediction="label", anything=flag))


def test_true_indices_are_checked(release, rows):
    given = rows.select("id", prediction=(pl.col("index") + 1) % 3).with_columns(anything="prediction")
    with pytest.raises(DgsplitsError, match="'anything' contradicts --class-order"):
        evaluate(release, given, class_order="release")


@pytest.mark.parametrize("columns", [None, {"probabilities": "probs"}])
def test_names_beside_scores_in_another_order_are_refused(columns, release, rows):
    given = rows.select("id", anything="label", probs=scores_of((rows["index"] + 1) % 3))
    with pytest.raises(DgsplitsError, match="'anything' contradicts --class-order"):
        evaluate(release, given, class_order="release", columns=columns)


@pytest.mark.parametrize(("answer", "order"), [("index", "release"), ("label", None)])
@pytest.mark.parametrize("name", ["logits", "anything"])
def test_a_prediction_must_agree_with_the_scores(answer, order, name, release, rows):
    indices = rows["index"].to_numpy().copy()
    given = rows.select("id", scores_of(indices).alias(name), prediction=answer)
    assert evaluate(release, given, class_order=order)["all_accuracy"] == 1
    indices[0] = (indices[0] + 1) % 3
    given = given.with_columns(scores_of(indices).alias(name))
    with pytest.raises(DgsplitsError, match="different classes"):
        evaluate(release, given, class_order=order)
    assert evaluate(release, given, class_order=order, columns={"prediction": "prediction"})["all_accuracy"] == 1


def test_columns_that_contradict_nothing_change_nothing(release, rows):
    guesses = np.random.default_rng(0).integers(0, 3, len(rows))
    plain = rows.select("id", probs=scores_of(guesses))
    more = release.table().with_columns(
        plain["probs"],
        truth="label",
        guess=pl.Series(release.classes()).gather(guesses),
        true_index=rows["index"],
        is_right=rows["index"] == pl.Series(guesses),
        domain_index=pl.col("domain").rank("dense") - 1,
        top=pl.Series([[0, 1, 2]] * len(rows)),
    )
    first, second = (evaluate(release, given, class_order="release")["all_accuracy"] for given in (plain, more))
    assert first == second


@pytest.mark.parametrize(("name", "art", "others"), [("epoch", 29, 30), ("best_step", 100, 200), ("GPU", 0, 1)])
def test_a_checkpoint_or_a_gpu_is_no_split(name, art, others, release, rows):
    given = rows.select("id", pl.when(IS_ART).then(art).otherwise(others).alias(name), prediction="label")
    assert evaluate(release, given)["all_rows"] == len(rows)


@pytest.mark.parametrize(
    ("name", "art", "others"), [("epoch", 0, 30), ("epoch", None, 30), ("fold", 10, 20), ("gpu", True, False)]
)
def test_numbers_that_may_be_a_split_are_refused(name, art, others, release, rows):
    given = rows.select("id", pl.when(IS_ART).then(art).otherwise(others).alias(name), prediction="label")
    with pytest.raises(DgsplitsError, match="--column split="):
        evaluate(release, given)


def test_an_order_beside_names_and_scores_gets_its_remedy(release, rows):
    given = rows.select("id", prediction="label", logits=scores_of(rows["index"]).list.eval(pl.element() * 5))
    with pytest.raises(DgsplitsError, match="--column logits=logits"):
        evaluate(release, given, class_order="release")
    assert evaluate(release, given, class_order="release", columns={"logits": "logits"})["all_accuracy"] == 1
