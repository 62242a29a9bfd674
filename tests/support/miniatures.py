"""Small copies of Waterbirds and NICO++, laid out as their authors' loaders read them."""

from itertools import product

import polars as pl

from dgsplits._utils.seeding import uniform
from tests.support.data import put

# By split, for landbirds on land and on water, and then waterbirds on land and on water.
BIRDS = {0: (35, 4, 1, 10), 1: (2, 2, 2, 2), 2: (9, 7, 5, 4)}
NICO_DOMAINS = ("autumn", "dim", "grass", "outdoor", "rock", "water")
NICO_CLASSES = ("bear", "hot air balloon")


def make_waterbirds(root):
    rows = []
    for split, counts in BIRDS.items():
        for (y, place), count in zip(product(range(2), range(2)), counts, strict=True):
            for number in range(count):
                file = f"001.Albatross/{split}{y}{place}_{number}.jpg"
                put(root / file)
                rows.append({"img_filename": file, "y": y, "split": split, "place": place})
    pl.DataFrame(rows).write_csv(root / "metadata.csv")
    return root


def make_nico(root):
    """Each domain has another number of test rows, so that pooling them differs from averaging."""
    for (place, domain), split in product(enumerate(NICO_DOMAINS), ("train", "val", "test")):
        lines = []
        count = {"train": 3, "val": 1, "test": 1 + place}[split]
        for (index, label), number in product(enumerate(NICO_CLASSES), range(count)):
            file = put(root / "NICO_DG" / domain / label / f"{domain}_{split}_{index}{number}.jpg")
            lines.append(f"{file} {index}\n")
        put(root / "NICO_DG_official" / f"{domain}_{split}.txt", "".join(lines).encode())
    return root


def is_right(file_name):
    """An imagined classifier, for datasets of two classes."""
    return uniform("miniature", file_name) < 0.7


def imagined(rows):
    classes = sorted(set(rows["label"]))
    guesses = [
        label if is_right(name.rpartition("/")[2]) else classes[1 - classes.index(label)]
        for name, label in rows.select("id", "label").rows()
    ]
    return rows.with_columns(prediction=pl.Series(guesses))
