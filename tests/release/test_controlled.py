"""Building, checking and revising a controlled split."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.encoders.edges import edge_histogram
from tests.release.test_verify_and_diff import edit_manifest, forge
from tests.support.processes import ROOT
from tests.support.sweeps import QUICK

FORMAT_3 = ROOT / "tests" / "fixtures" / "format-3" / "controlled"
CONTROLLED = ("--thresholds", "matched:0.3", "--control")


def test_edges_tell_direction_and_place_but_not_contrast():
    pixels = np.zeros((112, 112), np.uint8)
    pixels[:, 40:] = 200
    upright, faint, turned = (edge_histogram(Image.fromarray(image)) for image in (pixels, pixels // 4, pixels.T))
    assert np.argwhere(upright.reshape(7, 7, 8)).tolist() == [[row, 2, 0] for row in range(7)]
    assert np.argwhere(turned.reshape(7, 7, 8)).tolist() == [[2, column, 4] for column in range(7)]
    assert faint == pytest.approx(upright) and np.linalg.norm(upright) == pytest.approx(1)
    assert not edge_histogram(Image.new("RGB", (1, 1))).any()


def test_build_and_resplit_agree_and_say_what_is_controlled(release, tree, tiny_siglip, tmp_path, cli):
    said = cli("build", tree, "--out", tmp_path / "built", "--model", tiny_siglip, *CONTROLLED, "edges").out
    cli("resplit", release, "--out", tmp_path / "again", *CONTROLLED, "edges")
    built = dgsplits.verify(tmp_path / "built")
    assert built.table().equals(dgsplits.verify(tmp_path / "again").table())
    assert built.table()["control_margin"].dtype == pl.Float32
    assert built.manifest.configs["toys"].counts == {"ip": 63, "oop": 27}
    for text in (said, (built.folder / "README.md").read_text()):
        assert "This split controls for edges" in text
    assert "--control edges" in cli("resplit", built, "--out", tmp_path / "plain", "--thresholds", "matched").err
    assert "moved" in dgsplits.diff(built, tmp_path / "plain").rows["change"]


def test_stored_margins_need_neither_pixels_nor_the_model(release, tree, tiny_resnet, tmp_path, cli, monkeypatch):
    bare = dgsplits.resplit(release, tmp_path / "bare", store_images=False)
    for control in ("edges", tiny_resnet):
        monkeypatch.setenv("DGSPLITS_CACHE", str(tmp_path / "first"))
        assert "--images" in cli("resplit", bare, "--out", tmp_path / "out", *CONTROLLED, control, fails=True).err
    cli("resplit", bare, "--out", tmp_path / "out", *CONTROLLED, tiny_resnet, "--images", tree)
    monkeypatch.setenv("DGSPLITS_CACHE", str(tmp_path / "second"))
    wider = dgsplits.resplit(tmp_path / "out", tmp_path / "wider", thresholds="matched:0.5", control=tiny_resnet)
    assert dgsplits.verify(wider).manifest.thresholds.control.name == str(tiny_resnet)
    assert wider.manifest.configs["toys"].counts == {"ip": 45, "oop": 45}
    assert "--images" in cli("resplit", wider, "--out", tmp_path / "other", *CONTROLLED, "edges", fails=True).err


def test_a_control_that_cannot_serve_is_refused(release, tree, tiny_siglip, tmp_path, cli):
    for command in (("resplit", release), ("build", tree, "--model", tiny_siglip)):
        for flags, cause in [
            (("--thresholds", "quantile", "--control", "edges"), "needs --thresholds matched"),
            ((*CONTROLLED, "egdes"), "--control edges needs no model"),
            ((*CONTROLLED, tiny_siglip), "its own control"),
        ]:
            assert cause in cli(*command, "--out", tmp_path / "out", *flags, fails=True).err
    assert not (tmp_path / "out").exists()


def test_verify_checks_the_rule_against_the_stored_margins(release, tmp_path):
    folder = dgsplits.resplit(release, tmp_path, thresholds="matched:0.3", control="edges").folder

    def make_hardest(table):
        margins = pa.array([-99.0] * len(table), pa.float32())
        return table.set_column(table.column_names.index("control_margin"), "control_margin", margins)

    forge(folder, make_hardest)
    with pytest.raises(DgsplitsError, match="does not follow from the recorded rule"):
        dgsplits.verify(folder)
    edit_manifest(folder, lambda content: content["datasets"]["toys"]["columns"].remove("control_margin"))
    with pytest.raises(DgsplitsError, match="lacks the column 'control_margin'"):
        dgsplits.verify(folder)


def test_training_reads_neither_the_margins_nor_the_split(release, tmp_path):
    controlled = dgsplits.resplit(release, tmp_path / "controlled", thresholds="matched:0.3", control="edges")
    for name, source in (("plain", release), ("other", controlled)):
        dgsplits.baselines.train(source, "erm", tmp_path / name, target="art", **QUICK)
    plain, other = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("plain", "other"))
    assert plain == other


def test_a_release_of_format_3_opens_and_can_be_revised(tmp_path, empty_cache):
    release = dgsplits.verify(FORMAT_3)
    assert (release.manifest.format_version, release.manifest.configs["toys"].counts) == (3, {"ip": 140, "oop": 60})
    same = dgsplits.resplit(release, tmp_path / "same", thresholds="matched:0.3", control="edges")
    assert dgsplits.diff(release, same).rows.is_empty()
