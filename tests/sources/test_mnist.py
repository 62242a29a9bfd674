import gzip
import struct

import numpy as np
import polars as pl
import pytest
from PIL import Image
from torchvision.transforms.functional import InterpolationMode, rotate

from dgsplits.sources import mnist
from tests.support.data import encoded, put, rows_of


def digits(count):
    generator = np.random.default_rng(0)
    return {index: (np.pad(generator.integers(1, 256, (8, 8), np.uint8), 10), index % 10) for index in range(count)}


@pytest.mark.parametrize("name", mnist.GENERATORS)
def test_idx_files_and_pngs_give_the_same_rows_by_seed(tmp_path, name):
    images, labels = (np.array(column, np.uint8) for column in zip(*digits(120).values(), strict=True))
    for part, rows in (("train", slice(100)), ("t10k", slice(100, None))):
        for kind, values in (("images-idx3", images[rows]), ("labels-idx1", labels[rows])):
            header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
            put(tmp_path / "idx" / f"{part}-{kind}-ubyte.gz", gzip.compress(header + values.tobytes()))
    for index, (image, label) in digits(120).items():
        put(
            tmp_path / "png" / ("train" if index < 100 else "test") / str(label) / f"{index}.png",
            encoded(Image.fromarray(image)),
        )
    rows = rows_of(f"{name}={tmp_path / 'idx'}")
    assert rows == rows_of(f"{name}={tmp_path / 'png'}") != rows_of(f"{name}={tmp_path / 'png'}", mnist_seed=1)
    assert sorted(int(row[0][-9:-4]) for row in rows) == list(range(120))


def test_colored_mnist_has_domainbeds_correlations(tmp_path):
    rows = mnist.generate("colored_mnist", digits(3000), 0, tmp_path).rows
    rows = rows.with_columns(
        pl.col("label").cast(int),
        is_low=pl.col("file_name").str.head(5).cast(int) % 10 < 5,
        colour=pl.Series([np.asarray(Image.open(path)).sum((0, 1)).argmax() for path in rows["path"]]),
    )
    assert (rows["label"] == rows["is_low"]).mean() == pytest.approx(0.75, abs=0.03)
    agreement = dict(rows.group_by("domain").agg((pl.col("label") == pl.col("colour")).mean()).rows())
    assert agreement == pytest.approx({"+90%": 0.9, "+80%": 0.8, "-90%": 0.1}, abs=0.04)


def test_digits_are_rotated_as_for_domainbeds_table(tmp_path):
    upright = digits(12)
    listing = mnist.generate("rotated_mnist", upright, 0, tmp_path)
    assert listing.settings["rotation"] == "bicubic"
    assert listing.rows["domain"].n_unique() == 6
    for path, angle, name in listing.rows.select("path", "domain", "file_name").rows():
        digit = Image.fromarray(upright[int(name[:5])][0])
        assert np.array_equal(Image.open(path), rotate(digit, int(angle), InterpolationMode.BICUBIC, fill=(0,)))


def test_rotation_is_counter_clockwise_and_backgrounds_give_the_digit_away():
    dot = np.zeros((28, 28), np.uint8)
    dot[13:15, 23:25] = 255
    assert np.argwhere(np.asarray(mnist.GENERATORS["rotated_mnist"](dot, 0, "75", None)[0]))[:, 0].max() < 8
    for domain, kinds in (("plain", 1), ("shaded", 10), ("textured", 10)):
        assert (
            len({mnist.GENERATORS["shortcut_mnist"](dot, digit, domain, None)[0].tobytes() for digit in range(10)})
            == kinds
        )
