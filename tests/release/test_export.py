import json
from itertools import product

import polars as pl
import pytest
from torchvision.datasets import ImageFolder

import dgsplits
from dgsplits import DgsplitsError
from tests.support.data import encoded, make_tree, picture, put


def test_the_round_trip_through_torchvision(cwdg_release, tree, tmp_path, cli):
    assert "allow_empty=True" in cli("export", cwdg_release, "--out", tmp_path / "out").err
    table = cwdg_release.table()
    for split in ("all", "train", "test"):
        folders = [ImageFolder(domain, allow_empty=True) for domain in (tmp_path / "out" / split).iterdir()]
        samples = sorted(sample for folder in folders for sample in folder.samples)
        rows = table if split == "all" else table.filter(split=split)
        assert [path for path, _ in samples] == [f"{tmp_path}/out/{split}/{name}" for name in rows["id"]]
        assert [cwdg_release.classes()[index] for _, index in samples] == rows["label"].to_list()
    assert (tmp_path / "out/test" / rows["id"][0]).read_bytes() == (tree / rows["id"][0]).read_bytes()
    pl.DataFrame(samples, ["path", "prediction"], orient="row").write_csv(tmp_path / "answers.csv")
    result = dgsplits.evaluate(cwdg_release, tmp_path / "answers.csv", class_order=tmp_path / "out" / "classes.txt")
    assert (result["cwdg_accuracy"], result["coverage"]) == (1, 1)


def test_lists_need_no_pixels_and_folders_do(release, tree, tmp_path):
    bare = dgsplits.cwdg(release, tmp_path / "bare", store_images=False)
    out = dgsplits.export(bare, tmp_path / "lists", layout="lists")
    rows = bare.table().filter(split="train", domain="art")
    classes = (out / "classes.txt").read_text().splitlines()
    lines = [line.split() for line in (out / "art_train.txt").read_text().splitlines()]
    assert [(path, classes[int(index)]) for path, index in lines] == rows.select("id", "label").rows()
    with pytest.raises(DgsplitsError, match="--images"):
        dgsplits.export(bare, tmp_path / "folders")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bare", "lists"]
    assert len(list(dgsplits.export(bare, tmp_path / "folders", images=tree).glob("all/*/*/*.png"))) == 90
    with pytest.raises(DgsplitsError, match="not empty"):
        dgsplits.export(bare, out, layout="lists")


def test_torchvision_passes_over_no_file(tmp_path):
    root = make_tree(tmp_path / "data")
    put(root / "art/red/moving.gif", encoded(picture("gif"), "GIF"))
    put(root / "art/red/below/0.png")
    put(root / "art/red/copy.png", (root / "art/red/1.png").read_bytes())
    made = dgsplits.cwdg(root, tmp_path / "release")
    out = dgsplits.export(made, tmp_path / "out")
    assert [image.size for image, _ in ImageFolder(out / "all" / "art")] == [(20, 16)] * 9
    samples = [sample for domain in (out / "all").iterdir() for sample in ImageFolder(domain).samples]
    pl.DataFrame(samples, ["path", "prediction"], orient="row").write_csv(tmp_path / "answers.csv")
    assert dgsplits.evaluate(made, tmp_path / "answers.csv", class_order="release")["cwdg_accuracy"] == 1


@pytest.mark.parametrize(
    ("classes", "folders"),
    [
        (["F-16A/B", "F/A-18", "Falcon"], ["F-16A_B", "F_A-18", "Falcon"]),
        (["F/A-18", "FA-50", "F_A-18"], ["0_F_A-18", "1_FA-50", "2_F_A-18"]),
        (["..", "a\\b", "猫" * 90], ["_", "a_b", "猫" * 73]),
    ],
)
def test_a_name_that_no_folder_can_have_keeps_its_index(tmp_path, classes, folders):
    rows = [
        (str(put(tmp_path / f"{number}" / "0.png", encoded(picture(number)))), domain, label)
        for number, (domain, label) in enumerate(product(["day/night", "dayA"], classes))
    ]
    pl.DataFrame(rows, ["path", "domain", "label"], orient="row").write_csv(tmp_path / "planes.csv")
    made = dgsplits.cwdg(tmp_path / "planes.csv", tmp_path / "release")
    out = dgsplits.export(made, tmp_path / "out")
    domains = [ImageFolder(out / "all" / name) for name in ("0_day_night", "1_dayA")]
    assert domains[0].classes == folders
    samples = pl.DataFrame(domains[0].samples + domains[1].samples, ["path", "prediction"], orient="row")
    for order in ("release", out / "classes.txt"):
        assert dgsplits.evaluate(made, samples, class_order=order)["cwdg_accuracy"] == 1
    lists = dgsplits.export(made, tmp_path / "lists", layout="lists")
    assert (lists / "1_dayA_all.txt").read_text().splitlines()[1] == f"1_dayA/{folders[1]}/0.png 1"


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    root = make_tree(tmp_path / "data")
    made = dgsplits.cwdg(root, tmp_path / "release", source_options=dgsplits.SourceOptions(rename={"red": "../../x"}))
    assert (dgsplits.export(made, tmp_path / "safe") / "all" / "art" / ".._.._x" / "0.png").is_file()
    content = json.loads((made.folder / "release.json").read_text())
    content["configs"]["data"]["splits"]["../up"] = content["configs"]["data"]["splits"].pop("test")
    (made.folder / "release.json").write_text(json.dumps(content))
    with pytest.raises(DgsplitsError, match="damaged at configs"):
        dgsplits.export(made.folder, tmp_path / "out")


def test_official_splits_are_exported_as_such_and_a_class_wise_train_says_what_it_holds(tmp_path, caplog):
    for split in ("train", "test"):
        for name in ("a/cat", "a/dog", "b/cat", "b/dog"):
            put(tmp_path / "data" / split / name / f"{split}.png")
    made = dgsplits.cwdg(tmp_path / "data", tmp_path / "release")
    out = dgsplits.export(made, tmp_path / "out")
    assert caplog.text.count("holds 2 of the dataset's official test rows") == 2
    assert [path.name for path in (out / "official_train").rglob("*.png")] == ["train.png"] * 4
    rows = pl.read_csv(out / "rows.csv").select("path", "split", "source_split")
    assert rows.rows() == made.table().select("id", "split", "source_split").rows()


def test_the_paths_of_the_rows_are_text_that_leads_to_the_files_and_can_be_scored(tmp_path):
    for domain in ("-15", "15", "=a", "+b", "@c"):
        for label in ("+ve", "-ve"):
            put(tmp_path / "data" / domain / label / "0.png")
            put(tmp_path / "data" / domain / label / "1.gif", encoded(picture(domain + label), "GIF"))
    made = dgsplits.cwdg(tmp_path / "data", tmp_path / "release")
    out = dgsplits.export(made, tmp_path / "out")
    rows = pl.read_csv(out / "rows.csv", infer_schema=False)
    assert not [cell for row in rows.rows() for cell in row if cell.startswith(("=", "+", "-", "@"))]
    assert sorted(out / "all" / path for path in rows["path"]) == sorted(out.glob("all/*/*/*"))
    rows.with_columns(prediction=made.table()["label"]).write_csv(tmp_path / "answers.csv")
    result = dgsplits.evaluate(made, tmp_path / "answers.csv")
    assert (result["cwdg_accuracy"], result["coverage"]) == (1, 1)
