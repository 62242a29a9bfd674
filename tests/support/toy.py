"""A two-layer network and six fixed batches, run through the real Trainer."""

import json
from functools import partial
from pathlib import Path

import torch
from torch import nn

from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.methods.base import Batch, Context, Schedule
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.baselines.training.trainer import MethodTrainer, make_optimizer
from dgsplits.encoders.model import Tap, Tower

FIXTURES = Path(__file__).parents[1] / "fixtures"
REFERENCE = json.loads((FIXTURES / "method_steps.json").read_text())


class ToyTower(Tower):
    def __init__(self):
        super().__init__(nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 9), nn.Tanh()))

    def forward(self, inputs):
        return self.network(inputs).mean(1)

    def taps(self):
        return [Tap(self.network[1], -1), Tap(self.network[3], -1)]


def named_weights(model):
    layers = {"f1": model.backbone.network[0], "f2": model.backbone.network[2], "head": model.head}
    return {f"{name}.{kind}": getattr(layer, kind) for name, layer in layers.items() for kind in ("weight", "bias")}


def toy_model(**options):
    model = Classifier(ToyTower(), 9, 4, **options)
    for name, parameter in named_weights(model).items():
        parameter.data = torch.tensor(REFERENCE["init"][name])
    return model


def toy_settings(**changes):
    values = {"recipe": "domainbed", "protocol": "cwdg", "backbone": "toy", "lr": 0.01, "steps": 6, "precision": "fp32"}
    return Settings(**values | changes)


def toy_batch(step=0):
    inputs, labels = (torch.tensor(REFERENCE[name][step % 6]).flatten(0, 1) for name in ("x", "y"))
    return Batch(inputs, labels, 3, step)


def toy_part(kind, model, settings=None, texts=None, class_shares=(0.1, 0.2, 0.3, 0.4), **options):
    settings = settings or toy_settings()
    context = Context(
        model=model,
        domain_count=3,
        steps=settings.steps,
        lr=settings.lr,
        seed=0,
        example=torch.zeros(1, 2, 3),
        make_optimizer=partial(make_optimizer, settings=settings),
        class_embeddings=texts,
        logit_scale=10.0,
        class_shares=torch.tensor(class_shares),
    )
    return kind(kind.options_type(**options), context)


def fit(model, objective, folder, settings=None, schedule=None, callbacks=(), resume=None):
    settings = settings or toy_settings()
    batches = [{"inputs": batch.inputs, "labels": batch.labels} for batch in map(toy_batch, range(settings.steps))]
    schedule = schedule or toy_part(Schedule, model)
    MethodTrainer(
        model,
        objective,
        schedule,
        batches,
        settings,
        folder,
        finish_inputs=lambda x: x,
        assess=lambda _: {},
        callbacks=callbacks,
    ).train(resume_from_checkpoint=resume)
    return model.cpu()
