"""CoOp: learn the tokens that stand before every class's name, and nothing else."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from dgsplits.baselines.methods.base import Batch, Case, Context, Need, Objective, Options, Space, log_uniform
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError

_FIRST_DEVIATION = 0.02
_WARM_UP_FACTOR = 0.005


class CoopOptions(Options):
    tokens: PositiveInt = 16
    start: Literal["random", "a photo of a"] = "random"  # words bring their own number of tokens
    warm_up: NonNegativeInt = 25
    scaled = ("warm_up",)


class Coop(Objective):
    name = "coop"
    paper = "Zhou et al., Learning to Prompt for Vision-Language Models"
    options_type = CoopOptions
    needs = (Need.TEXT, Need.TEXT_TOWER, Need.PRETRAINED, Need.FIXED_HEAD, Need.EMBEDDINGS)

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__(options, context)
        assert context.text_tower
        self.text_tower = context.text_tower
        self.texts = [f"{words}." for words in context.class_words]
        if options.start != "random":
            self.prefix = nn.Parameter(self.text_tower.token_vectors(options.start))
        else:
            self.prefix = nn.Parameter(_FIRST_DEVIATION * torch.randn(options.tokens, self.text_tower.token_width))
        self._head: Tensor | None = None  # with its graph, so that a step needs one pass through the tower

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        values = {"frozen": True, "adapter": None, "optimizer": "sgd", "lr_schedule": "cosine"}
        return values | ({"lr": 2e-3, "weight_decay": 5e-4} if case.optimizer == "sgd" else {})

    @classmethod
    def search_ranges(cls, case: Case) -> Space:
        return {"lr": log_uniform(-3.5, -2)} if case.optimizer == "sgd" else {}

    def rate_factor(self, step: int) -> float:
        return _WARM_UP_FACTOR if step < self.options.warm_up else 1.0

    def take_steps(self, model: Classifier, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        head = self._encode_classes() if self._head is None else self._head
        loss = cross_entropy(model.features(batch.inputs) @ head.T, batch.labels)
        loss.backward()
        step_optimizer()
        self._head = self._encode_classes()
        model.head.weight.data.copy_(self._head.detach())  # so that scoring and loading need no text tower
        return loss.detach()

    def _encode_classes(self) -> Tensor:
        try:
            embeddings = self.text_tower.encode(self.texts, self.prefix)
        except DgsplitsError as error:
            raise DgsplitsError(f"{error} With coop.start=random, their number is the setting coop.tokens.") from error
        return self.text_tower.logit_scale * normalize(embeddings)
