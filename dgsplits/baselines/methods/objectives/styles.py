"""MixStyle and DSU: in training, change the mean and the deviation of each channel of an image's feature maps."""

from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from dgsplits.baselines.methods.base import Batch, Context, Need, Objective, Options
from dgsplits.baselines.methods.objectives.draws import sent
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.encoders.model import Tap, Tower
from dgsplits.errors import DgsplitsError

_LEAST_VARIANCE = 1e-6


class RestylingOptions(Options):
    probability: Annotated[float, Field(ge=0, le=1)] = 0.5  # for each layer, at each step


class Restyling(Objective):
    needs = (Need.OWN_LAYERS,)
    min_batch = 2
    route = "plain"  # a compiled pass would miss its hooks

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.taps = self.places(context.model.backbone)
        if not self.taps:
            raise DgsplitsError(
                f"{self.name} finds no stages in this --backbone. Use a transformer, a ResNet or a timm model."
            )

    def places(self, backbone: Tower) -> list[Tap]:
        raise NotImplementedError

    def restyle(self, maps: Tensor, generator: np.random.Generator) -> Tensor:
        """The axes of `maps` are images, channels and positions."""
        raise NotImplementedError

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        generator = self.context.generator(batch.step)
        with ExitStack() as hooks:
            for tap in self.taps:
                hook = partial(self._maybe_restyle, tap.channel_axis, generator)
                hooks.enter_context(tap.module.register_forward_hook(hook))
            return super().loss(model, batch)

    def _maybe_restyle(
        self, channel_axis: int, generator: np.random.Generator, module: nn.Module, inputs: Any, output: Any
    ) -> Any:
        if isinstance(output, tuple):
            return self._maybe_restyle(channel_axis, generator, module, inputs, output[0]), *output[1:]
        axis = channel_axis if output.dim() == 4 else -1
        maps = output.movedim(axis, 1)
        has_deviation = maps.shape[2:].numel() > 1
        if generator.random() >= self.options.probability or not has_deviation:
            return output
        restyled = self.restyle(maps.flatten(2).float(), generator)
        return torch.empty_like(output).copy_(restyled.reshape(maps.shape).movedim(1, axis))  # in its type and layout


def _mean_and_deviation(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(values, axis, keepdim=True)
    return mean, (variance + _LEAST_VARIANCE).sqrt()


class MixStyleOptions(RestylingOptions):
    alpha: PositiveFloat = 0.1
    stages: Annotated[PositiveInt, Field(le=3)] = 3  # counted from the first


class MixStyle(Restyling):
    name = "mixstyle"
    paper = "Zhou et al., Domain Generalization with MixStyle"
    options_type = MixStyleOptions

    def places(self, backbone: Tower) -> list[Tap]:
        """Never the last stage, whose means are the features that give the class."""
        return backbone.taps()[-4:-1][: self.options.stages]

    def restyle(self, maps: Tensor, generator: np.random.Generator) -> Tensor:
        mean, deviation = _mean_and_deviation(maps.detach(), 2)
        shares = sent(generator.beta(self.options.alpha, self.options.alpha, len(maps)), maps).float().view(-1, 1, 1)
        partners = sent(generator.permutation(len(maps)), maps)
        new_mean, new_deviation = (statistic[partners].lerp(statistic, shares) for statistic in (mean, deviation))
        return (maps - mean) / deviation * new_deviation + new_mean


class Dsu(Restyling):
    name = "dsu"
    paper = "Li et al., Uncertainty Modeling for Out-of-Distribution Generalization"
    options_type = RestylingOptions

    def places(self, backbone: Tower) -> list[Tap]:
        stages = backbone.taps()
        return list(dict.fromkeys(backbone.stem() + stages)) if stages else []

    def restyle(self, maps: Tensor, generator: np.random.Generator) -> Tensor:
        mean, deviation = _mean_and_deviation(maps, 2)
        new_mean, new_deviation = (
            statistic + torch.randn_like(statistic) * _mean_and_deviation(statistic, 0)[1]
            for statistic in (mean, deviation)
        )
        return (maps - mean) / deviation * new_deviation + new_mean
