from torch import nn


class ResNet(nn.Module):
    """Stands where DomainBed has a pretrained network. It takes images of any size."""

    n_outputs = 12

    def __init__(self, input_shape, hparams):
        super().__init__()
        self.network = nn.Sequential(
            nn.Conv2d(input_shape[0], 3, 3, stride=2), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(2), nn.Flatten()
        )
        self.activation = nn.Identity()

    def forward(self, images):
        return self.activation(self.network(images))


def Featurizer(input_shape, hparams):
    return ResNet(input_shape, hparams)


def Classifier(width, class_count, is_nonlinear=False):
    if is_nonlinear:
        return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, class_count))
    return nn.Linear(width, class_count)
