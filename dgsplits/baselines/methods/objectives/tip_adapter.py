"""Tip-Adapter: add to the zero-shot logits each class's likeness to a few of its training images."""

from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from dgsplits.baselines.methods.base import Case, Need, Objective, Options, RowFeatures, SourceFeatures
from dgsplits.baselines.modeling.classifier import Classifier

# For alpha and for beta. The authors have a range for each dataset, and this spans them all.
_GRID = np.geomspace(0.1, 50, 40).tolist()


class TipAdapterOptions(Options):
    shots: PositiveInt = 16  # keys for each class
    alpha: NonNegativeFloat | None = None  # the cache's weight. This and beta are chosen on validation, unless given
    beta: PositiveFloat | None = None  # its sharpness


class CachedHead(nn.Module):
    keys: Tensor
    key_weights: Tensor
    alpha: Tensor
    beta: Tensor

    def __init__(self, text_head: nn.Linear, shots: int) -> None:
        super().__init__()
        self.text_head = text_head
        self.register_buffer("keys", torch.zeros(text_head.out_features, shots, text_head.in_features))
        self.register_buffer("key_weights", torch.zeros(text_head.out_features, shots))
        self.register_buffer("alpha", torch.zeros(()))
        self.register_buffer("beta", torch.zeros(()))

    def distances(self, features: Tensor) -> Tensor:
        return 1 - torch.einsum("nf,csf->ncs", features, self.keys)

    def votes(self, distances: Tensor, beta: Tensor | float) -> Tensor:
        return (torch.exp(-beta * distances) * self.key_weights).sum(2)

    def forward(self, features: Tensor) -> Tensor:
        return self.text_head(features) + self.alpha * self.votes(self.distances(features), self.beta)


class TipAdapter(Objective):
    name = "tip-adapter"
    paper = "Zhang et al., Tip-Adapter: Training-free Adaption of CLIP for Few-shot Classification"
    options_type = TipAdapterOptions
    needs = (Need.TEXT, Need.PRETRAINED, Need.FIXED_HEAD, Need.EMBEDDINGS, Need.VALIDATION)
    uses_gradients = False

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"frozen": True, "adapter": None}

    @classmethod
    def change_network(cls, model: Classifier, options: Any) -> None:
        model.head = CachedHead(model.head, options.shots)  # type: ignore[assignment]

    def refit(self, model: Classifier, features: SourceFeatures) -> dict[str, Any]:
        head = model.head
        assert isinstance(head, CachedHead)
        self._fill_cache(head, features("train"))
        alpha, beta = self._search(head, features("validation"))
        head.alpha.fill_(alpha)
        head.beta.fill_(beta)
        return {"alpha": alpha, "beta": beta}

    def _fill_cache(self, head: CachedHead, rows: RowFeatures) -> None:
        generator = self.context.generator(0)
        shots = self.options.shots
        for label in np.unique(rows.labels):
            chosen = generator.permutation(np.flatnonzero(rows.labels == label))[:shots]
            head.keys[label, : len(chosen)] = torch.from_numpy(rows.features[chosen])
            head.key_weights[label, : len(chosen)] = shots / len(chosen)  # a rare class votes as loudly as the others

    def _search(self, head: CachedHead, rows: RowFeatures) -> tuple[float, float]:
        """The first pair with the best mean accuracy over the domains."""
        alphas = _GRID if self.options.alpha is None else [self.options.alpha]
        betas = _GRID if self.options.beta is None else [self.options.beta]
        features = torch.from_numpy(rows.features).to(head.keys)
        zero_shot = head.text_head(features)
        distances = head.distances(features)
        row_weights = 1 / np.bincount(rows.domains)[rows.domains]
        scores = {}
        for beta in betas:
            votes = head.votes(distances, beta)
            for alpha in alphas:
                guesses = (zero_shot + alpha * votes).argmax(1).cpu().numpy()
                scores[alpha, beta] = round(row_weights[guesses == rows.labels].sum(), 9)
        return max(scores, key=scores.__getitem__)
