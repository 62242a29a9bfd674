"""Models read by timm."""

import json

import timm

from dgsplits.encoders.checkpoint import Checkpoint
from dgsplits.encoders.model import Model, Tower


def load_timm(checkpoint: Checkpoint, image_size: int | None) -> Model:
    network = timm.create_model(f"local-dir:{checkpoint.folder}", pretrained=bool(checkpoint.weights), num_classes=0)
    if image_size and hasattr(network, "set_input_size"):
        network.set_input_size(img_size=(image_size, image_size))  # type: ignore[operator]
    settings = timm.data.resolve_model_data_config(network)
    return Model(
        name=checkpoint.name,
        revision=checkpoint.revision,
        weights_digest=checkpoint.weights_digest(),
        architecture=checkpoint.config,
        tower=Tower(network),
        text=None,
        preprocess=timm.data.create_transform(**settings),
        preprocessing={"library": "timm", **json.loads(json.dumps(settings))},
        image_size=settings["input_size"][-1],
        mean=settings["mean"],
        std=settings["std"],
    )
