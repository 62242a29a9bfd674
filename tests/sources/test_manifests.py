import datasets
import pandas as pd
import pytest

from dgsplits import DgsplitsError
from tests.support.data import CLASSES, make_tree, put, read_source, rows_of


@pytest.fixture
def folder(tmp_path):
    return make_tree(tmp_path / "images")


def test_a_windows_manifest_with_its_own_column_names_equals_the_folder(folder):
    lines = [
        f"{label};images\\{name.replace('/', chr(92))};{domain}" for name, _, label, domain in reversed(rows_of(folder))
    ]
    manifest = put(folder.parent / "list.csv", "\r\n".join(["Kind;File;Domain", *lines]).encode("utf-8-sig"))
    with pytest.raises(DgsplitsError, match="--path-column"):
        read_source(manifest)
    assert rows_of(manifest, columns={"path": "file", "label": "kind"}) == rows_of(folder)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("art/red/1.png,,art", "'label' is empty on line 4"),
        ("art/red/0.png,red,art", "line 4 repeats"),
        ("x.png,red,art", "missing"),
    ],
)
def test_faulty_rows_are_named(folder, extra, cause):
    manifest = put(
        folder / "list.csv", f"path,label,domain\nart/red/0.png,red,art\nart/blue/0.png,blue,art\n{extra}".encode()
    )
    with pytest.raises(DgsplitsError, match=cause):
        read_source(manifest)


def test_files_of_one_name_get_distinct_ids(folder):
    manifest = put(
        folder / "list.tsv",
        b"path\tlabel\tdomain\nart/red/0.png\tred\tx\ntoon/red/0.png\tred\tx\nart/blue/0.png\tblue\tx",
    )
    ids = read_source(manifest).rows["id"]
    assert ids.n_unique() == 3 and ids[0] == "x/blue/0.png" and ids[1].startswith("x/red/0.png~")


def test_a_dataset_keeps_its_bytes_class_names_and_repeats(folder):
    rows = rows_of(folder)
    rows = [*rows, rows[0]]
    dataset = datasets.Dataset.from_dict(
        {
            "image": [{"bytes": (folder / row[0]).read_bytes(), "path": None} for row in rows],
            "label": [CLASSES[::-1].index(row[2]) for row in rows],
            "domain": [row[3] for row in rows],
        },
        datasets.Features(
            image=datasets.Image(), label=datasets.ClassLabel(names=CLASSES[::-1]), domain=datasets.Value("string")
        ),
    )
    found = rows_of({"mine": dataset.train_test_split(0.3, seed=0)})
    assert sorted(row[1:] for row in found) == sorted(row[1:] for row in rows)
    assert len({row[0] for row in found}) == len(rows)
    assert all(name.startswith(f"{domain}/{label}/{digest[:16]}") for name, digest, label, domain in found)


def test_a_number_written_as_a_float_is_the_same_class_and_na_is_no_group(folder):
    lines = ["art/red/0.png,0,a,p", "art/red/1.png,0.0,a,NA", "art/blue/0.png,1,a,q"]
    manifest = put(folder / "list.csv", "\n".join(["path,label,domain,patient", *lines]).encode())
    assert read_source(manifest).rows["label"].to_list() == ["0", "0", "1"]
    with pytest.raises(DgsplitsError, match="marked as missing, on line 3"):
        read_source(manifest, group_column="patient")


def write_manifest(folder, spell):
    lines = [f"{spell(name)},{label},{domain}" for name, _, label, domain in rows_of(folder)]
    return put(folder.parent / "tables" / "list.csv", "\n".join(["path,label,domain", *lines]).encode())


@pytest.mark.parametrize("prefix", ["", "/home/ann/art/", "C:\\Users\\ann\\", "../input/set/", "s3://bucket/"])
@pytest.mark.parametrize("extension", [".png", ""])
def test_paths_from_another_machine_and_without_an_extension_are_found(folder, prefix, extension):
    manifest = write_manifest(folder, lambda name: prefix + name.replace(".png", extension))
    assert rows_of(manifest, image_root=str(folder)) == rows_of(folder)


def test_a_path_is_never_guessed(folder):
    manifest = write_manifest(folder, lambda name: f"/old/{name.removesuffix('.png')}")
    with pytest.raises(DgsplitsError, match="missing"):  # the file names alone would fit
        read_source(manifest, image_root=str(folder / "art" / "red"))
    put(folder / "art" / "red" / "0.jpg")
    with pytest.raises(DgsplitsError, match=r"could be '0\.jpg', '0\.png'"):
        read_source(manifest, image_root=str(folder))


def test_what_datasets_saves_to_disk_is_read(folder, tmp_path):
    rows = rows_of(folder)
    columns = {"image": [str(folder / row[0]) for row in rows], "label": [row[2] for row in rows]}
    dataset = datasets.Dataset.from_dict(columns | {"domain": [row[3] for row in rows]})
    dataset = dataset.cast_column("image", datasets.Image()).class_encode_column("label")
    dataset.save_to_disk(str(tmp_path / "one [1]"))
    dataset.train_test_split(4, seed=0).save_to_disk(str(tmp_path / "two"), num_shards={"train": 2, "test": 1})
    for saved in (tmp_path / "one [1]", tmp_path / "two", *(tmp_path / "one [1]").glob("*.arrow")):
        assert rows_of(saved) == rows
    assert read_source(tmp_path / "two").rows["source_split"].to_list().count("test") == 4


def test_a_compressed_manifest_is_read_and_one_from_stata_is_named(folder):
    expected = rows_of(folder)
    table = pd.DataFrame(expected, columns=["path", "digest", "label", "domain"])
    for name in ("list.csv.bz2", "list.csv.xz", "list.csv.gz"):
        table.to_csv(folder / name)
        assert rows_of(folder / name) == expected
    table.to_stata(folder / "list.dta")
    with pytest.raises(DgsplitsError, match=r"Stata.*CSV"):
        read_source(folder / "list.dta")
