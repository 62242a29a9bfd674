"""The same predictions get the same rows, numbers and leak caveats whether trained, imported or evaluated."""

import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, plan, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.training.caveats import foreseen_caveats
from dgsplits.baselines.training.saving import write_run
from dgsplits.metrics.ipoop.counts import LOSSES
from dgsplits.runs.folder import read_record
from tests.support.data import DOMAINS, make_tree
from tests.support.miniatures import make_nico, make_waterbirds
from tests.support.sweeps import BRIEF, sweep_file

pytestmark = pytest.mark.xdist_group("same roles")
HELD_OUT = "leave-one-domain-out"
LEAKS = {"test_images_in_training", "groups_shared", "official_test_rows_used"}
PAIRS = [["autumn", "rock"], ["dim", "grass"], ["outdoor", "water"]]
# A release, the protocol where it is not that release's default, and the targets.
CASES = [
    *(("leaky", None, targets) for targets in (["art"], ["toon"], ["art", "photo"])),
    ("cells", None, []),
    ("cells", HELD_OUT, ["photo"]),
    ("leaky", "given", []),
    ("leaky", "given", ["art"]),
    ("birds", None, []),
    ("birds", HELD_OUT, ["land"]),
    ("nico", None, PAIRS[0]),
    ("nico", HELD_OUT, ["dim"]),
]


@pytest.fixture(scope="module")
def releases(tiny_siglip, tmp_path_factory):
    """In `leaky`, copies and patients cross the domains and the official splits."""
    root = tmp_path_factory.mktemp("roles")
    tree = make_tree(root / "images", count=6)
    for number in range(4):
        shutil.copy(tree / "art" / "red" / f"{number}.png", tree / "photo" / "red" / f"{number + 1}.png")
    pl.DataFrame(
        {"path": str(path), "label": path.parent.name, "domain": path.parts[-3]}
        | {"patient": f"p{path.stem}" if path.stem in "05" else str(path), "split": ["test", "train", "train"][n % 3]}
        for n, path in enumerate(sorted(tree.rglob("*.png")))
    ).write_csv(root / "leaky.csv")
    options = {"model": tiny_siglip, "thresholds": "quantile", "embeddings": True}
    grouped = dgsplits.SourceOptions(group_column="patient")
    leaky = dgsplits.build(root / "leaky.csv", root / "leaky", source_options=grouped, **options)
    return {
        "leaky": leaky,
        "cells": dgsplits.cwdg(leaky, root / "cells"),
        "birds": dgsplits.build(make_waterbirds(root / "waterbirds"), root / "birds", **options),
        "nico": dgsplits.build(make_nico(root / "contexts"), root / "nico", **options),
    }


@pytest.fixture(scope="module")
def outcome(releases, tmp_path_factory):
    """What a real training adds to a record."""
    result = train(releases["birds"], "erm", tmp_path_factory.mktemp("trained"), **BRIEF)
    return {key: result[key] for key in ("selected_step", "selection_score", "history", "averaging", "model", "code")}


def numbers_and_leaks(scores):
    numbers = {key: scores.get(key) for key in ("all_rows", "all_accuracy", "domains", "pooled", "given", "intervals")}
    return without_losses(numbers), leaks(scores)


def without_losses(numbers):
    """A record states none, and only a run here has probabilities."""
    if not isinstance(numbers, dict):
        return numbers
    losses = {*LOSSES, "calibrated"}
    return {key: without_losses(value) for key, value in numbers.items() if not losses & set(key.split("_"))}


def leaks(scores):
    return {caveat["code"]: caveat["count"] for caveat in scores["caveats"] if caveat["code"] in LEAKS}


@pytest.mark.parametrize(("name", "protocol", "targets"), CASES)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**31), imports_every_row=st.booleans())
@example(seed=1, imports_every_row=True)
def test_trained_imported_and_evaluated_agree(
    releases, outcome, tmp_path_factory, name, protocol, targets, seed, imports_every_row
):
    release = releases[name]
    folder = tmp_path_factory.mktemp("runs")
    stated = {"protocol": protocol} if protocol else {}
    spec = resolve(release, None, "erm", BRIEF | stated | {"target": targets, "seed": seed, "overlap": "keep"})
    guesses = np.random.default_rng(seed).choice(release.classes(), len(release.table()))
    every_row = release.table().with_columns(prediction=guesses, confidence=1.0)
    tested = every_row.join(spec.rows.test, on="id", how="semi").sort("id")
    write_run(folder, spec, tested, outcome, foreseen_caveats(spec))
    trained = read_record(folder).as_dict()

    if imports_every_row and name == "cells":
        stated = {"protocol": spec.settings.protocol}
    columns = {"method": "theirs", "seed": seed, **stated} | ({"target": "+".join(targets)} if targets else {})

    def as_table(rows):
        return rows.select("id", "prediction", **{key: pl.lit(value) for key, value in columns.items()})

    as_table(every_row if imports_every_row else tested).write_csv(folder / "theirs.csv")
    (imported,) = import_runs(folder / "theirs.csv", tmp_path_factory.mktemp("imported"), release=release)
    assert sorted(pl.read_parquet(imported / "predictions.parquet")["id"]) == tested["id"].to_list()
    record = read_record(imported)
    assert (record.settings.protocol, record.settings.target) == (spec.settings.protocol, spec.settings.target)

    of_targets = every_row.filter(pl.col("domain").is_in(targets)) if targets else every_row
    evaluated = [dgsplits.evaluate(release, own) for own in (folder, imported, as_table(tested), as_table(of_targets))]
    for scores in (record.as_dict(), *evaluated):
        assert numbers_and_leaks(scores) == numbers_and_leaks(trained)
    assert leaks(dgsplits.compare(release, as_table(tested), as_table(tested))) == leaks(trained)
    assert bool(leaks(trained)) == (name in ("leaky", "cells") or protocol == HELD_OUT)


def test_without_a_target_each_domain_has_its_own_leaks(releases, tmp_path):
    rows = releases["leaky"].table().select("id", prediction="label", method=pl.lit("theirs"), seed=0)
    rows.write_csv(tmp_path / "all.csv")
    with pytest.raises(DgsplitsError, match="protocol is unclear"):
        dgsplits.evaluate(releases["leaky"], rows)
    with pytest.raises(DgsplitsError, match="protocol is unclear"):
        import_runs(tmp_path / "all.csv", tmp_path / "runs", release=releases["leaky"])
    rows.with_columns(protocol=pl.lit(HELD_OUT)).write_csv(tmp_path / "all.csv")
    records = map(read_record, import_runs(tmp_path / "all.csv", tmp_path / "runs", release=releases["leaky"]))
    copies = {record.settings.target: leaks(record.as_dict()).get("test_images_in_training") for record in records}
    assert copies == dict(zip(DOMAINS, (4, 4, None), strict=True))


@pytest.mark.parametrize(("protocol", "cause"), [("cwdg", "needs a CWDG release"), ("5-fold", "protocol column")])
def test_a_protocol_column_is_checked(releases, protocol, cause):
    rows = releases["leaky"].table().select("id", prediction="label", protocol=pl.lit(protocol))
    with pytest.raises(DgsplitsError, match=cause):
        dgsplits.evaluate(releases["leaky"], rows)


def test_a_benchmarks_training_rows_are_never_scored(releases):
    rows = releases["birds"].table().filter(source_split="train").select("id", prediction="label")
    with pytest.raises(DgsplitsError, match="official test rows"):
        dgsplits.evaluate(releases["birds"], rows)


@pytest.mark.parametrize(("name", "targets"), [("nico", PAIRS), ("birds", [None])])
def test_a_sweep_follows_the_benchmark(releases, tmp_path, name, targets):
    runs = plan(sweep_file(tmp_path, releases[name]))
    assert [(run.settings["protocol"], run.settings["target"]) for run in runs] == [("given", own) for own in targets]


def test_a_benchmark_that_holds_domains_out_needs_them_named(releases):
    with pytest.raises(DgsplitsError, match=r"autumn\+rock"):
        resolve(releases["nico"], None, "erm", BRIEF)


def test_a_copy_of_the_official_split_gives_way_to_a_stated_protocol(releases):
    release = releases["leaky"]
    rows = release.table().select("id", prediction="label", split="source_split")
    assert dgsplits.evaluate(release, rows)["all_rows"] == len(rows.filter(split="test"))
    assert dgsplits.evaluate(release, rows.with_columns(protocol=pl.lit(HELD_OUT)))["all_rows"] == len(rows)


@pytest.mark.parametrize("stated", [{"source": "Art"}, {"protocol": "single-source"}])
def test_a_single_source_is_trained_imported_and_evaluated_alike(releases, outcome, tmp_path, stated):
    release = releases["leaky"]
    spec = resolve(release, None, "erm", BRIEF | {"protocol": "single-source", "sources": "art", "overlap": "keep"})
    assert (spec.rows.sources, set(spec.rows.test["domain"])) == (["art"], {"photo", "toon"})
    guesses = np.random.default_rng(0).choice(release.classes(), len(release.table()))
    every_row = release.table().with_columns(prediction=guesses, confidence=1.0)
    tested = every_row.filter(pl.col("domain") != "art").sort("id")
    write_run(tmp_path, spec, tested, outcome, foreseen_caveats(spec))
    trained = read_record(tmp_path).as_dict()

    columns = {key: pl.lit(value) for key, value in ({"method": "theirs", "seed": 0} | stated).items()}
    (every_row if "source" in stated else tested).select("id", "prediction", **columns).write_csv(tmp_path / "t.csv")
    (imported,) = import_runs(tmp_path / "t.csv", tmp_path.with_name(f"{tmp_path.name}-in"), release=release)
    record = read_record(imported)
    assert (record.settings.protocol, record.settings.sources) == ("single-source", ["art"])
    own_table = tested.select("id", "prediction", **columns)
    for scores in (record.as_dict(), *(dgsplits.evaluate(release, own) for own in (tmp_path, imported, own_table))):
        assert numbers_and_leaks(scores) == numbers_and_leaks(trained)
    assert leaks(trained) and "pooled" not in trained


def test_a_source_column_that_repeats_each_images_domain_is_no_protocol(releases, tmp_path):
    rows = releases["leaky"].table().filter(domain="toon")
    rows = rows.select("id", prediction="label", source="domain", method=pl.lit("theirs"), seed=0)
    rows.write_csv(tmp_path / "t.csv")
    (run,) = import_runs(tmp_path / "t.csv", tmp_path / "runs", release=releases["leaky"])
    assert read_record(run).settings.protocol == HELD_OUT
