from itertools import product

import pytest

from dgsplits import DgsplitsError
from tests.support.data import CLASSES, DOMAINS, make_tree, put, read_source, rows_of
from tests.support.lists import write_lists


@pytest.fixture
def images(tmp_path):
    return make_tree(tmp_path / "images")


def write_list(path, lines):
    return put(path, "".join(f"{line}\n" for line in lines).encode())


def splits_of(source):
    return dict(source.rows.select("id", "source_split").rows())


@pytest.mark.parametrize(
    "form",
    [
        "{domain}/{label}/0.png {index}",
        "./{domain}/{label}/0.png\t{index}\r",
        "{domain}\\{label}\\0.png,{index}",
        '"{domain}/{label}/0.png" {index}',
        "/home/author/my data/{domain}/{label}/0.png {index}",
        "{root}/{domain}/{label}/0.png {index}",
        "{domain}/{label}/0.png",
    ],
)
def test_a_list_gives_its_images_with_the_names_of_their_folders(images, tmp_path, form):
    cells = product(DOMAINS, enumerate(reversed(CLASSES), 1))
    lines = [form.format(root=images, domain=domain, label=label, index=index) for domain, (index, label) in cells]
    expected = [row for row in rows_of(images) if row[0].endswith("0.png")]
    assert rows_of(write_list(tmp_path / "splits" / "all.txt", lines)) == expected
    assert rows_of(write_list(tmp_path / "a/b/c/d/all.txt", lines), image_root=str(images)) == expected


def test_lists_that_start_inside_a_domain_are_named_for_it(images, tmp_path):
    for domain, (number, split) in product(DOMAINS, enumerate(["train", "val"])):
        lines = [f"{label}/{number}.png {index}" for index, label in enumerate(CLASSES)]
        write_list(tmp_path / "lists" / f"{domain}_{split}.txt", lines)
    put(tmp_path / "lists" / "classes.txt", "\n".join(CLASSES).encode())
    assert rows_of(tmp_path / "lists") == rows_of(images)
    assert splits_of(read_source(tmp_path / "lists"))["toon/red/1.png"] == "validation"


def test_overlapping_lists_give_each_image_once(images, tmp_path, caplog):
    for domain, (split, numbers) in product(DOMAINS, {"train": "0", "crossval": "1", "test": "01"}.items()):
        lines = [f"{domain}/{label}/{n}.png {index}" for index, label in enumerate(CLASSES) for n in numbers]
        write_list(tmp_path / "splits" / f"{domain}_{split}_kfold.txt", lines)
    expected = {row[0]: "train" if row[0].endswith("0.png") else "validation" for row in rows_of(images)}
    for where in (tmp_path / "splits", tmp_path):
        source = read_source(where)
        assert len(source.rows) == 18 and splits_of(source) == expected
    assert "18 image(s) are in the lists of several splits" in caplog.text
    assert "hold no images" not in caplog.text


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["art/red/0.png 0", "art/red/1.png 1"], "lines 1 and 2 give the folder 'red' the indices 0 and 1"),
        (["0.png 0", "1.png 1"], "has no class folder"),
        (["art/red/0.png 0", "art/blue/0.png one"], "line 2: expected"),
        (["art/red/0.png 0", "art/blue/0.png 1", "art/blue/9.png 1"], "9.png: missing"),
        (["art/red/0.png 0", "art/blue/0.png 1", "art/blue/1.png -1"], "unlabelled"),
        (["sea/red/0.png 0", "sea/blue/0.png 1"], "not near it.*--images"),
    ],
)
def test_faulty_lists_name_the_cause(images, tmp_path, lines, cause):
    with pytest.raises(DgsplitsError, match=cause):
        read_source(write_list(tmp_path / "list.txt", lines))


@pytest.mark.parametrize(
    ("dataset", "is_named"), [("pacs", True), ("office_home", True), ("domain_net", True), ("terra_incognita", False)]
)
def test_lists_in_each_published_form_are_read(tmp_path, dataset, is_named):
    lists = tmp_path / "lists"
    everything = set()
    for path, listed in write_lists(dataset, lists).items():
        files = {file.replace("Real_World", "Real World") for file in listed}
        for file in files:
            put(tmp_path / "images" / file)
        assert {"/".join(found.split("/")[-3:]) for found in read_source(path).rows["path"]} == files
        everything |= files
    source = read_source({dataset: lists} if is_named else lists)
    assert source.known.name == dataset
    assert source.rows["id"].to_list() == sorted(file.replace("/landscape/", "/empty/") for file in everything)
