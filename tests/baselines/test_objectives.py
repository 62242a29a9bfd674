"""What sets each method apart, for those that the reference steps do not cover."""

import math

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from dgsplits.baselines.methods.base import Objective
from dgsplits.baselines.methods.objectives.alignment import Coral, Mmd
from dgsplits.baselines.methods.objectives.clipood import Clipood
from dgsplits.baselines.methods.objectives.grl import Grl
from dgsplits.baselines.methods.objectives.idfm import Idfm
from dgsplits.baselines.methods.objectives.l2sp import L2Sp
from dgsplits.baselines.methods.objectives.pairs import cyclic_pairs
from dgsplits.baselines.methods.objectives.vl2v import Vl2vSd
from dgsplits.baselines.methods.schedules.lp_ft import LpFt
from tests.support.toy import fit, toy_batch, toy_model, toy_part, toy_settings

TEXTS = normalize(torch.randn(4, 9, generator=torch.Generator().manual_seed(0)))


def slope(loss, parameter):
    return torch.autograd.grad(loss, parameter, retain_graph=True)[0]


def text_model():
    model = toy_model(feature_norm=1.0)
    model.head.load_state_dict({"weight": 10 * TEXTS, "bias": torch.zeros(4)})
    return model


def test_distances_worked_by_hand():
    assert Coral.distance(torch.tensor([[1.0], [-1.0]]), torch.tensor([[2.0], [-2.0]])) == 36
    assert Mmd.distance(torch.zeros(1, 1), torch.ones(1, 1)).item() == pytest.approx(7.4764, abs=1e-4)


def test_pairs_use_each_domain_once_on_each_side():
    for step in range(10):
        pairs = cyclic_pairs(toy_part(Objective, toy_model()).context.generator(step), 4)
        assert all(a != b for a, b in pairs) and all(sorted(side) == [0, 1, 2, 3] for side in zip(*pairs, strict=True))


def test_grl_reverses_only_the_backbones_domain_gradient():
    model, batch = toy_model(), toy_batch(3)
    grl, first = toy_part(Grl, model), model.backbone.network[0].weight
    by_class, by_domain = (
        cross_entropy(model(batch.inputs), batch.labels),
        cross_entropy(grl.domain_head(model.features(batch.inputs)), batch.domains),
    )
    loss, strength = grl.loss(model, batch), 2 / (1 + math.exp(-5)) - 1
    torch.testing.assert_close(slope(loss, first), slope(by_class, first) - strength * slope(by_domain, first))
    torch.testing.assert_close(slope(loss, grl.domain_head.weight), slope(by_domain, grl.domain_head.weight))
    assert grl.strength(0) == 0


def test_idfm_hides_each_domains_strongest_third_from_the_class_head():
    model, batch = toy_model(), toy_batch()
    idfm, signed = toy_part(Idfm, model), toy_part(Idfm, model, signed=True)
    for sign in (1, -1):
        idfm.domain_head.weight.data = signed.domain_head.weight.data = sign * torch.tensor(
            [[1.0, 2, 3, 4, 5, 6, -7, 8, 9]] * 3
        )
        assert idfm.masks().tolist() == [[True] * 6 + [False] * 3] * 3
    assert (~signed.masks()).sum(1).tolist() == [1, 1, 1]
    loss = idfm.loss(model, batch)
    assert (slope(loss, model.head.weight).abs().sum(0) > 0).tolist() == [True] * 6 + [False] * 3
    assert slope(loss, idfm.domain_head.weight).abs().sum() > 0


def test_vl2v_pulls_towards_the_mix_of_the_first_embedding_and_the_text():
    model, batch = text_model(), toy_batch()
    objective, start = toy_part(Vl2vSd, model, texts=TEXTS, image_share=0.25), model.features(batch.inputs).detach()
    best = (0.25 * start + 0.75 * TEXTS[batch.labels]).requires_grad_()
    model.backbone.network[0].weight.data += 1  # the teacher must not follow
    model.features = lambda inputs: best
    loss = objective.loss(model, batch)
    assert slope(loss, best).abs().max() < 1e-6
    assert loss.item() == pytest.approx(-best.norm(dim=1).mean().item())


def test_clipood_adds_a_margin_to_every_class_but_the_true_one():
    model, batch = text_model(), toy_batch()
    cosines = model.features(batch.inputs) @ TEXTS.T
    margins = torch.tensor([[0 if c == y else 0.3 * (1 - TEXTS[y] @ TEXTS[c]) for c in range(4)] for y in batch.labels])
    loss = toy_part(Clipood, model, texts=TEXTS).loss(model, batch)
    torch.testing.assert_close(loss, cross_entropy(10 * (cosines + margins), batch.labels))
    assert loss > toy_part(Clipood, model, texts=TEXTS, margin=0).loss(model, batch)
    assert not model.train().backbone.training


def test_l2sp_pulls_weights_but_not_biases_to_their_start():
    model, batch = toy_model(), toy_batch()
    objective, layer = toy_part(L2Sp, model), model.backbone.network[0]
    layer.weight.data += 0.5
    layer.bias.data += 0.5
    penalty = objective.loss(model, batch) - cross_entropy(model(batch.inputs), batch.labels)
    torch.testing.assert_close(slope(penalty, layer.weight), torch.full_like(layer.weight, 0.1 * 0.5))
    torch.testing.assert_close(slope(penalty, model.head.weight), 0.01 * model.head.weight)
    assert slope(penalty, layer.bias).abs().max() < 1e-6


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(("steps", "moves"), [(3, False), (4, True)])
def test_lp_ft_frees_the_backbone_after_the_probe(tmp_path, steps, moves, optimizer):
    model, start = toy_model(), toy_model()
    fit(
        model,
        toy_part(Objective, model),
        tmp_path,
        toy_settings(steps=steps, optimizer=optimizer),
        toy_part(LpFt, model, probe_steps=3),
    )
    assert torch.equal(model.backbone.network[0].weight, start.backbone.network[0].weight) != moves
    assert not torch.equal(model.head.weight, start.head.weight)
