import json
import shutil

import datasets
import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.release import write
from dgsplits.release.pixels.lookup import FilePixels
from tests.support.data import CLASSES, make_tree, put
from tests.support.processes import run_python


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_process_without_dgsplits_loads_every_split(release):
    code = f"""
import json, sys
sys.modules["dgsplits"] = None
from datasets import load_dataset
folder, found = {str(release.folder)!r}, {{}}
for split in ("ip", "oop", "dropped", "all"):
    rows = load_dataset(folder, "toys", split=split)
    found[split] = sorted(rows["id"])
    if split != "all":
        assert [row["id"] for row in load_dataset(folder, split=split, streaming=True)] == found[split]
print(json.dumps([found, rows.column_names, rows.features["label"].names, rows[0]["image"].size]))
"""
    found, columns, classes, size = json.loads(run_python("-c", code).stdout)
    table = release.table()
    assert found == {"all": table["id"].to_list()} | dict(table.group_by("split").agg("id").rows())
    assert columns == [
        "id",
        "sha256",
        "image",
        "label",
        "domain",
        "alignment_score",
        "alignment_margin",
        "calibrated_score",
        "zero_shot_label",
        "subset",
    ]
    assert (classes, size) == (list(CLASSES), [20, 16])


def test_several_sources_one_rule_and_the_same_bytes_twice(tree, tiny_siglip, tmp_path, cli):
    other = make_tree(tmp_path / "other", classes=["cat", "dog"])
    for out in ("a", "b"):
        printed = cli(
            "build", f"zoo={other}", tree, "--out", tmp_path / out, "--model", tiny_siglip, "--version", "2.1.0"
        ).out
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert "zero-shot" in printed and printed.count("Rule: ") == 1
    assert datasets.load_dataset(str(tmp_path / "a"), split="all").features["label"].names == ["cat", "dog"]
    assert (dgsplits.verify(tmp_path / "a").configs, dgsplits.Release(tmp_path / "a").version) == (
        ["zoo", "toys"],
        "2.1.0",
    )


def test_resplit_in_place_needs_no_model_or_source_and_is_never_stale(tmp_path, tiny_siglip, monkeypatch):
    monkeypatch.setattr(write, "SHARD_BYTES", 5000)
    monkeypatch.setattr(write, "_ROW_GROUP_BYTES", 2000)
    source, model, out = (
        make_tree(tmp_path / "data"),
        shutil.copytree(tiny_siglip, tmp_path / "model"),
        tmp_path / "out",
    )
    dgsplits.build(source, out, model=model, thresholds="quantile")
    before = datasets.load_dataset(str(out))
    shutil.rmtree(source)
    shutil.rmtree(model)
    assert dgsplits.verify(dgsplits.resplit(out, out, thresholds="none,1,none")).version == "1.1.0"
    after = datasets.load_dataset(str(out))
    assert (list(before), list(after), len(after["oop"])) == (["ip", "oop"], ["oop"], 18)
    assert len(list(out.glob("data/data/oop-*"))) > 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out"]


def test_new_scores_under_the_same_file_names_are_not_stale(tree, tiny_siglip, tmp_path):
    scores = []
    for prompt in ("a {}", "the drawing of the {}"):
        dgsplits.build(tree, tmp_path / "out", model=tiny_siglip, prompt=prompt)
        scores.append(datasets.load_dataset(str(tmp_path / "out"), split="oop")["alignment_score"][:])
    assert scores[0] != scores[1]


def test_a_failed_build_leaves_the_old_release_whole(tree, tiny_siglip, release_copy, monkeypatch):
    before = contents(release_copy.parent)
    monkeypatch.setattr(FilePixels, "for_release", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dgsplits.build(tree, release_copy, model=tiny_siglip)
    assert contents(release_copy.parent) == before


def test_a_swap_killed_halfway_is_undone(release_copy):
    release_copy.rename(release_copy.with_name(".copy.previous-release"))
    assert dgsplits.verify(release_copy).folder == release_copy


@pytest.mark.parametrize("place", ["copy/predictions.csv", "other/release.json", "other/thesis.tex"])
def test_out_never_costs_a_file_of_the_users(release, release_copy, tmp_path, place):
    precious = put(tmp_path / place, b"{}")
    with pytest.raises(DgsplitsError, match="--out"):
        dgsplits.resplit(release, precious.parent)
    assert precious.exists()


def test_heavy_drops_need_force_and_a_dominant_class_is_named(release, tmp_path, cli):
    assert "more than half" in cli("resplit", release, "--out", tmp_path, "--thresholds", "1,1,1", fails=True).err
    assert dgsplits.resplit(release, tmp_path, thresholds="1,1,1", force=True).table()["split"].unique().to_list() == [
        "dropped"
    ]
    lowest = release.table().sort("alignment_score")
    cut = lowest["alignment_score"][5]
    warning = cli("resplit", release, "--out", tmp_path, f"--thresholds={cut},none,none").err
    assert f"the class {lowest['label'][:5].mode()[0]!r} makes up" in warning


def test_without_images_and_with_them_again(release, tree, tmp_path):
    bare = dgsplits.resplit(release, tmp_path / "bare", store_images=False)
    assert "image" not in datasets.load_dataset(str(bare.folder), split="all").column_names
    renamed = shutil.copytree(tree / "art", tmp_path / "mine" / "x").parent
    with pytest.raises(DgsplitsError, match="lacks 60 of the 90"):
        dgsplits.load(bare, images=renamed)
    joined = dgsplits.load(bare, split="all", images=tree).sort("id")
    assert joined[7]["image"] == dgsplits.load(release, split="all").sort("id")[7]["image"]


def test_skipped_files_are_recorded_and_names_stay_text_in_the_card(tmp_path, tiny_siglip):
    root = make_tree(tmp_path / "data", ["<img src=x>", "a|b"], ["null", "[x](y)", "---"])
    put(root / "a|b" / "null" / "bad.png", b"")
    out = dgsplits.verify(dgsplits.build(root, tmp_path / "out", model=tiny_siglip, skip_bad=True)).folder
    assert json.loads((out / "release.json").read_text())["datasets"]["data"]["skipped"] == [
        {"file": "a|b/null/bad.png", "reason": "empty file"}
    ]
    prose = (out / "README.md").read_text().split("\n---\n")[1]
    assert "<img" not in prose and "a\\|b" in prose
    assert datasets.load_dataset(str(out), split="all").features["label"].names == ["---", "[x](y)", "null"]


def test_cwdg_assignments_share_their_files(release, tmp_path, cli):
    mine = put(tmp_path / "mine.csv", b"Class;Domain\nRed;ART\ngreen;art\nblue;toon\n")
    cli("cwdg", release, "--out", tmp_path / "out", "--assignment", mine, "--seed", 1, "--seed", 2)
    made = dgsplits.verify(tmp_path / "out")
    assert made.configs == ["toys", "toys-seed-1", "toys-seed-2"]
    assert pl.read_parquet(made.folder / "data" / "toys" / "*.parquet", columns=["id"]).height == 90
    assert made.table("toys-mine").drop("split").equals(release.table().drop("split"))
    assert set(made.table("toys").filter(split="test").select("label", "domain").rows()) == {
        ("red", "art"),
        ("green", "art"),
        ("blue", "toon"),
    }
    for config in made.configs:
        train = datasets.load_dataset(str(made.folder), config, split="train", filters=[("domain", "!=", "none")])
        assert sorted(train["id"]) == made.table(config).filter(split="train")["id"].to_list()
    assert "10 (test)" in (made.folder / "README.md").read_text()


def test_cwdg_from_raw_images_has_the_first_five_columns(tree, tmp_path):
    assert dgsplits.load(dgsplits.cwdg(tree, tmp_path))["test"].column_names == [
        "id",
        "sha256",
        "image",
        "label",
        "domain",
    ]
    with pytest.raises(DgsplitsError, match="paper-1 names the class"):
        dgsplits.cwdg(tree, tmp_path, assignments=["paper-1"])
