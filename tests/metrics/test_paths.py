import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.evaluation.paths import resolve_ids
from tests.support.data import encoded, picture, put


def resolve(ids, paths):
    domains, labels, _ = zip(*(name.split("/") for name in ids), strict=True)
    table = pl.DataFrame({"id": ids, "sha256": ids, "domain": domains, "label": labels})
    return resolve_ids(table, pl.DataFrame({"id": paths}), []).to_list()


IDS = ["Real World/dog/1.jpg", "Real World/train/1.jpg", "art/dog/1.jpg", "art/dog/only.jpg", "art/train/2.jpg"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/home/me/data/art/dog/1.jpg", "art/dog/1.jpg"),
        ("./art/images/dog/1.jpg", "art/dog/1.jpg"),
        ("C:\\data\\real_world\\Dog\\1.jpg", "Real World/dog/1.jpg"),
        ("/art/sets/RealWorld/train/dog/1.jpg", "Real World/dog/1.jpg"),
        ("art/dog/puppies/1.jpg", "art/dog/1.jpg"),
        ("images/only.jpg", "art/dog/only.jpg"),
        ("art/renamed/1.jpg", "art/dog/1.jpg"),
        ("train/1.jpg", "Real World/train/1.jpg"),
    ],
)
def test_a_path_finds_its_row(path, expected):
    assert resolve(IDS, [path, IDS[-1]]) == [expected, IDS[-1]]


@pytest.mark.parametrize("path", ["Real World/dog/only.jpg", "art/dog/2.jpg", "/art/Real World/dog/only.jpg", "3.jpg"])
def test_a_path_that_names_another_domain_or_class_finds_none(path):
    assert resolve(IDS, [path]) == [path]


def test_an_exported_file_may_have_gained_a_suffix():
    ids = ["a/x/1.jpg~0123456789abcdef", "a/x/1.jpg~fedcba9876543210", "a/x/2.gif"]
    assert resolve(ids, [f"export/{ids[1]}.jpg", f"{ids[2]}.png"]) == ids[1:]
    with pytest.raises(DgsplitsError, match="fits several rows"):
        resolve(ids, ["a/train/x/1.jpg"])


def test_a_shared_name_is_settled_only_by_a_whole_domain():
    ids = ["a/x/1.jpg", "a/x/2.jpg", "a/y/3.png", "b/x/1.jpg", "b/x/4.jpg"]
    assert resolve(ids, ["1", "2", "3"]) == ids[:3]
    assert resolve(ids, ["1.jpg", "4.jpg"]) == ids[3:]
    for names in (["1"], ["1", "2"], ["1", "2", "3", "4"]):
        with pytest.raises(DgsplitsError, match="fits several rows"):
            resolve(ids, names)


def test_numerals_may_name_both_domains_and_classes():
    ids = ["0/0/a.png", "15/0/a.png", "0/1/a.png"]
    assert resolve(ids, ["15/test/0/a.png", "0/test/0/a.png"]) == ["15/0/a.png", "0/0/a.png"]


def test_a_manifests_paths_are_told_apart_by_content_or_domain(tmp_path):
    files = [(f"set {n}/{label}{i}.png", label, f"lab{n}") for n in (1, 2) for label in ("x", "y") for i in range(3)]
    manifest = pl.DataFrame(files, ["path", "label", "domain"], orient="row")
    for path in manifest["path"]:
        put(tmp_path / "data" / path, encoded(picture(path)))
    manifest.write_csv(tmp_path / "data" / "all.csv")
    release = dgsplits.cwdg(tmp_path / "data" / "all.csv", tmp_path / "release")
    wrong = pl.col("label").replace({"x": "y", "y": "x"})
    guesses = manifest.with_columns(prediction=pl.when(domain="lab1").then("label").otherwise(wrong))
    guesses.select("path", "prediction").write_csv(tmp_path / "data" / "beside.csv")
    absolute = guesses.select("prediction", id=f"{tmp_path}/data/" + pl.col("path"))
    for given in (guesses, tmp_path / "data" / "beside.csv", absolute):
        domains = dgsplits.evaluate(release, given)["domains"]
        assert {name: cells["all"]["accuracy"] for name, cells in domains.items()} == {"lab1": 1, "lab2": 0}
    with pytest.raises(DgsplitsError, match=r"fits several rows: 'set 1/x0.png' could be 'lab1/x/x0.png', 'lab2/"):
        dgsplits.evaluate(release, guesses.select("path", "prediction"))


def test_two_spellings_of_one_file_are_a_repeat(release):
    guesses = release.table().select("id", prediction="label")
    again = guesses.head(1).with_columns(id="/data/" + pl.col("id"))
    with pytest.raises(DgsplitsError, match="repeated id"):
        dgsplits.evaluate(release, pl.concat([guesses, again]))
