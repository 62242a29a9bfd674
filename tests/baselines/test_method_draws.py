"""The random draws that the reference tests replace with recorded ones, against DomainBed's distributions."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare, kstest

from dgsplits.baselines.methods.base import Batch
from dgsplits.baselines.methods.objectives.causirl import CausirlCoral
from dgsplits.baselines.methods.objectives.sagnet import SagNet
from dgsplits.baselines.methods.objectives.urm import Urm
from tests.support.toy import toy_model, toy_part

STEPS = range(1000)


def assert_even(values, kinds):
    _, counts = np.unique(values, axis=0, return_counts=True)
    assert len(counts) == kinds and chisquare(counts).pvalue > 1e-3


def assert_independent_uniforms(values):
    """A line for each step, and a column for each number of its draw."""
    assert kstest(values.ravel(), "uniform").pvalue > 1e-3
    with_next_step = np.hstack([values[:-1], values[1:]])
    np.testing.assert_allclose(np.corrcoef(with_next_step.T), np.eye(2 * values.shape[1]), atol=0.12)


def test_causirl_cuts_each_domain_on_its_own_anywhere_short_of_its_end():
    objective = toy_part(CausirlCoral, toy_model())
    cuts = np.array([objective.draw(step, 2, 4) for step in STEPS])
    assert (cuts.min(), cuts.max()) == (0, 3)
    assert_even(cuts, 4 * 4)


def test_sagnet_gives_each_row_its_own_share_and_each_pass_its_own_partners():
    objective = toy_part(SagNet, toy_model())
    draws = [objective.draw(Batch(torch.zeros(3), torch.zeros(3), 3, step)) for step in STEPS]
    shares, partners = map(np.array, zip(*draws, strict=True))
    assert_independent_uniforms(shares)
    assert (np.sort(partners) == [0, 1, 2]).all()
    for passes in ([0, 1], [0, 2], [1, 2]):
        assert_even(partners[:, passes], 6 * 6)


@pytest.mark.parametrize(("activation", "lowest"), [("tanh", -1), ("sigmoid", 0)])
def test_urm_shows_its_discriminator_noise_that_fills_the_range_of_the_features(activation, lowest):
    model = toy_model()
    objective = toy_part(Urm, model, activation=activation)
    shown = []
    objective.discriminator.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0].detach()))
    for step in STEPS:
        objective.backward(model, Batch(torch.zeros(1, 2, 3), torch.tensor([0]), 1, step))
    noise = torch.cat(shown[1::3]).numpy()
    assert_independent_uniforms((noise - lowest) / (1 - lowest))
