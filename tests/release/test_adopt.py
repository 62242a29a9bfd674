import shutil

import datasets
import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from tests.support.data import make_tree, put


def copy_part(tree, ids, folder):
    for name in ids:
        put(folder / name, (tree / name).read_bytes())
    return folder


@pytest.fixture(scope="module")
def archives(release, tree, tmp_path_factory):
    """The IP and OOP images of `release`, as two archives with a folder around the domains."""
    home = tmp_path_factory.mktemp("archives")
    for part in ("ip", "oop"):
        copy_part(tree, release.table().filter(subset=part)["id"], home / part / "toys")
    return [shutil.make_archive(home / part / "toys", "gztar", home / part, "toys") for part in ("ip", "oop")]


def test_an_adopted_pair_verifies_and_scores_like_the_release_it_came_from(release, tree, archives, tmp_path, cli):
    printed = cli("adopt", "--ip", archives[0], "--oop", archives[1], "--all", tree, "--out", tmp_path).out
    adopted = dgsplits.verify(tmp_path)
    assert "no scores" in printed and "parts with few rows" in printed and "zero-shot" not in printed
    assert (adopted.kind, adopted.configs, adopted.manifest.model) == ("ipoop", ["toys"], None)
    assert adopted.manifest.configs["toys"].counts == release.manifest.configs["toys"].counts
    assert adopted.table()["id", "sha256", "split"].equals(release.table()["id", "sha256", "split"])
    assert adopted.dataset(None).rows_digest == release.dataset(None).rows_digest
    assert datasets.load_dataset(str(tmp_path), split="dropped")[0]["subset"] == "dropped"
    answers = release.table().select("id", prediction="zero_shot_label")
    assert dgsplits.evaluate(adopted, answers)["domains"] == dgsplits.evaluate(release, answers)["domains"]
    assert "no scores" in cli("resplit", adopted, "--out", tmp_path / "next", fails=True).err


def test_without_the_whole_set_there_is_no_dropped_row(release, archives, tmp_path):
    adopted = dgsplits.verify(dgsplits.adopt(*archives, tmp_path / "out", name="mine", store_images=False))
    assert adopted.table("mine")["id", "subset"].equals(
        release.table().filter(pl.col("split") != "dropped")["id", "subset"]
    )
    assert "subset" in dgsplits.verify(dgsplits.cwdg(adopted, tmp_path / "cwdg")).table()


def test_a_small_part_renamed_files_and_exact_copies(tmp_path):
    whole = make_tree(tmp_path / "whole")
    put(whole / "art/red/2.png", (whole / "art/red/0.png").read_bytes())
    oop = copy_part(whole, ["art/red/2.png"], tmp_path / "oop")
    ip = make_tree(tmp_path / "ip", ["photo", "toon"])
    (ip / "photo/red/0.png").rename(ip / "photo/red/renamed.png")
    (ip / "toon").rename(ip / "Toon")
    table = dgsplits.adopt(ip, oop, tmp_path / "out", all=whole).table()
    assert table.filter(subset="oop")["id"].to_list() == ["art/red/2.png"]
    assert table.filter(subset="ip")["id"].equals(table.filter(pl.col("domain") != "art")["id"])


def test_parts_that_contradict_each_other_are_refused(tmp_path):
    ip = make_tree(tmp_path / "ip")
    oop = copy_part(ip, ["art/red/0.png"], tmp_path / "oop")
    with pytest.raises(DgsplitsError, match=r"in both --ip and --oop: 'art/red/0\.png'"):
        dgsplits.adopt(ip, oop, tmp_path / "out")
    put(oop / "art/red/0.png")
    with pytest.raises(DgsplitsError, match=r"--all lacks 1 image.*'art/red/0\.png'"):
        dgsplits.adopt(ip, oop, tmp_path / "out", all=ip)
    with pytest.raises(DgsplitsError, match="the same names"):
        dgsplits.adopt({"a": ip}, {"b": oop}, tmp_path / "out")


@pytest.mark.parametrize(("ip", "oop", "name"), [("easy", "hard", "dataset"), ("easy/toys", "hard/toys", "toys")])
def test_the_config_is_not_named_after_one_part(ip, oop, name, release, tree, tmp_path):
    for part, folder in (("ip", ip), ("oop", oop)):
        copy_part(tree, release.table().filter(subset=part)["id"], tmp_path / folder)
    assert dgsplits.adopt(tmp_path / ip, tmp_path / oop, tmp_path / "out").configs == [name]
