import json
from itertools import product

import pytest

from dgsplits import DgsplitsError
from dgsplits.sources.known import known_datasets
from tests.support.data import make_tree, put, read_source
from tests.support.lists import listed_paths

KNOWN = known_datasets()


def test_published_totals():
    totals = {
        name: (sum(filter(None, known.domains.values())), len(known.classes))
        for name, known in KNOWN.items()
        if not known.protocol
    }
    assert totals == {
        "pacs": (9991, 7),
        "vlcs": (10729, 5),
        "office_home": (15588, 65),
        "terra_incognita": (24788, 10),
        "domain_net": (586575, 345),
        "rotated_mnist": (70000, 10),
        "colored_mnist": (70000, 2),
        "shortcut_mnist": (70000, 10),
        "office31": (4110, 31),
        "digits": (6000, 10),
        "traps": (687, 9),
        "blood": (751, 5),
    }


def test_pacs_in_a_kfold_folder_warns_by_how_much_it_differs(tmp_path, caplog):
    make_tree(tmp_path / "kfold", KNOWN["pacs"].domains, KNOWN["pacs"].classes, 1)
    assert read_source(tmp_path).name == "pacs"
    assert "28 images where 9,991 are published (-9,963)" in caplog.text


def test_own_data_with_a_few_known_names_is_not_taken_for_pacs(tmp_path):
    assert read_source(make_tree(tmp_path / "mine", ["photo", "sketch"], ["dog", "horse"])).known is None


def test_dassl_vlcs_counts_each_image_once(tmp_path):
    for domain in ("CALTECH", "LABELME", "PASCAL", "SUN"):
        for split, names in {"train": "a", "crossval": "b", "full": "ab", "test": "c"}.items():
            for label in range(5):
                for name in names:
                    put(tmp_path / "VLCS" / domain / split / str(label) / f"{domain}{name}.jpg")
    source = read_source(tmp_path)
    assert (source.name, len(source.rows)) == ("vlcs", 4 * 5 * 3)
    assert "VOC2007/chair/PASCALb.jpg" in source.rows["id"]
    assert dict(source.rows["source_split"].value_counts().rows()) == {"train": 40, "test": 20}


def test_dassl_office_home_is_spelt_as_domainbed_spells_it(tmp_path):
    for domain in ("art", "clipart", "product", "real_world"):
        for split in ("train", "val"):
            for label in ("000_Alarm_Clock", "toothbrush"):
                put(tmp_path / domain / split / label / f"{domain}{split}.jpg")
    assert "Real World/ToothBrush/real_worldval.jpg" in read_source(tmp_path).rows["id"]
    assert set(read_source(tmp_path).rows["label"]) == {"Alarm_Clock", "ToothBrush"}


@pytest.mark.parametrize("name", ["office_home", "terra_incognita"])
def test_a_folder_is_recognised_by_the_names_that_published_lists_use(tmp_path, name):
    paths = listed_paths(name, tmp_path / "lists")
    for path in paths:
        put(tmp_path / "data" / "images" / path)
    source = read_source(tmp_path / "data" / "images")
    assert (source.name, len(source.rows)) == (name, len(paths))
    assert set(source.rows["label"]) <= set(KNOWN[name].classes) and set(source.rows["domain"]) == set(
        KNOWN[name].domains
    )


def test_domain_net_follows_its_cleaned_lists(tmp_path):
    root = tmp_path / "DomainNet"
    paths = listed_paths("domain_net", root / "splits")
    for path in [*paths, "clipart/ant/duplicate.jpg"]:
        put(root / path)
    rows = read_source(root).rows
    assert set(rows["id"]) == paths
    assert dict(rows["source_split"].value_counts().rows()) == {"train": 3, "test": 3}
    (root / min(paths)).unlink()
    with pytest.raises(DgsplitsError, match="in a cleaned list, but missing"):
        read_source(root)


def test_camera_trap_annotations(tmp_path):
    frames = {"a": (38, [1, 1]), "b": ("38", [1, 8]), "c": (46, [8]), "d": (7, [1]), "e": (46, [34])}
    content = {
        "categories": [{"id": 1, "name": "opossum"}, {"id": 8, "name": "dog"}, {"id": 34, "name": "deer"}],
        "images": [
            {"id": name, "file_name": f"{name}.jpg", "location": place, "seq_id": f"burst {place}"}
            for name, (place, _) in frames.items()
        ],
        "annotations": [
            {"image_id": name, "category_id": kind} for name, (_, kinds) in frames.items() for kind in kinds
        ],
    }
    annotations = put(tmp_path / "annotations" / "train.json", json.dumps(content).encode())
    for name in frames:
        put(tmp_path / "all_images" / f"{name}.jpg")
    expected = [
        "location_38/dog/b.jpg",
        "location_38/opossum/a.jpg",
        "location_38/opossum/b.jpg",
        "location_46/dog/c.jpg",
    ]
    for where in (annotations, tmp_path):
        source = read_source(where)
        assert (source.name, source.rows["id"].to_list()) == ("terra_incognita", expected)
        assert source.rows["group"].to_list() == ["burst 38"] * 3 + ["burst 46"]


def test_a_known_datasets_rules_never_thin_someone_elses_folder(tmp_path):
    for split in ("full", "train", "test"):
        for domain, label in product(("north", "south"), ("bird", "deer")):
            put(tmp_path / domain / split / label / f"{domain}-{label}-{split}.png")
    annotations = {
        "images": [{"id": 0, "location": 38, "file_name": "north-bird-full.png"}],
        "annotations": [{"image_id": 0, "category_id": 0}],
        "categories": [{"id": 0, "name": "bird"}],
    }
    put(tmp_path / "meta.json", json.dumps(annotations).encode())
    source = read_source(tmp_path)
    assert (source.known, len(source.rows)) == (None, 12)
