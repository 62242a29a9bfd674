"""Steps that draw some of the domains, and penalties that need no pairs."""

import math
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods.base import Batch
from dgsplits.baselines.methods.objectives.alignment import Coral, Mmd
from dgsplits.baselines.methods.objectives.fishr import Fishr
from dgsplits.baselines.methods.objectives.groupdro import GroupDro
from dgsplits.baselines.modeling.batches import StepBatches
from dgsplits.baselines.modeling.inputs import FeatureInputs
from dgsplits.baselines.training.caveats import cautions
from tests.support.data import make_tree
from tests.support.sweeps import QUICK
from tests.support.toy import toy_model, toy_part, toy_settings


def batches(**settings):
    """Of ten domains, whose rows hold their domain and their own number."""
    domains = np.arange(50) % 10
    digests = [str(row) for row in range(50)]
    inputs = FeatureInputs(digests, np.stack([domains, np.arange(50)], 1))
    return StepBatches(inputs, digests, domains % 2, domains, toy_settings(batch_size=2, **settings))


@pytest.mark.parametrize("kind", [Coral, Mmd])
@pytest.mark.parametrize("shape", [(2, 3, 9), (7, 4, 9), (5, 6, 2)])
def test_a_penalty_is_the_mean_over_all_pairs(kind, shape):
    domains = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    pairs = torch.stack([kind.distance(*pair) for pair in combinations(domains, 2)])
    torch.testing.assert_close(toy_part(kind, toy_model()).penalty(domains, 0), pairs.mean())


def test_each_step_draws_distinct_domains_evenly_and_names_them():
    some, seen = batches(domains_per_step=3), Counter()
    for step in range(300):
        drawn = some[step]["drawn_domains"]
        assert some[step]["inputs"][:, 0].tolist() == drawn.repeat_interleave(2).tolist()
        seen.update(set(drawn.tolist()))
    assert seen.total() == 900 and len(seen) == 10 and min(seen.values()) > 60


def test_only_fewer_domains_or_a_batch_seed_change_the_batches():
    plain = batches()[0]["inputs"]
    assert torch.equal(batches(domains_per_step=99)[0]["inputs"], plain)
    assert not torch.equal(batches(batch_seed=1)[0]["inputs"], plain)


def test_groupdro_credits_each_loss_to_its_own_domain():
    logits = torch.tensor([[1.0, 1], [3, 1]]).log()  # losses of log 2 and log 4
    batch = Batch(logits, torch.tensor([1, 1]), 2, 0, torch.tensor([0, 2]))
    objective = toy_part(GroupDro, toy_model(), eta=1)
    assert objective.loss(lambda inputs: inputs, batch).item() == pytest.approx(math.log(2) / 3 + 2 * math.log(4) / 3)
    assert objective.log_weights.exp().tolist() == pytest.approx([2 / 7, 1 / 7, 4 / 7])


def test_fishr_finds_equal_domains_equal_however_often_each_was_drawn():
    fishr = toy_part(Fishr, toy_model())
    for drawn in ([0, 1], [0, 1], [0, 2]):
        sums = fishr._moving_sums(torch.ones(2, 4, 10), torch.tensor(drawn))
    torch.testing.assert_close(sums[0], sums[1])


def test_a_huge_batch_is_warned_of_until_fewer_domains_are_drawn(tmp_path):
    made = dgsplits.cwdg(make_tree(tmp_path / "data", [f"site{n}" for n in range(12)], count=2), tmp_path / "release")
    given = {"protocol": "leave-one-domain-out", "target": "site0", "batch_size": 100, "selection": "last"}
    assert "1,100 images" in " ".join(cautions(resolve(made, None, "coral", given)))
    assert not list(cautions(resolve(made, None, "coral", given | {"domains_per_step": 8})))
    with pytest.raises(DgsplitsError, match="domains_per_step of at least 2"):
        resolve(made, None, "coral", given | {"domains_per_step": 1})


def test_a_run_trains_on_drawn_domains(release, tmp_path):
    runs = [train(release, "oracle+dann", tmp_path / str(count), **QUICK, domains_per_step=count) for count in (2, 3)]
    assert runs[0]["files"]["rows.parquet"] == runs[1]["files"]["rows.parquet"]
    assert runs[0]["files"]["model.safetensors"] != runs[1]["files"]["model.safetensors"]
