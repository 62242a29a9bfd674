"""What a source tells beyond its images and labels reaches the release."""

import datasets
import numpy as np
import polars as pl
import pytest
from PIL import Image

import dgsplits
from dgsplits import DgsplitsError, SourceOptions
from dgsplits._utils.files import bytes_digest
from dgsplits.release.pixels.lookup import ReleasePixels
from tests.support.data import encoded, make_tree, picture, put


def test_a_kept_truncated_file_is_listed_and_loads(tmp_path, cli):
    root = make_tree(tmp_path / "data")
    put(root / "art/red/cut.jpg", encoded(picture("cut", size=(200, 200)), "JPEG")[:-2000])
    assert "cut.jpg" in cli("cwdg", root, "--out", tmp_path / "out", fails=True).err
    cli("cwdg", root, "--out", tmp_path / "out", "--keep-truncated")
    assert dgsplits.verify(tmp_path / "out").dataset(None).truncated == ["art/red/cut.jpg"]
    rows = datasets.load_dataset(str(tmp_path / "out"), split="all")
    assert (200, 200) in [row["image"].size for row in rows]


def test_your_own_deep_images_match_a_release_that_scaled_them(tmp_path):
    root = make_tree(tmp_path / "data")
    put(root / "art/red/deep.png", encoded(Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64))))
    bare = dgsplits.cwdg(root, tmp_path / "out", store_images=False)
    digest = bare.table().filter(id="art/red/deep.png")["sha256"].item()
    assert digest != bytes_digest((root / "art/red/deep.png").read_bytes())
    assert bytes_digest(ReleasePixels(bare, None, root)(digest)) == digest


def test_splits_groups_and_kept_columns_survive_every_version(tmp_path, tiny_siglip, cli):
    root = make_tree(tmp_path / "data")
    ids = pl.Series("path", sorted(path.relative_to(root).as_posix() for path in root.rglob("*.png")))
    odd_name = "^<b>a.*`$"
    metadata = {"split": ["train", "test"] * 9, "patient": list("abc") * 6, odd_name: ["007", None] * 9}
    parts = pl.col("path").str.split("/").list
    table = pl.DataFrame({"path": ids}).with_columns(domain=parts[0], label=parts[1]).hstack(pl.DataFrame(metadata))
    table.write_csv(root / "rows.csv")
    flags = ["--group-column", "patient", "--keep-column", odd_name]
    cli("build", root / "rows.csv", "--out", tmp_path / "a", "--model", tiny_siglip, *flags)
    made = dgsplits.verify(dgsplits.cwdg(dgsplits.resplit(tmp_path / "a", tmp_path / "b"), tmp_path / "c"))
    for rows in (made.table(), datasets.load_dataset(made.name, split="all").sort("id")):
        assert [list(rows[name]) for name in ("source_split", "group", odd_name)] == list(metadata.values())
    assert "<b>" not in (made.folder / "README.md").read_text().split("\n---\n")[1]
    table.with_columns(verdict=pl.lit("x")).write_csv(root / "rows.csv")
    with pytest.raises(DgsplitsError, match="--keep-column 'verdict'"):
        dgsplits.cwdg(root / "rows.csv", tmp_path / "d", source_options=SourceOptions(keep_columns=("verdict",)))
