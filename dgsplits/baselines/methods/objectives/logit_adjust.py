"""Logit adjustment: the loss supplies the classes' frequencies, so that the network need not learn them."""

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier


class LogitAdjustOptions(Options):
    strength: NonNegativeFloat = 1.0


class LogitAdjust(Objective):
    name = "logit-adjust"
    paper = "Menon et al., Long-Tail Learning via Logit Adjustment"
    options_type = LogitAdjustOptions

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        shares = self.context.class_shares
        assert shares is not None
        # At a share of 0, nothing would ever push a class's logit down, and it could win at test time.
        shares = shares.clamp(min=shares.where(shares > 0, 1).min())
        return cross_entropy(model(batch.inputs) + self.options.strength * shares.log(), batch.labels)
