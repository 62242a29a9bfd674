"""Build a run's network, in the same way for training it and for loading it again."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from dgsplits._utils.seeding import draw
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.objective import Hosted
from dgsplits.baselines.hosting.task import Task
from dgsplits.baselines.methods.base import Part
from dgsplits.baselines.modeling.adapter import Adapter
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import POOLING, Model, Tower
from dgsplits.errors import DgsplitsError
from dgsplits.runs.record import ModelRecord


class UnfitWeightsError(DgsplitsError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot load {path}: {reason}")
        self.reason = reason


def build_classifier(tower: Tower | None, settings: Settings, width: int, classes: int) -> Classifier:
    """A frozen run has no `tower`, since its inputs are embeddings already."""
    if tower is not None:
        backbone = tower.to(memory_format=torch.channels_last)
    elif settings.adapter:
        backbone = Adapter(width, settings.adapter)
    else:
        backbone = Tower(nn.Identity())
    feature_norm = None
    if settings.head == "text":
        feature_norm = 1.0
    elif settings.frozen:  # entries of about 1 whatever the model, so that one learning rate suits them all
        feature_norm = math.sqrt(width)
    return Classifier(
        backbone,
        width,
        classes,
        bottleneck=settings.bottleneck,
        dropout=settings.dropout,
        feature_norm=feature_norm,
        frozen_batch_norm=settings.freezes_batch_norm,
        bf16=settings.precision == "bf16",
    )


def apply_method(
    classifier: Classifier | None,
    parts: Sequence[type[Part]],
    options: Mapping[str, Any],
    settings: Settings,
    recorded: ModelRecord,
    task: Task,
) -> Classifier:
    """The network with the layers that the parts add, or the hosted algorithm, which may build on no `classifier`."""
    for part in parts:
        if issubclass(part, Hosted):
            input_shape = tuple(example_input(recorded, settings).shape[1:])
            classifier = part.host(classifier, settings, options[part.name], input_shape, task)
        elif part.changes_network() and classifier:
            torch.manual_seed(draw("change", settings.seed))
            part.change_network(classifier, options[part.name])
    assert classifier
    return classifier


def blank_classifier(model: Model | None, settings: Settings, recorded: ModelRecord, task: Task) -> Classifier | None:
    """What `apply_method` starts from when a run is loaded."""
    if settings.has_own_network:
        return None
    tower = model.tower if model and not settings.frozen else None
    return build_classifier(tower, settings, recorded.feature_width, len(task.classes))


def load_backbone(recorded: ModelRecord, settings: Settings, location: str | None = None) -> Model | None:
    """A fine-tuned run holds all its weights, so only its architecture is fetched."""
    if settings.has_own_network:
        return None
    model = load_model(
        location or recorded.name,
        option="--backbone",
        revision=None if location else recorded.revision,
        pretrained=settings.frozen,
        image_size=settings.image_size,
    )
    if recorded.preprocessing and recorded.preprocessing.get(POOLING) != model.preprocessing.get(POOLING):
        raise DgsplitsError(f"This run's head learnt from other features than {model.name} now gives. Train it again.")
    return model


def member_prefix(place: int) -> str:
    """What the names of one member's weights begin with, in an ensemble's file."""
    return f"members.{place}."


def load_weights(classifier: Classifier, path: Path, prefix: str = "") -> None:
    try:
        with safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (not a dict)
            classifier.load_state_dict({name.removeprefix(prefix): file.get_tensor(name) for name in names})
    except (SafetensorError, RuntimeError) as error:
        # torch's message gives the names at fault on the lines after its first.
        raise UnfitWeightsError(path, " ".join(str(error).split())[:400]) from error


def example_input(recorded: ModelRecord, settings: Settings) -> torch.Tensor:
    if settings.frozen:
        return torch.zeros(1, recorded.feature_width)
    return torch.zeros(1, 3, recorded.image_size, recorded.image_size)


@torch.no_grad()
def probe_outputs(classifier: Classifier, recorded: ModelRecord, settings: Settings) -> list[float]:
    """The logits of one fixed input, in fp32 and on the CPU, by which a later load knows the network for the same."""
    example = example_input(recorded, settings)
    example += torch.arange(example.numel()).sin().view(example.shape)
    bf16 = classifier.bf16
    classifier.bf16 = False
    try:
        return classifier.eval()(example)[0].tolist()
    finally:
        classifier.bf16 = bf16


def check_probe(classifier: Classifier, recorded: ModelRecord, settings: Settings, folder: Path) -> None:
    expected = recorded.probe_outputs
    if expected and not np.allclose(probe_outputs(classifier, recorded, settings), expected, rtol=1e-3, atol=1e-3):
        raise DgsplitsError(
            f"{' and '.join(recorded.changed_by)} no longer builds the network that {folder} trained: its outputs "
            "differ. Load the run with the code as it was."
        )
