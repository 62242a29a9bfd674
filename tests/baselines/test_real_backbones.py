"""The methods that reach into a backbone take two steps on real ones."""

import pytest

import dgsplits
from dgsplits.baselines import train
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
