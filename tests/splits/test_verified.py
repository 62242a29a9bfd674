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
from dgsplits.splits.wrong_labels import weigh_evidence
from tests.support.data import encoded, make_tree, put


def weigh(spread, wrong_labels, count=600):
    generator = np.random.default_rng(0)
    centres, truth = unit(generator.normal(size=(5, 24))), np.arange(count) % 5
    images, labels = unit(centres[truth] + spread * generator.normal(size=(count, 24))), truth.copy()
    labels[:30] = wrong_labels(truth[:30])
    table = pl.DataFrame(
        {"sha256": [bytes_digest(b"%d" % row) for row in range(count)], "domain": np.arange(count) % 3}
    )
    evidence = weigh_evidence(table, images, labels, 20 * centres, list("abcde"))
    return np.flatnonzero(evidence["wrong_label_probability"].to_numpy() > WRONG_LABEL_CUT), evidence


@pytest.mark.parametrize("flip", [lambda truth: (truth + 1 + np.arange(30) % 4) % 5, lambda truth: (truth + 1) % 5])
def test_scattered_and_systematic_flips_are_found_and_corrected(flip):
    dropped, evidence = weigh(0.12, flip)
    assert dropped.max() < 30 and len(dropped) >= 27
    assert evidence["suggested_label"][:30].to_list() == list("abcde") * 6


def test_rows_stay_where_the_labels_are_right_or_the_model_cannot_tell():
    assert len(weigh(0.12, lambda truth: truth)[0]) == 0
    assert len(weigh(5.0, lambda truth: (truth + 1) % 5)[0]) <= 3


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
