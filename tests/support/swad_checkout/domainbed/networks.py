import absent_clip
import torch
from domainbed.lib.transformer import Transformer
from torch import nn


class ResNet(nn.Module):
    """It starts from weights and statistics that no seed changes, and always freezes its BatchNorm."""

    n_outputs = 12

    def __init__(self, input_shape, hparams):
        super().__init__()
        self.network = nn.Sequential(nn.Conv2d(3, 3, 3, stride=2), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(2))
        self.gain = hparams["gain"]
        generator = torch.Generator().manual_seed(hparams.release)
        for value in self.network.state_dict().values():
            if value.is_floating_point():
                value.copy_(torch.rand(value.shape, generator=generator) / 4)

    def forward(self, images):
        return self.gain * self.network(images).flatten(1)

    def train(self, mode=True):
        super().train(mode)
        self.network[1].eval()


def Featurizer(input_shape, hparams):
    others = {"clip": absent_clip.load, "transformer": Transformer}
    return others.get(hparams.get("model"), ResNet)(input_shape, hparams)
