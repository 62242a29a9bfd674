"""What must hold for every objective, on the toy network."""

import pytest
import torch
from transformers import TrainerCallback

from dgsplits.baselines import Need, list_methods
from dgsplits.baselines.methods.base import Batch
from dgsplits.baselines.methods.registry import parse_method
from tests.support.toy import fit, toy_batch, toy_model, toy_part, toy_settings

KINDS = {
    entry["name"]: parse_method(entry["name"]).objective for entry in list_methods() if entry["part"] == "objective"
}
OBJECTIVES = [name for name, kind in KINDS.items() if Need.TEXT not in kind.needs]


class SaveAtFour(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        control.should_save = state.global_step == 4


def start(name, settings):
    torch.manual_seed(0)
    kind, model = KINDS[name], toy_model(dropout=0.1)
    options = dict.fromkeys(kind.options_type.scaled, 2)
    kind.change_network(model, kind.options_type(**options))
    return model, toy_part(kind, model, settings, **options)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_it_resumes_exactly(name, tmp_path):
    settings = toy_settings(lr_schedule="cosine")
    whole = fit(*start(name, settings), tmp_path, settings, callbacks=[SaveAtFour()])
    resumed = fit(*start(name, settings), tmp_path, settings, resume=str(tmp_path / "checkpoint-4"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_it_takes_two_of_three_domains_and_a_backbone_that_waits(name):
    model, objective = start(name, toy_settings())
    for step, drawn in enumerate([[0, 2], [1, 2], [0, 1], [0, 2]]):
        model.backbone.requires_grad_(step != 2)
        whole = toy_batch(step)
        inputs, labels = (whole.by_domain(rows)[drawn].flatten(0, 1) for rows in (whole.inputs, whole.labels))
        batch = Batch(inputs, labels, 2, step, torch.tensor(drawn))
        assert objective.take_steps(model, batch, lambda: None).isfinite()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
