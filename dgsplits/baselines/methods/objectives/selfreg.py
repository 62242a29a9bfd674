"""SelfReg: pull a row's logits and features towards those of other rows of its class, and of their mixes."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from dgsplits.baselines.methods.base import Batch, Context, Objective
from dgsplits.baselines.methods.objectives.draws import sent
from dgsplits.baselines.modeling.classifier import Classifier

_FEATURE_WEIGHT = 0.3


class SelfReg(Objective):
    name = "selfreg"
    paper = "Kim et al., SelfReg: Self-supervised Contrastive Regularization for Domain Generalization"
    min_batch = 2

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        width = context.model.head.in_features
        hidden = width if width == 2048 else 2 * width
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([width, hidden, hidden, width]):
            norm = nn.BatchNorm1d(outputs, affine=False, track_running_stats=False)
            layers += [nn.Linear(inputs, outputs), norm, nn.ReLU()]
        self.projection = nn.Sequential(*layers[:-1]).requires_grad_(False)  # DomainBed never trains it

    def draw(self, batch: Batch) -> tuple[float, Tensor, Tensor]:
        """The first partner's share of a mix, and each row's two partners."""
        generator = self.context.generator(batch.step)
        labels = batch.labels
        shuffles = sent(generator.random((2, len(labels))).argsort(kind="stable"), labels)
        # Sorted by class, the rows of a shuffle line up with their classmates among the batch's sorted rows.
        by_class = shuffles.gather(1, labels[shuffles].argsort(stable=True))
        first, second = by_class[:, labels.argsort(stable=True).argsort()]
        return generator.beta(0.5, 0.5), first, second

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        share, first, second = self.draw(batch)

        def pull(own: Tensor, targets: Tensor) -> Tensor:
            mixed = share * targets[first] + (1 - share) * targets[second]
            return share * mse_loss(own, targets[first]) + (1 - share) * mse_loss(own, mixed)

        features = model.features(batch.inputs)
        logits = model.head(features)
        loss = cross_entropy(logits, batch.labels)
        penalty = pull(logits, logits) + _FEATURE_WEIGHT * pull(features, self.projection(features))
        return loss + loss.detach().clamp(max=1) * penalty
