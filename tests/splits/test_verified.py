import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw, ImageFont

import dgsplits
from dgsplits._utils.files import bytes_digest
from dgsplits.encoders.embed import unit
from dgsplits.encoders.ocr import TextReader
from dgsplits.splits.thresholds import WRONG_LABEL_CUT
from dgsplits.splits.written_labels import is_legible
from dgsplits.splits.wrong_labels import SETTINGS, weigh_evidence
from tests.support.data import encoded, make_tree, put


def clusters(truth, spread):
    generator = np.random.default_rng(0)
    centres = unit(generator.normal(size=(5, 24)))
    return unit(centres[truth] + spread * generator.normal(size=(len(truth), 24))), centres


def judge(images, labels, texts):
    rows = np.arange(len(labels))
    table = pl.DataFrame({"sha256": [bytes_digest(b"%d" % row) for row in rows], "domain": rows % 3})
    evidence = weigh_evidence(table, images, labels, 20 * texts, list("abcde"))
    return np.flatnonzero(evidence["wrong_label_probability"].to_numpy() > WRONG_LABEL_CUT), evidence


def weigh(spread, wrong_labels):
    labels = np.arange(600) % 5
    images, centres = clusters(labels, spread)
    labels[:30] = wrong_labels(labels[:30])
    return judge(images, labels, centres)


@pytest.mark.parametrize("flip", [lambda truth: (truth + 1 + np.arange(30) % 4) % 5, lambda truth: (truth + 1) % 5])
def test_scattered_and_systematic_flips_are_found_and_corrected(flip):
    dropped, evidence = weigh(0.12, flip)
    assert dropped.max() < 30 and len(dropped) >= 27
    assert evidence["suggested_label"][:30].to_list() == list("abcde") * 6


def test_rows_stay_where_the_labels_are_right_or_the_model_cannot_tell():
    assert len(weigh(0.12, lambda truth: truth)[0]) == 0
    assert len(weigh(5.0, lambda truth: (truth + 1) % 5)[0]) <= 3


def test_more_errors_are_found_on_unclear_images_and_nothing_changes_on_clear_ones(monkeypatch):
    def flip(truth):
        return (truth + 1 + np.arange(30) % 4) % 5

    unclear, clear = weigh(0.5, flip)[0], weigh(0.12, flip)[0]
    monkeypatch.setitem(SETTINGS, "least_clear_share", 1)
    assert (unclear < 30).sum() > (weigh(0.5, flip)[0] < 30).sum()
    assert clear.tolist() == weigh(0.12, flip)[0].tolist()


def test_a_small_class_keeps_its_right_labels_where_others_are_wrong():
    truth = np.repeat(np.arange(5), [400, 300, 30, 30, 30])
    images, centres = clusters(truth, 0.4)
    labels = truth.copy()
    labels[:700:10] = (truth[:700:10] + 1 + np.arange(70) % 4) % 5
    dropped, _ = judge(images, labels, centres)
    assert (labels != truth)[dropped].sum() >= 50
    assert (truth[dropped] > 1).sum() <= 5


@pytest.mark.parametrize(
    ("name", "text", "legible"),
    [
        ("cat", "My CATS!", True),
        ("Alarm_Clock", "ALARM\nCLOCKS", True),
        ("alarm_clock", "alarmclock", True),
        ("Knives", "a knife", True),
        ("Batteries", "battery", True),
        ("person", "People", True),
        ("dog", "D0G", True),
        ("The_Eiffel_Tower", "Eiffel Tower", True),
        ("cat", "location", False),
        ("car", "cares scar", False),
        ("horse", "house", False),
        ("alarm_clock", "clock", False),
        ("dog", "shutterstock", False),
        ("dog", "", False),
    ],
)
def test_legibility(name, text, legible):
    assert is_legible(name, text) == legible


def test_resplit_reads_real_text_once_and_stores_it(tmp_path, tiny_siglip, empty_cache, monkeypatch):
    root = make_tree(tmp_path / "signs", ["a", "b"], ["cat", "dog"], 1)
    for name, text in (("own.png", "Two CATS"), ("inside.png", "location"), ("other.png", "dog")):
        image = Image.new("RGB", (200, 120), "white")
        ImageDraw.Draw(image).text((20, 40), text, "black", ImageFont.load_default(30))
        put(root / "a" / "cat" / name, encoded(image))
    bare = dgsplits.build(root, tmp_path / "bare", model=tiny_siglip, store_images=False)
    with pytest.raises(dgsplits.DgsplitsError, match="--images"):
        dgsplits.resplit(bare, tmp_path / "out", filter="verified")
    table = dgsplits.verify(dgsplits.resplit(bare, tmp_path / "out", filter="verified", images=root)).table()
    assert table.filter(subset="ocr").select("id", pl.col("ocr_text").str.to_lowercase().str.head(8)).rows() == [
        ("a/cat/own.png", "two cats")
    ]
    monkeypatch.delattr(TextReader, "read")
    assert dgsplits.build(root, tmp_path / "again", model=tiny_siglip, filter="verified").table().equals(table)
