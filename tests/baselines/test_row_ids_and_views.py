"""What a plugin can know of a batch's rows."""

import pytest
import torch

from dgsplits import DgsplitsError
from dgsplits.baselines import Need, Objective, register, train
from dgsplits.baselines.modeling.inputs import PixelInputs

pytestmark = pytest.mark.usefixtures("own_methods")


def recording(name, needs=()):
    seen = []

    def loss(self, model, batch):
        seen.append((self.context, batch))
        return Objective.loss(self, model, batch)

    register(type("Recording", (Objective,), {"name": name, "needs": needs, "loss": loss}))
    return seen


def test_each_row_comes_with_its_id(release, tmp_path, monkeypatch):
    seen = recording("ids")
    read, training = [], PixelInputs.training
    monkeypatch.setattr(PixelInputs, "training", lambda *given: read.append(list(given[1])) or training(*given))
    result = train(release, "ids", tmp_path, target="art", steps=3, batch_size=5, domains_per_step=1)
    digests = dict(release.table().select("id", "sha256").iter_rows())
    assert len(seen) == 3
    for (context, batch), files in zip(seen, read, strict=True):
        assert len(set(context.ids)) == result["data"]["train_rows"]
        assert [context.ids[row] for row in batch.rows] == list(batch.ids)
        assert [digests[row] for row in batch.ids] == files
        assert batch.second_view is None


def test_a_second_view_is_of_the_same_images_and_leaves_the_first_as_it_was(release, tmp_path, monkeypatch):
    one, two = recording("one"), recording("two", (Need.TWO_VIEWS,))
    settings = {"target": "art", "steps": 2, "batch_size": 3}
    single = train(release, "one", tmp_path / "one", **settings)
    read, training = [], PixelInputs.training
    monkeypatch.setattr(PixelInputs, "training", lambda *given: read.append(list(given[1])) or training(*given))
    assert train(release, "two", tmp_path / "two", **settings)["files"] == single["files"]
    assert len(read) == 4 and read[::2] == read[1::2]
    for (_, alone), (_, paired) in zip(one, two, strict=True):
        assert torch.equal(alone.inputs, paired.inputs)
        assert not any(map(torch.equal, paired.inputs, paired.second_view))
    with pytest.raises(DgsplitsError, match="two augmented views"):
        train(release, "two", tmp_path / "frozen", frozen=True, **settings)
