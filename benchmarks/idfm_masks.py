"""Find what in frozen `idfm` raises CWDG accuracy, by taking its parts away.

Usage: python -m benchmarks.idfm_masks CWDG_RELEASE OUT
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgsplits import baselines
from dgsplits._utils.text import percent, plain_table
from dgsplits.baselines import Batch, Context, Objective
from dgsplits.baselines.modeling.classifier import Classifier

SHARE = 0.33
OPTIMIZERS = ("adam", "sgd")


@baselines.register
class RandomMasks(Objective):
    """Each domain has a fixed random mask, which knows nothing of the features."""

    name = "random-masks"

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.masks = torch.rand(context.domain_count, context.model.head.in_features) > SHARE

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        features = model.features(batch.inputs)
        return cross_entropy(model.head(features * self.masks[self.owners(batch)]), batch.labels)

    def owners(self, batch: Batch) -> Tensor:
        return batch.domains


@baselines.register
class ShuffledMasks(RandomMasks):
    """The same masks, dealt to the rows at random, so that a mask no longer tells the domain."""

    name = "shuffled-masks"

    def owners(self, batch: Batch) -> Tensor:
        return batch.domains[torch.randperm(len(batch.domains))]


@baselines.register
class DomainBiases(Objective):
    """No mask, but in training the logits get a bias for each domain, as quick to learn as the head is."""

    name = "domain-biases"

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        self.biases = nn.Parameter(torch.zeros(context.domain_count, context.model.head.out_features))

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        length = model.head.in_features**0.5  # of a frozen run's features
        return cross_entropy(model(batch.inputs) + length * self.biases[batch.domains], batch.labels)


def mean_accuracy(release: str, method: str, optimizer: str, out: Path) -> str:
    folder = out / optimizer / method
    for seed in range(3):
        settings = {"frozen": True, "steps": 500, "eval_every": 50, "optimizer": optimizer, "seed": seed}
        baselines.train(release, method, folder / f"seed-{seed}", **settings)
    cell = next(cell for cell in baselines.table(folder).cells if cell.table == "cwdg")
    return f"{percent(cell.mean)} ± {percent(cell.standard_error)}"


def main(release: str, out: str) -> None:
    rows = [
        [method, *(mean_accuracy(release, method, optimizer, Path(out)) for optimizer in OPTIMIZERS)]
        for method in ("erm", "idfm", RandomMasks.name, ShuffledMasks.name, DomainBiases.name)
    ]
    print(plain_table(["method", *OPTIMIZERS], rows, "pipe"))


if __name__ == "__main__":
    main(*sys.argv[1:])
