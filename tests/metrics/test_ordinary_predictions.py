"""Predictions as code bases save them give the numbers of a clean table, or a refusal that names the cause."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs
from dgsplits.evaluation.reading import read_predictions
from tests.support.data import encoded, make_tree, picture, put

ORDER = ["red", "blue", "sea green"]  # not sorted
INDEX = pl.col("prediction").replace_strict(ORDER, range(3))
TRUE_INDEX = pl.col("label").replace_strict(ORDER, range(3))
STEM = pl.col("id").str.extract(r"([^/]+)\.png")


@pytest.fixture(scope="module")
def shots(tmp_path_factory):
    """A release whose file names are unique, and which kept three columns of its source."""
    root = tmp_path_factory.mktemp("shots")
    cells = [(domain, label) for domain in ("art", "toon", "photo") for label in ORDER for _ in range(2)]
    rows = [(f"shot{n}.png", label, domain, 17 - n, f"S-{n % 6}", n % 2) for n, (domain, label) in enumerate(cells)]
    for name, *_ in rows:
        put(root / name, encoded(picture(name)))
    pl.DataFrame(rows, ["path", "label", "domain", "id", "slide", "age"], orient="row").write_csv(root / "all.csv")
    options = dgsplits.SourceOptions(keep_columns=["id", "slide", "age"])
    return dgsplits.cwdg(root / "all.csv", root / "release", source_options=options)


@pytest.fixture
def clean(shots):
    answers = np.random.default_rng(0).choice(ORDER, 18)
    return shots.table().with_columns(prediction=answers)


@pytest.fixture
def scores(clean):
    return np.eye(3)[clean.select(INDEX).to_series()] * 5 + np.random.default_rng(1).normal(-9, 0.3, (18, 3))


@pytest.fixture
def read(shots, clean, tmp_path):
    def is_read_rightly(frame, class_order=None, **columns):
        """As a frame of either library, and in each format."""
        sources = [frame, frame.to_pandas(), tmp_path / "p.parquet", tmp_path / "p.jsonl"]
        frame.write_parquet(sources[2])
        frame.write_ndjson(sources[3])
        if not any(kind.is_nested() for kind in frame.dtypes):
            frame.to_pandas().to_csv(tmp_path / "p.csv")
            sources.append(tmp_path / "p.csv")
        for source in sources:
            found = read_predictions(source, shots, shots.config_name(None), class_order, columns)
            key = found.columns[0]
            assert found.select(key, "prediction").equals(clean.select(key, "prediction")), source

    return is_read_rightly


@pytest.mark.parametrize(
    "key",
    [
        {"id": STEM},
        {"path": "/data/" + pl.col("id").str.strip_suffix(".png")},
        {"picture": STEM + ".png", "age": "age"},
        {"hash": pl.col("sha256").str.to_uppercase()},
        {"id": pl.col("original_id").cast(pl.Int64)},
        {"image_id": "original_id", "label": "label"},
        {"specimen": "slide", "domain": "domain"},
        {"id": pl.int_range(100, 118), "file": STEM, "checksum": "sha256"},
    ],
)
def test_any_column_may_identify_the_image(key, clean, read):
    read(clean.select("prediction", **key))


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ({"row": pl.int_range(18)}, "--column id=NAME"),
        ({"id": pl.int_range(18), "label": "label"}, "may count rows"),
        ({"slide": "slide"}, "fits several rows"),
        ({"id": pl.int_range(18), "file": STEM}, "--column original_id=id or --column path=file"),
        ({"file": STEM, "nearest": STEM.reverse()}, "two ways that disagree"),
    ],
)
def test_an_unclear_key_is_refused(key, cause, clean, read):
    with pytest.raises(DgsplitsError, match=cause):
        read(clean.select("prediction", **key))


def test_a_named_key_settles_it(clean, read):
    read(clean.select("prediction", id=pl.int_range(18), file=STEM), path="file")
    read(clean.select("prediction", row="original_id", file=STEM.reverse()), original_id="row")


def test_a_stem_that_several_files_share_is_refused(release):
    with pytest.raises(DgsplitsError, match="fits several rows"):
        dgsplits.evaluate(release, release.table().select(id=STEM, prediction="label"))


@pytest.mark.parametrize(
    "written",
    [
        np.ndarray.tolist,
        lambda row: json.dumps(row.tolist()),
        lambda row: str(list(row)),
        lambda row: json.dumps([str(score) for score in row]),
        lambda row: np.array2string(row, max_line_width=20),
        lambda row: repr(row.astype(np.float32)),
        lambda row: repr(torch.tensor(row, requires_grad=True) * 1),
    ],
)
def test_a_list_of_scores(written, clean, scores, read):
    read(clean.select("id", logits=pl.Series([written(row) for row in scores])), ORDER)


@pytest.mark.parametrize(
    ("names", "order", "columns"),
    [
        (ORDER, None, {}),
        (["prob_Red", "prob_blue", "prob_sea_green"], "release", {}),
        (["logit0", "logit1", "logit2"], ORDER, {}),
        (["0", "1", "2"], ORDER, {}),
        (["head_0", "head_1", "head_2"], ORDER, {"prediction": "head_*"}),
    ],
)
def test_a_column_of_scores_for_each_class(names, order, columns, clean, scores, read):
    read(pl.DataFrame(scores, names).select(reversed(names)).with_columns(clean["id"]), order, **columns)


@pytest.mark.parametrize(
    ("answers", "order", "cause"),
    [
        (lambda s: {"prediction": s}, None, "--class-order"),
        (lambda s: {"prediction": s[:, :2]}, ORDER, "each of the 3 classes"),
        (lambda s: {"prediction": np.argsort(-s)}, ORDER, "best to worst"),
        (lambda s: {"prediction": np.where(s == s[4, 1], np.nan, s)}, ORDER, "on line 5"),
        (lambda s: {"prediction": s * 0}, ORDER, "one largest"),
        (lambda s: {"logits": s, "probs": -s}, ORDER, "different classes"),
        (lambda s: {"logits": s, "pred": s.argmin(1)}, ORDER, "different classes"),
        (lambda s: {f"p_{name}": s[:, n % 3] + n // 3 for n, name in enumerate([*ORDER, "x"])}, None, "'p_x' is no"),
        (lambda s: dict(zip(ORDER, (s.T > -6) * 1, strict=True)), None, "could mark the true"),
        (lambda s: {f"feature_{n}": s[:, n] for n in range(3)}, ORDER, "--column prediction=NAME"),
        (lambda s: {f"p{n}": s[:, n % 3] for n in range(4)}, ORDER, "--column prediction=NAME"),
    ],
)
def test_unclear_scores_are_refused(answers, order, cause, clean, scores, read):
    with pytest.raises(DgsplitsError, match=cause):
        read(pl.DataFrame({"id": clean["id"], **answers(scores)}), order)


@pytest.mark.parametrize("name", ["label", "y_true", "target", "gt", "y", "class", "true", "targets", "ground_truth"])
def test_true_indices_must_agree_with_the_class_order(name, clean, read):
    given = clean.select("id", INDEX, TRUE_INDEX.alias(name))
    read(given, ORDER)
    with pytest.raises(DgsplitsError, match="contradicts --class-order"):
        read(given, "release")


def test_other_columns_that_agree_change_nothing(clean, scores, read):
    given = pl.DataFrame(scores, [f"prob_{name}" for name in ORDER]).with_columns(clean["id"])
    read(given.with_columns(pred=clean["prediction"], prob_unknown=-99, y=pl.int_range(18)), ORDER)
    read(given.with_columns(pred=pl.lit("red"), prob_unknown=99), prediction="prob_*")


@pytest.mark.parametrize(("seen", "held_out"), [("Train", "test"), ("val", "test"), ("train", "val")])
def test_rows_that_a_split_column_calls_seen_are_not_scored(seen, held_out, release, tmp_path):
    split = pl.when(domain="art").then(pl.lit(held_out)).otherwise(pl.lit(seen))
    rows = release.table().select("id", prediction="label", split=split, method=pl.lit("Mine"), seed=0)
    rows.write_csv(tmp_path / "p.csv")
    (run,) = import_runs(tmp_path / "p.csv", tmp_path / "runs", release=release)
    assert [list(dgsplits.evaluate(release, own)["domains"]) for own in (rows, run)] == [["art"], ["art"]]
    assert dgsplits.evaluate(release, rows, columns={"split": ""})["all_rows"] == 90
    with pytest.raises(DgsplitsError, match="--column split="):
        dgsplits.evaluate(release, rows.with_columns(split=pl.lit("train")))


def test_corrected_and_unknown_labels_contradict_nothing(clean, read):
    given = clean.select("id", INDEX, TRUE_INDEX)
    given[0, "label"] = (given[0, "label"] + 1) % 3
    given[1, "label"] = -1
    read(given, ORDER)
    read(clean.select("id", label=INDEX), ORDER, prediction="label")
    read(clean.select("id", INDEX, label=7), ORDER, label="")


@pytest.mark.parametrize(
    ("columns", "cause"), [({"prediction": "y_perd"}, "'y_perd'"), ({"predicton": "y_pred"}, "Did you mean")]
)
def test_a_slip_in_a_name_never_falls_back(columns, cause, clean, read):
    with pytest.raises(DgsplitsError, match=cause):
        read(clean.select("id", "prediction", y_pred="label"), **columns)


def test_the_three_commands_read_alike(release, tmp_path, cli):
    rows = release.table().select("id", "domain", prediction="zero_shot_label")
    rows.filter(domain="art").write_csv(plain := tmp_path / "plain.csv")
    expected = dgsplits.evaluate(release, plain)["all_accuracy"]
    (tmp_path / "tables").mkdir()
    theirs = rows.select(img="id", y_pred="prediction", algo=pl.lit("Mine"), trial=3, fold=pl.lit("art"))
    theirs.write_csv(tmp_path / "tables" / "all.csv")
    pl.DataFrame({name: [0.5] for name in release.classes()}).write_csv(tmp_path / "tables" / "accuracies.csv")
    theirs.filter(rows["domain"] == "art").write_csv(own := tmp_path / "own.csv")
    flags = ["--column", "prediction=y_pred"]
    assert json.loads(cli("evaluate", release, own, *flags, "--json").out)["all_accuracy"] == expected
    compared = cli("compare", release, own, plain, *flags, "--column", "prediction=prediction", "--json")
    assert json.loads(compared.out)["all"]["difference"] == 0
    flags += ["--column", "method=algo", "--column", "seed=trial", "--column", "target=fold"]
    cli("baselines", "import", tmp_path / "tables", "--release", release, "--out", tmp_path / "runs", *flags)
    (record,) = (tmp_path / "runs").rglob("result.json")
    assert dgsplits.evaluate(release, record.parent)["all_accuracy"] == expected


def test_held_out_names_the_target(release, tmp_path):
    rows = release.table().select("id", prediction="label", method=pl.lit("Mine"), seed=0, held_out=pl.lit("toon"))
    rows.write_csv(tmp_path / "p.csv")
    (run,) = import_runs(tmp_path / "p.csv", tmp_path / "runs", release=release)
    assert list(dgsplits.evaluate(release, run)["domains"]) == ["toon"]


@pytest.mark.parametrize("name", ["split_name", "domain"])
def test_another_column_that_may_name_the_target_is_refused(name, release):
    rows = release.table().select("id", pl.lit("toon").alias(name), prediction="label")
    with pytest.raises(DgsplitsError, match=f"--column target={name}"):
        dgsplits.evaluate(release, rows)
    assert dgsplits.evaluate(release, rows, columns={"target": ""})["all_rows"] == 90


def test_a_number_is_no_target_just_because_a_domain_has_that_name(tmp_path):
    made = dgsplits.cwdg(make_tree(tmp_path / "data", domains=["0", "1", "2"], count=1), tmp_path / "release")
    rows = made.table().select("id", prediction="label", epoch=1)
    assert dgsplits.evaluate(made, rows)["cwdg_accuracy"] == 1
    with pytest.raises(DgsplitsError, match="--column target=fold"):
        dgsplits.evaluate(made, rows.rename({"epoch": "fold"}))


def test_a_trainers_rows_may_have_a_transform(release):
    rows = dgsplits.load(release, split="all").shuffle(0)
    labels = np.array(rows["label"][:])
    given = rows.with_transform(lambda batch: {"pixel_values": batch["image"], "labels": batch["label"]})
    output = SimpleNamespace(predictions=np.eye(3)[labels], label_ids=labels)
    assert dgsplits.make_compute_metrics(given)(output)["all_accuracy"] == 1
    assert set(given[0]) == {"pixel_values", "labels"}
