"""What the recorded steps of DomainBed's methods never reach."""

import math

import pytest
import torch
from pydantic import ValidationError
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch
from dgsplits.baselines.methods.objectives.cad import Cad, CondCad
from dgsplits.baselines.methods.objectives.eqrm import Eqrm
from dgsplits.baselines.methods.objectives.fish import Fish
from dgsplits.baselines.methods.objectives.masks import SandMask
from dgsplits.baselines.methods.objectives.selfreg import SelfReg
from dgsplits.baselines.methods.objectives.trm import _inverse_hessian_product
from tests.support.toy import toy_batch, toy_model, toy_part


def test_cad_skips_rows_alone_in_their_class_and_condcad_those_with_no_classmate_abroad():
    features = torch.zeros(4, 9)  # all equally alike, so a share is a count: two of three others are abroad
    batch = Batch(features, torch.tensor([0, 0, 1, 2]), 2, 0)
    features[2:, 0] = 1  # only the two skipped rows are more alike
    assert toy_part(Cad, toy_model(), temperature=0.07).penalty(features, batch).item() == pytest.approx(math.log(1.5))
    assert toy_part(CondCad, toy_model()).penalty(features, batch) == 0


def test_selfreg_pairs_rows_within_their_class_and_fades_with_the_loss():
    model, batch = toy_model(), toy_batch()
    objective = toy_part(SelfReg, model)
    first, second = (partners.tolist() for partners in objective.draw(batch)[1:])
    assert first != second and sorted(first) == sorted(second) == list(range(24))
    assert torch.equal(batch.labels[first], batch.labels) and torch.equal(batch.labels[second], batch.labels)
    model.head.weight.data.zero_()
    model.head.bias.data = torch.tensor([20.0, 0, 0, 0])
    solved = Batch(batch.inputs, torch.zeros_like(batch.labels), 3, 0)
    assert objective.loss(model, solved) < 1e-6


def test_sandmask_has_no_idle_threshold_and_survives_gradients_that_do_not_vary():
    with pytest.raises(ValidationError):
        toy_part(SandMask, toy_model(), threshold=1)
    mask = toy_part(SandMask, toy_model(), threshold=0).mask(torch.tensor([[0.0, 2], [0, 2]]))
    assert mask.tolist() == pytest.approx([0, 1])


def test_eqrm_of_equal_risks_is_that_risk_and_its_rate_falls_fifty_fold_unless_given():
    eqrm = toy_part(Eqrm, toy_model(), switch_step=3)
    losses = torch.full((3, 2), 0.5, requires_grad=True)
    assert eqrm.risk(losses) == 0.5
    torch.testing.assert_close(torch.autograd.grad(eqrm.risk(losses), losses)[0], torch.full((3, 2), 1 / 6))
    assert [eqrm.rate_factor(step) for step in (2, 3)] == pytest.approx([1, 0.02])


def test_trms_series_stops_for_each_head_apart():
    # With zero features the Hessian is zero, so every term is the vector itself.
    vectors = torch.tensor([0.5, 3.0]).view(2, 1, 1)
    assert _inverse_hessian_product(vectors, torch.zeros(2, 1, 1), torch.ones(2, 1, 1)).flatten().tolist() == [5.5, 12]


def test_fish_keeps_its_share_of_the_batch_norm_statistics_too():
    moved = []
    for share in (1, 0.25):
        model, batch = toy_model(), toy_batch()
        model.bottleneck = torch.nn.BatchNorm1d(9)
        loss = toy_part(Fish, model, share=share).take_steps(model, batch, lambda: None)
        moved.append(model.bottleneck.running_mean.clone())
    torch.testing.assert_close(moved[1], moved[0] / 4)
    torch.testing.assert_close(loss, sum(cross_entropy(model(x), y) for x, y in batch.each_domain()) / 3)
