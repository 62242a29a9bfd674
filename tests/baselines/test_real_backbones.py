"""The methods that reach into a backbone take two steps on real ones."""

import numpy as np
import polars as pl
import pytest
from safetensors import safe_open

import dgsplits
from dgsplits.baselines import load_run, train
from tests.support.data import make_tree

ON_FEATURES = ["coral", "mmd", "dann", "cdann", "grl", "idfm", "rsc", "miro"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    root = tmp_path_factory.mktemp("small")
    return dgsplits.cwdg(make_tree(root / "data", classes=["cat", "dog"], count=1), root / "release")


@pytest.mark.parametrize(
    ("backbone", "method"),
    [("real_resnet", m) for m in ON_FEATURES]
    + [("real_siglip", m) for m in [*ON_FEATURES, "attn-tune", "clipood", "vl2v-sd+mpa"]],
)
def test_two_steps(small, backbone, method, request, tmp_path):
    settings = {
        "protocol": "leave-one-domain-out",
        "target": "art",
        "steps": 2,
        "eval_every": 2,
        "batch_size": 2,
        "image_size": 32,
    }
    settings |= {
        "selection": "last",
        "validation_fraction": 0.5,
        "lr": 1e-5,
        "backbone": request.getfixturevalue(backbone),
    }
    result = train(small, method, tmp_path, **settings)
    (tmp_path / "model.safetensors").unlink()  # 370 MB each
    assert result["selected_step"] == 2 and 0 < result["history"][-1]["validation_loss"] < 100


def test_lora_moves_every_update_of_siglip_and_reloads(small, real_siglip, tmp_path):
    settings = {"protocol": "leave-one-domain-out", "target": "art", "steps": 2, "eval_every": 2, "batch_size": 2}
    train(small, "lora", tmp_path, **settings, backbone=real_siglip, image_size=32, selection="last")
    with safe_open(tmp_path / "model.safetensors", "pt") as file:
        names = file.keys()
        assert sum(bool(file.get_tensor(name).any()) for name in names if "lora_B" in name) == 24
    scored = pl.read_parquet(tmp_path / "predictions.parquet")
    reloaded = load_run(tmp_path).probabilities([small.folder.parent / "data" / name for name in scored["id"]])
    (tmp_path / "model.safetensors").unlink()
    np.testing.assert_allclose(reloaded.max(1), scored["confidence"], atol=1e-4)
