"""Thirteen methods end where their authors' own code does."""

import pytest
import torch

from dgsplits.baselines.methods.registry import parse_method
from tests.support.toy import REFERENCE, fit, named_weights, toy_model, toy_part, toy_settings

DANN = {"gradient_penalty": 0.1, "width": 6}
OPTIONS = {
    "erm": {},
    "coral": {"weight": 10},
    "mmd": {},
    "irm": {"switch_step": 3},
    "vrex": {"switch_step": 3},
    "groupdro": {"eta": 0.5},
    "mixup": {"alpha": 1},
    "mldg": {},
    "dann": DANN,
    "cdann": DANN,
    "rsc": {},
    "sagm": {},
    "miro": {"weight": 1},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_weights_after_six_steps(name, tmp_path):
    recorded, kind, model = REFERENCE["methods"][name], parse_method(name).objective, toy_model()
    settings = toy_settings(**{key: value for key, value in kind.optimizer_defaults("adam").items() if "." not in key})
    objective = toy_part(kind, model, settings, **OPTIONS[name])
    if name == "mixup":
        objective.draw = lambda step: [
            (*pair, share) for pair, share in zip(*map(recorded["draws"][step].get, ("pairs", "lambda")), strict=True)
        ]
    if name == "mldg":
        objective.draw = lambda step: recorded["draws"][step]["pairs"]
    if name.endswith("dann"):
        ours = [*objective.parameters()]  # d1, d2, d3, then the class embedding
        for parameter, values in zip(ours, REFERENCE["discriminator_init"].values(), strict=False):
            parameter.data = torch.tensor(values)
    for key, weight in named_weights(fit(model, objective, tmp_path, settings)).items():
        torch.testing.assert_close(weight.data, torch.tensor(recorded["final"][key]), atol=1e-5, rtol=0)
