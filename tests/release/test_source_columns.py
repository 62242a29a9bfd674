"""What a source tells beyond its images and labels reaches the release."""

import datasets
import numpy as np
from PIL import Image

import dgsplits
from dgsplits._utils.files import bytes_digest
from dgsplits.release.pixels import ReleasePixels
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
