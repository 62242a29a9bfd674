"""Losses are read late, but a run with one that is not finite still stops before it scores or saves."""

import pytest
import torch
from transformers import TrainerCallback

from dgsplits import DgsplitsError
from dgsplits.baselines.methods.base import Objective
from tests.support.toy import fit, toy_model, toy_part, toy_settings


class Overflows(Objective):
    """At its second step only, and with sound gradients, so that nothing else shows it."""

    def loss(self, model, batch):
        self.steps_taken = batch.step + 1
        return super().loss(model, batch) + (torch.inf if batch.step == 1 else 0)


class Ask(TrainerCallback):
    def __init__(self, flag):
        self.flag = flag

    def on_step_end(self, args, state, control, **kwargs):
        setattr(control, self.flag, state.global_step == 4)

    def on_evaluate(self, *args, **kwargs):
        pytest.fail("scored")


@pytest.mark.parametrize(
    ("flag", "steps", "waits", "taken"),
    [
        ("should_evaluate", 6, False, 4),
        ("should_save", 6, False, 4),
        ("should_log", 6, False, 6),
        ("should_log", 300, False, 100),
        ("should_log", 6, True, 2),
    ],
)
def test_it_stops_and_names_the_first_such_step(flag, steps, waits, taken, tmp_path):
    model, settings = toy_model(), toy_settings(steps=steps)
    objective = toy_part(Overflows, model)
    objective.waits_for_device = waits
    with pytest.raises(DgsplitsError, match=r"not finite \(inf\) at step 2,"):
        fit(model, objective, tmp_path, settings, callbacks=[Ask(flag)])
    assert objective.steps_taken == taken
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_it_is_given_as_the_cause_of_a_later_failure(tmp_path):
    class Fails(Overflows):
        def loss(self, model, batch):
            assert batch.step < 3
            return super().loss(model, batch)

    model = toy_model()
    with pytest.raises(DgsplitsError, match="not finite"):
        fit(model, toy_part(Fails, model), tmp_path)
