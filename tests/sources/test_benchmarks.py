"""Miniatures laid out as the loaders of WILDS and NICO++ read the real datasets."""

from itertools import product

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from tests.support.data import put, read_source


def write_metadata(root, rows):
    pl.DataFrame(rows).with_row_index("").write_csv(root / "metadata.csv")


def test_camelyon17_takes_its_held_out_splits_from_the_hospital(tmp_path):
    root = tmp_path / "camelyon17_v1.0"
    rows = []
    for center, tumor, split in product(range(5), range(2), range(2)):
        patient = f"{20 * center:03d}"
        put(root / f"patches/patient_{patient}_node_4/patch_patient_{patient}_node_4_x_{tumor}_y_{split}.png")
        place = {"patient": patient, "node": 4, "x_coord": tumor, "y_coord": split}
        rows.append(place | {"tumor": tumor, "slide": center, "center": center, "split": split})
    write_metadata(root, rows)
    for where in (root, tmp_path, root / "metadata.csv"):
        source = read_source(where, keep_columns=["slide"])
        assert (source.name, source.settings["headline_metric"]) == ("camelyon17", "accuracy")
        assert set(source.rows.select("domain", "source_split", "wilds_split").rows()) == {
            *((f"hospital_{center}", "train", "train") for center in (0, 3, 4)),
            *((f"hospital_{center}", None, "id_val") for center in (0, 3, 4)),
            ("hospital_1", "validation", "val"),
            ("hospital_2", "test", "test"),
        }
        row = source.rows.filter(id="hospital_2/tumor/patch_patient_040_node_4_x_1_y_0.png")
        assert row.select("group", "slide").rows() == [("040", "2")]
    write_metadata(root, [row | {name: float(row[name]) for name in ("center", "x_coord")} for row in rows])
    release = dgsplits.verify(dgsplits.cwdg(root, tmp_path / "release"))
    columns = ["id", "source_split", "group", "wilds_split"]
    assert release.table().select(columns).sort("id").rows() == source.rows.select(columns).rows()


def test_iwildcam_names_its_species_and_keeps_its_bursts(tmp_path):
    frames = [("train", 0, 0), ("train", 0, 1), ("id_test", 0, 1), ("val", 1, 0), ("test", 2, 2)]
    rows = []
    for number, (split, camera, species) in enumerate(frames):
        put(tmp_path / "train" / f"{number}.jpg")
        place = {"split": split, "location_remapped": camera, "sequence_remapped": max(number, 1)}
        rows.append(place | {"y": species, "filename": f"{number}.jpg"})
    write_metadata(tmp_path, rows)
    put(tmp_path / "categories.csv", b"y,category_id,name\n0,0,empty\n1,2,tayassu pecari\n2,6,puma\n99999,7,unused\n")
    source = read_source(tmp_path)
    assert (source.name, source.settings["headline_metric"]) == ("iwildcam", "macro_f1")
    assert source.rows.select("id", "source_split", "group").rows() == [
        ("location_0/empty/0.jpg", "train", "1"),
        ("location_0/tayassu pecari/1.jpg", "train", "1"),
        ("location_0/tayassu pecari/2.jpg", None, "2"),
        ("location_1/empty/3.jpg", "validation", "3"),
        ("location_2/puma/4.jpg", "test", "4"),
    ]


def birds(root, folder):
    rows = []
    for y, place, split in product(range(2), range(2), range(3)):
        put(root / folder / f"{y}{place}{split}.jpg")
        rows.append({"img_filename": f"{folder}/{y}{place}{split}.jpg", "y": y, "split": split, "place": place})
    write_metadata(root, rows)
    return root


def test_waterbirds_has_its_backgrounds_as_domains(tmp_path):
    source = read_source(birds(tmp_path / "data", "001.Black_footed_Albatross"))
    assert (source.name, source.settings["headline_metric"]) == ("waterbirds", "worst_group_accuracy")
    splits = dict(source.rows.select("id", "source_split").rows())
    assert len(splits) == 12
    assert splits["land/waterbird/101.jpg"] == "validation" and splits["water/landbird/012.jpg"] == "test"


def test_a_dataset_that_borrows_the_columns_of_waterbirds_is_not_taken_for_it(tmp_path):
    root = birds(tmp_path / "faces", "images")
    with pytest.raises(DgsplitsError, match="--label-column"):
        read_source(root)
    source = read_source(root, columns={"path": "img_filename", "label": "y", "domain": "place"})
    assert (source.known, set(source.rows["label"])) == (None, {"0", "1"})


def test_nico_takes_its_splits_from_its_lists(tmp_path):
    for domain, split in product(["autumn", "dim", "grass", "outdoor", "rock", "water"], ["train", "val", "test"]):
        files = [f"NICO_DG/{domain}/{label}/{domain}_{split}.jpg" for label in ("hot air balloon", "train")]
        for file in files:
            put(tmp_path / file)
        lines = [f"/author/disk/{file} {index}\n" for index, file in enumerate(files)]
        put(tmp_path / "NICO_DG_official" / f"{domain}_{split}.txt", "".join(lines).encode())
    for where in (tmp_path, tmp_path / "NICO_DG_official"):
        source = read_source(where)
        assert (source.name, len(source.rows)) == ("nico_plus_plus", 36)
        assert source.rows.filter(id="rock/train/rock_val.jpg")["source_split"].item() == "validation"
        assert "autumn and rock" in source.settings["official_split"]
