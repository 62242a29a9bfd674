"""Official splits, groups and kept columns, and the sources that carry them."""

import json
import shutil
from itertools import product

import datasets
import polars as pl
import pytest

from dgsplits import DgsplitsError, SourceOptions
from dgsplits.sources.source import list_sources
from tests.support.data import CLASSES, make_tree, put, read_source, rows_of


@pytest.fixture
def images(tmp_path):
    return make_tree(tmp_path / "images")


@pytest.fixture
def table(images):
    rows = pl.DataFrame(rows_of(images), schema=["path", "sha256", "label", "domain"], orient="row").drop("sha256")
    return rows.with_columns(
        split=pl.Series(["Train", "val", "TEST"] * 6),
        patient=pl.Series([f"00{number % 3}" for number in range(18)]),
        line=pl.Series(["HeLa", None] * 9),
        id=pl.int_range(18),
        address=pl.lit("private"),
    )


def manifest(images, table):
    table.write_csv(images / "table.csv")
    return images / "table.csv"


def as_dataset(images, table):
    embedded = [{"bytes": (images / path).read_bytes(), "path": path} for path in table["path"]]
    dataset = datasets.Dataset.from_dict(table.drop("path").to_dict(as_series=False) | {"image": embedded})
    return dataset.cast_column("image", datasets.Image()).class_encode_column("label")


def parquet(images, table):
    as_dataset(images, table).to_parquet(images.parent / "shard.parquet")
    shutil.rmtree(images)
    return images.parent / "shard.parquet"


def parquet_of_paths(images, table):
    datasets.Dataset.from_polars(table).class_encode_column("label").to_parquet(images / "table.parquet")
    return images / "table.parquet"


def image_folder(images, table):
    table.rename({"path": "file_name"}).write_ndjson(images / "metadata.jsonl")
    return images


@pytest.mark.parametrize("form", [manifest, as_dataset, parquet, parquet_of_paths, image_folder])
def test_every_form_of_table_gives_the_same_columns(images, table, form, caplog):
    expected = rows_of(images)
    source = read_source(form(images, table), group_column="patient", keep_columns=["line", "id"])
    assert source.rows.select("id", "sha256", "label", "domain").rows() == expected
    assert source.rows["source_split"].to_list() == ["train", "validation", "test"] * 6
    assert source.rows["group"].to_list() == table["patient"].to_list()
    assert source.kept_columns == ["line", "original_id"]
    assert source.rows.select(source.kept_columns).rows()[:2] == [("HeLa", "0"), (None, "1")]
    assert "address" not in source.rows.columns
    assert "left out the column(s) 'address'." in caplog.text


def test_splits_come_from_folders_shards_and_dataset_parts(images, table, tmp_path):
    parts = {"train": table[:12].drop("split"), "test": table[12:].drop("split")}
    for split, part in parts.items():
        as_dataset(images, part).to_parquet(tmp_path / "hub" / "data" / f"{split}-00000-of-00001.parquet")
        for path, domain, label in part.select("path", "domain", "label").rows():
            for place in (f"outer/{split}/{path}", f"inner/{domain}/{split}/{label}/{path[-5:]}", f"hf/{split}/{path}"):
                put(tmp_path / place, (images / path).read_bytes())
        part.rename({"path": "file_name"}).write_csv(tmp_path / "hf" / split / "metadata.csv")
    in_memory = datasets.DatasetDict({split: as_dataset(images, part) for split, part in parts.items()})
    for where in (*(tmp_path / name for name in ("hub", "outer", "inner", "hf")), in_memory):
        rows = read_source(where).rows
        assert rows["id"].to_list() == table["path"].to_list()
        assert rows["source_split"].to_list() == ["train"] * 12 + ["test"] * 6
    assert "source_split" not in read_source(datasets.DatasetDict(train=in_memory["train"])).rows.columns


def test_split_values_are_never_guessed(images, table, caplog):
    numbered = manifest(images, table.with_columns(split=pl.int_range(18) % 3))
    assert "source_split" not in read_source(numbered).rows.columns
    assert "'0', '1', '2', not train, validation or test" in caplog.text
    with pytest.raises(DgsplitsError, match="--keep-column"):
        read_source(numbered, split_column="split")
    other = manifest(images, table.with_columns(part=pl.Series(["train", "id_val"] * 9)))
    assert read_source(other, split_column="part").rows["source_split"].to_list() == ["train", None] * 9
    assert "'id_val' are in no official split" in caplog.text


def test_faults_of_groups_are_named(images, table, caplog):
    with pytest.raises(DgsplitsError, match="'line' is empty, or marked as missing, on line 3, 5"):
        read_source(manifest(images, table), group_column="line")
    with pytest.raises(DgsplitsError, match="'donor'"):
        read_source(manifest(images, table), group_column="donor")
    read_source(manifest(images, table), group_column="patient")
    assert "can leak" not in caplog.text
    read_source(manifest(images, table), group_column="domain")
    assert "divide the group 'art', 'photo', 'toon'" in caplog.text


def test_a_group_or_a_split_in_two_spellings_is_one(images, table):
    mixed = table.with_columns(patient=pl.Series(["12", "12.0", "012"] * 6), split=pl.Series(["Train.", "test"] * 9))
    rows = read_source(manifest(images, mixed), group_column="patient").rows
    assert rows["group"].to_list() == ["12", "12", "012"] * 6
    assert rows["source_split"].to_list() == ["train", "test"] * 9


def test_metadata_that_names_no_classes_leaves_the_folders_in_charge(images, caplog):
    expected = rows_of(images)
    put(images / "metadata.jsonl", json.dumps({"file_name": "art/red/0.png", "text": "A caption"}).encode())
    assert rows_of(images) == expected
    assert "taken from the folders" in caplog.text
    with pytest.raises(DgsplitsError, match="'species'"):
        read_source(images, columns={"label": "species"})


def test_images_that_the_metadata_omits_are_named(images, table, caplog):
    assert len(read_source(image_folder(images, table[1:])).rows) == 17
    assert "omits: 'art/blue/0.png'" in caplog.text


@pytest.mark.parametrize(
    ("flag", "options"),
    [
        ("--label-column", {"columns": {"label": "kind"}}),
        ("--images", {"image_root": "."}),
        ("--mnist-seed", {"mnist_seed": 3}),
        ("--split-column", {"split_column": "split"}),
        ("--group-column", {"group_column": "patient"}),
        ("--keep-column", {"keep_columns": "patient"}),
    ],
)
def test_a_flag_that_does_not_apply_is_refused(images, flag, options):
    with pytest.raises(DgsplitsError, match=f"{flag} does not apply to 'images'"):
        read_source(images, **options)


def test_a_flag_that_applies_to_one_source_of_two_says_so(images, table, tmp_path, caplog):
    list_sources([images, manifest(images, table)], SourceOptions(group_column="patient"), tmp_path)
    assert "--group-column does not apply to 'images'." in caplog.text


@pytest.mark.parametrize("mark", ["-1", "NA", "nan"])
def test_unlabelled_rows_never_become_a_class_unasked(images, table, mark):
    where = manifest(images, table.with_columns(pl.col("label").replace("red", mark)))
    with pytest.raises(DgsplitsError, match=f"6 row.*'{mark}', which means unlabelled"):
        read_source(where)
    source = read_source(where, skip_bad=True)
    assert (set(source.rows["label"]), len(source.skipped)) == ({"blue", "green"}, 6)
    assert rows_of(where, rename={mark: "red"}) == rows_of(images)


def test_a_class_label_of_minus_one_is_unlabelled(images, table):
    dataset = as_dataset(images, table).map(lambda label: {"label": -1 if label == 0 else label}, input_columns="label")
    assert set(read_source(dataset, skip_bad=True).rows["label"]) == set(CLASSES[1:])


def test_a_domain_called_na_is_kept_with_a_warning(images, table, caplog):
    assert (
        "NA" in read_source(manifest(images, table.with_columns(pl.col("domain").replace("art", "NA")))).rows["domain"]
    )
    assert "'NA' is read as a domain" in caplog.text


def test_an_exact_rename_leaves_its_twin_alone(images, table):
    where = manifest(images, table.with_columns(pl.col("label").replace({"red": "Cardigan", "blue": "cardigan"})))
    for old, expected in {"Cardigan": {"corgi", "cardigan", "green"}, "CARDIGAN": {"corgi", "green"}}.items():
        assert set(read_source(where, rename={old: "corgi"}).rows["label"]) == expected


def test_empty_domain_and_class_folders_are_named(images, tmp_path, caplog):
    read_source(images)
    assert not caplog.text
    for folder, label in product(["sketch"], CLASSES):
        put(images / folder / label / "Thumbs.db", b"")
    (images / "art" / "violet").mkdir()
    for where in (images, *(shutil.make_archive(tmp_path / "packed", kind, images) for kind in ("zip", "tar"))):
        caplog.clear()
        read_source(where)
        assert "no domain: 'sketch'." in caplog.text and "no class: 'art/violet'." in caplog.text
