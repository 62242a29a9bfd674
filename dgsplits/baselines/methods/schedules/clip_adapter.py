"""CLIP-Adapter: mix the embedding with a small network's view of it, under the fixed text head."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from dgsplits.baselines.methods.base import Case, Need, Options, Schedule
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.encoders.model import Tower


class ClipAdapterOptions(Options):
    share: Annotated[float, Field(gt=0, le=1)] = 0.2
    reduction: PositiveInt = 4  # the embedding's width over the hidden layer's


class Mixture(Tower):
    def __init__(self, width: int, hidden: int, share: float) -> None:
        down = nn.Linear(width, hidden, bias=False)
        up = nn.Linear(hidden, width, bias=False)
        super().__init__(nn.Sequential(down, nn.ReLU(), up, nn.ReLU()))
        self.share = share

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.share * self.network(embeddings) + (1 - self.share) * embeddings


class ClipAdapter(Schedule):
    name = "clip-adapter"
    paper = "Gao et al., CLIP-Adapter: Better Vision-Language Models with Feature Adapters"
    options_type = ClipAdapterOptions
    needs = (Need.TEXT, Need.PRETRAINED, Need.FIXED_HEAD, Need.EMBEDDINGS)

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        return {"frozen": True, "adapter": None}

    @classmethod
    def change_network(cls, model: Classifier, options: Any) -> None:
        width = model.head.in_features
        model.backbone = Mixture(width, max(1, width // options.reduction), options.share)
