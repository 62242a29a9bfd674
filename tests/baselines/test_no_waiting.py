"""No ordinary step waits for the device. The `meta` device holds no values, so it raises wherever one is read."""

from dataclasses import replace

import pytest
import torch
from accelerate import Accelerator
from torch import nn
from torch.overrides import TorchFunctionMode
from transformers import TrainerCallback, TrainingArguments

from dgsplits.baselines import list_methods
from dgsplits.baselines.methods.base import Objective, Schedule
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.encoders.text_tower import TextTower
from tests.support.toy import ToyTower, toy_batch, toy_model, toy_part, toy_settings

META = torch.device("meta")
STEPS = 7  # past every switch at step 2, and through one round of DANN's turns
METHODS = [entry["name"] for entry in list_methods()]


class Waited(Exception):
    pass


class NoBlockingCopies(TorchFunctionMode):
    """A GPU also waits for a copy from the host, unless it is told not to. `meta` would let these pass."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        name = function.__name__
        if name in ("__getitem__", "__setitem__"):
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            waits = args[0].is_meta and any(map(is_on_host, indices))
        elif name in ("to", "copy_"):
            waits = result.is_meta and is_on_host(args[name == "copy_"]) and not kwargs.get("non_blocking")
        else:
            waits = name in ("tensor", "new_tensor") and result.is_meta
        if waits:
            raise Waited(name)
        return result


def is_on_host(value):
    return isinstance(value, list) or (isinstance(value, torch.Tensor) and value.is_cpu and value.dim() > 0)


class Finished(Exception):
    pass


class Watch(TrainerCallback):
    def __init__(self):
        self.mode = NoBlockingCopies()

    def on_epoch_begin(self, args, state, control, **kwargs):
        self.mode.__enter__()

    def on_step_end(self, args, state, control, **kwargs):
        control.should_evaluate = False  # SWAD asks for one, and an evaluation does read
        self.losses.unread.clear()  # as does the end of a run
        if state.global_step == STEPS:
            raise Finished


class AttendingTower(ToyTower):
    def __init__(self):
        super().__init__()
        self.q_proj = nn.Linear(9, 9)

    def forward(self, inputs):
        return self.q_proj(super().forward(inputs))

    def attention_parameters(self):
        return list(self.q_proj.parameters())


@pytest.fixture
def on_meta(monkeypatch):
    monkeypatch.setattr(TrainingArguments, "device", META)
    monkeypatch.setattr(Accelerator, "device", META)


def text_tower_on_meta():
    def tokenize(texts):
        return torch.tensor([[len(text)] + [0] * 31 for text in texts])

    return TextTower(nn.Embedding(4, 9, device=META), tokenize, lambda network, tokens: network(tokens).mean(1), 10.0)


def take_steps_on_meta(folder, objective, schedule=None, averager=None):
    settings = toy_settings(steps=STEPS + 1, eval_every=STEPS + 1, optimizer="sgd")
    model = toy_model(dropout=0.1)
    model.backbone = AttendingTower()
    schedule = schedule or Schedule
    options = {kind: dict.fromkeys(kind.options_type.scaled, 2) for kind in (objective, schedule, averager) if kind}
    for kind in options:
        kind.change_network(model, kind.options_type(**options[kind]))
    context = toy_part(Objective, model.to(META), settings, torch.zeros(4, 9, device=META)).context
    context = replace(context, example=context.example.to(META), class_shares=context.class_shares.to(META))
    context = replace(context, text_tower=text_tower_on_meta(), class_words=("a",) * 4)
    parts = [kind(kind.options_type(**options[kind]), context) for kind in (objective, schedule)]
    batch = toy_batch()
    inputs = torch.zeros(24, 9) if schedule.name == "clip-adapter" else batch.inputs
    watch = Watch()
    callbacks = [averager(model, **options[averager]), watch] if averager else [watch]
    if averager:
        callbacks[0].evaluation_steps = ()
    batches = [{"inputs": inputs, "labels": batch.labels}] * settings.steps
    trainer = MethodTrainer(
        model, *parts, batches, settings, folder, finish_inputs=lambda x: x, assess=None, callbacks=callbacks
    )
    watch.losses = trainer.losses
    try:
        with pytest.raises(Finished):
            trainer.train()
    finally:
        watch.mode.__exit__(None, None, None)


@pytest.mark.parametrize("name", METHODS)
def test_no_step_waits(name, tmp_path, on_meta):
    method = parse_method(name)
    assert not method.objective.waits_for_device
    take_steps_on_meta(tmp_path, method.objective, method.schedule, method.averager)


@pytest.mark.parametrize(
    "wait",
    [
        lambda labels: labels.max().item(),
        lambda labels: labels[labels > 0],
        lambda labels: labels[[0, 1]],
        lambda labels: labels.new_tensor([0, 1]),
        lambda labels: torch.zeros(2).to(labels),
    ],
)
def test_each_kind_of_wait_is_noticed(wait, tmp_path, on_meta):
    class Waiting(Objective):
        def loss(self, model, batch):
            wait(batch.labels)
            return super().loss(model, batch)

    with pytest.raises((Waited, RuntimeError), match=r"meta|data-independent|^(__getitem__|new_tensor|to)$"):
        take_steps_on_meta(tmp_path, Waiting)
