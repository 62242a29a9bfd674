"""The small network that DomainBed uses for its MNIST datasets."""

from torch import nn
from torchvision import transforms

from dgsplits.encoders.model import Model, Tap, Tower
from dgsplits.errors import DgsplitsError


class MnistTower(Tower):
    def __init__(self) -> None:
        stages = [
            nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.ReLU(), nn.GroupNorm(8, outputs))
            for inputs, outputs, stride in ((3, 64, 1), (64, 128, 2), (128, 128, 1), (128, 128, 1))
        ]
        super().__init__(nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten()))

    def taps(self) -> list[Tap]:
        return [Tap(stage, 1) for stage in list(self.network.children())[:4]]


def load_mnist_cnn(pretrained: bool) -> Model:
    if pretrained:
        raise DgsplitsError("it has no pretrained weights; train it with --init random")
    return Model(
        name="mnist-cnn",
        revision=None,
        weights_digest=None,
        architecture="mnist-cnn",
        tower=MnistTower(),
        text=None,
        preprocess=transforms.Compose([transforms.Resize((28, 28)), transforms.ToTensor()]),
        preprocessing={"library": "dgsplits", "size": 28},
        image_size=28,
        mean=(0.0, 0.0, 0.0),
        std=(1.0, 1.0, 1.0),
    )
