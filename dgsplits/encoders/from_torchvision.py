"""Models built by torchvision, such as AlexNet."""

import hashlib

import torchvision
from torch import nn

from dgsplits.encoders.model import Model, Tower
from dgsplits.errors import check_choice


def load_torchvision(name: str, pretrained: bool) -> Model:
    architecture = name.removeprefix("torchvision:")
    check_choice("torchvision model", architecture, torchvision.models.list_models(torchvision.models))
    # Both papers predate the V2 weights that torchvision now calls its default.
    weights = next(iter(torchvision.models.get_model_weights(architecture)))
    network = torchvision.models.get_model(architecture, weights=weights if pretrained else None)
    if hasattr(network, "aux_logits"):  # Inception would return a pair while training
        network.aux_logits = False
        network.AuxLogits = network.aux1 = network.aux2 = None
    head = [path for path, module in network.named_modules() if isinstance(module, nn.Linear)][-1]
    network.set_submodule(head, nn.Identity())
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    preprocess = weights.transforms()
    return Model(
        name=name,
        revision=weights.name,
        weights_digest=digest.hexdigest() if pretrained else None,
        architecture=architecture,
        tower=Tower(network),
        text=None,
        preprocess=preprocess,
        preprocessing={"library": "torchvision", "transform": " ".join(repr(preprocess).split())},
        image_size=preprocess.crop_size[0],
        mean=preprocess.mean,
        std=preprocess.std,
    )
