"""Thirty-one methods end where their authors' own code, or DomainBed's, does."""

import json

import pytest
import torch

from dgsplits.baselines import Case
from dgsplits.baselines.methods.registry import parse_method
from tests.support.toy import FIXTURES, REFERENCE, fit, named_weights, toy_model, toy_part, toy_settings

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
    defaults = kind.defaults(Case(None, "domainbed", frozen=False, optimizer="adam"))
    settings = toy_settings(**{key: value for key, value in defaults.items() if key in ("beta1", "beta2")})
    objective = toy_part(kind, model, settings, **OPTIONS[name])
    if name == "mixup":
        objective.draw = lambda batch: [
            (*pair, share)
            for pair, share in zip(*map(recorded["draws"][batch.step].get, ("pairs", "lambda")), strict=True)
        ]
    if name == "mldg":
        objective.draw = lambda batch: recorded["draws"][batch.step]["pairs"]
    if name.endswith("dann"):
        ours = [*objective.parameters()]  # d1, d2, d3, then the class embedding
        for parameter, values in zip(ours, REFERENCE["discriminator_init"].values(), strict=False):
            parameter.data = torch.tensor(values)
    for key, weight in named_weights(fit(model, objective, tmp_path, settings)).items():
        torch.testing.assert_close(weight.data, torch.tensor(recorded["final"][key]), atol=1e-5, rtol=0)


MORE = json.loads((FIXTURES / "more_method_steps.json").read_text())["methods"]
IB = {"weight": "ib_lambda", "switch_step": "ib_penalty_anneal_iters"}
CAD = {"weight": "lmbda", "temperature": "temperature"}
DOMAINBED_NAMES = {
    "sd": {"weight": "sd_reg"},
    "ib-erm": IB,
    "ib-irm": IB | {"irm_weight": "irm_lambda", "irm_switch_step": "irm_penalty_anneal_iters"},
    "fish": {"share": "meta_lr"},
    "fishr": {"weight": "lambda", "switch_step": "penalty_anneal_iters", "decay": "ema"},
    "eqrm": {"quantile": "eqrm_quantile", "switch_step": "eqrm_burnin_iters", "lr": "eqrm_lr"},
    "rdm": {
        "weight": "rdm_lambda",
        "switch_step": "rdm_penalty_anneal_iters",
        "variance_weight": "variance_weight",
        "lr": "rdm_lr",
    },
    "andmask": {"threshold": "tau"},
    "sandmask": {"threshold": "tau", "sharpness": "k"},
    "iga": {"weight": "penalty"},
    "causirl-coral": {"weight": "mmd_gamma"},
    "causirl-mmd": {"weight": "mmd_gamma"},
    "selfreg": {},
    "sagnet": {"weight": "sag_w_adv"},
    "cad": CAD,
    "condcad": CAD,
    "urm": {
        "weight": "urm_adv_lambda",
        "hidden_layers": "urm_discriminator_hidden_layers",
        "activation": "urm_generator_output",
        "lr": "urm_discriminator_lr",
    },
    "trm": {"weight": "cos_lambda", "switch_step": "iters", "eta": "groupdro_eta"},
}


def replay(name, objective, recorded):
    """Give the objective the record's random draws, and the start of its own networks."""
    draws = recorded.get("draws")
    start = [torch.tensor(values) for values in recorded.get("extra_init", {}).values()]
    if name == "trm":
        objective.weights = torch.stack(start[::2])
        objective.biases = torch.stack(start[1::2])[:, None]
    else:
        for parameter, values in zip(objective.parameters(), start, strict=True):
            parameter.data.copy_(values)
    if name.startswith("causirl"):
        objective.draw = lambda step, *sizes: draws[step]["cuts"]
    if name == "urm":
        objective.draw = lambda step, shape: draws[step]["uniform"]
    if name == "selfreg":
        objective.draw = lambda batch: [draws[batch.step][key] for key in ("lambda", "first", "second")]
    if name == "sagnet":
        passes = ("content_pass", "style_pass", "adversarial_pass")
        objective.draw = lambda batch: (draws[batch.step]["alpha"], [draws[batch.step][key] for key in passes])


@pytest.mark.parametrize("name", DOMAINBED_NAMES)
def test_weights_after_six_steps_of_domainbed(name, tmp_path):
    recorded, kind, model = MORE[name], parse_method(name).objective, toy_model()
    options = {ours: recorded["settings"][theirs] for ours, theirs in DOMAINBED_NAMES[name].items()}
    if name == "urm":
        options["width"] = len(recorded["extra_init"]["d1.bias"])
    kind.change_network(model, kind.options_type(**options))
    objective = toy_part(kind, model, **options)
    replay(name, objective, recorded)
    for key, weight in named_weights(fit(model, objective, tmp_path)).items():
        torch.testing.assert_close(weight.data, torch.tensor(recorded["final"][key]), atol=1e-5, rtol=0)
