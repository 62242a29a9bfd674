from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import Trainer, TrainingArguments

from dgsplits import DgsplitsError
from dgsplits.baselines import BetaAverage, Mpa, Swad, WiseFt


def follow(averager, values, losses=None, dtype=torch.float32):
    """The average of one weight that starts at values[0] and takes each further value in a step."""
    model = torch.nn.Linear(1, 1, bias=False, dtype=dtype)
    model.weight.data.fill_(values[0])
    state = SimpleNamespace(global_step=0, max_steps=len(values) - 1)
    averager.on_train_begin(SimpleNamespace(eval_strategy="steps"), state, None, model=model)
    for step, value in enumerate(values[1:], 1):
        model.weight.data.fill_(value)
        averager.update(step)
        if losses:
            averager.observe(losses[step - 1], step)
    if losses:
        averager.finish()
    return averager.weights()["weight"].item()


def test_mpa_is_the_mean_since_the_burn_in_even_for_bf16_weights():
    assert follow(Mpa(burn_in=6), range(21)) == pytest.approx((5 + 20) / 2)
    assert follow(Mpa(burn_in=1), [1.0] * 900 + [2.0] * 100, dtype=torch.bfloat16) == pytest.approx(1.1, abs=1e-4)


def test_beta_weights_favour_both_ends():
    shares = [follow(BetaAverage(), values) for values in torch.eye(3).tolist()]
    assert shares == pytest.approx([0.3643, 0.2715, 0.3643], abs=1e-4)


@pytest.mark.parametrize(("alpha", "expected"), [(0, 2), (0.5, 6), (1, 10)])
def test_wise_ft_interpolates(alpha, expected):
    assert follow(WiseFt(alpha=alpha), [2, 99, 10]) == expected


def test_swad_finds_the_valley():
    losses, swad = [2, 1.5, 1.2, 0.9, 0.8, 0.5, 0.55, 0.6, 0.58, 0.62, 0.8] + [0.9] * 9, Swad()
    assert follow(swad, range(-1, 20), losses) == pytest.approx(7)  # segments 5 to 9
    assert (swad.notes["start"], swad.notes["threshold"], swad.notes["stopped_at"] - 1) == (5, pytest.approx(0.715), 15)


@given(st.lists(st.integers(1, 6), min_size=3, max_size=25), st.integers(1, 6))
def test_swad_online_equals_the_rule_applied_afterwards(losses, patience):
    start = next((a for a in range(len(losses) - 2) if losses[a] <= min(losses[a : a + 3])), None)
    accepted = [len(losses) - 1] if start is None else []
    for index in range(len(losses) if start is None else start, len(losses)):
        if min(losses[index : index + patience]) > 1.3 * sum(losses[start : start + 3]) / 3:
            break
        accepted.append(index)
    found = follow(Swad(end_patience=patience), range(-1, len(losses)), losses)
    assert found == pytest.approx(sum(accepted) / len(accepted), abs=1e-4)


class Line(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x)[:, 0] - labels).square().mean()}


@pytest.mark.parametrize(("kind", "cause"), [(Mpa, "never start"), (Swad, "eval_strategy")])
def test_a_callback_that_could_not_average_stops_a_plain_trainer(kind, cause, tmp_path):
    rows, arguments = [{"x": torch.ones(1), "labels": 1.0}], TrainingArguments(tmp_path, max_steps=5, use_cpu=True)
    with pytest.raises(DgsplitsError, match=cause):
        Trainer(Line(1, 1), arguments, train_dataset=rows, eval_dataset=rows, callbacks=[kind()]).train()


def test_the_callbacks_work_and_resume_in_a_plain_trainer(tmp_path):
    def run(checkpoint=None):
        torch.manual_seed(0)
        rows, callbacks = (
            [{"x": torch.tensor([n / 8]), "labels": n / 4} for n in range(8)],
            [Mpa(burn_in=3), Swad(start_patience=1)],
        )
        arguments = TrainingArguments(
            tmp_path, max_steps=10, learning_rate=0.05, eval_strategy="steps", eval_steps=2, save_steps=4, use_cpu=True
        )
        Trainer(Line(1, 1), arguments, train_dataset=rows, eval_dataset=rows, callbacks=callbacks).train(checkpoint)
        results = [callbacks[0].module.weight.item()]
        for callback in callbacks:
            callback.apply(copy := Line(1, 1))
            results.append(copy.weight.item())
        return results

    whole = run()
    assert len(set(whole)) == 3 and run(str(tmp_path / "checkpoint-4")) == pytest.approx(whole)
