"""How much of CWDG is only each domain's mix of classes.

dgsplits leaderboard --method domain-prior --plugin benchmarks/domain_prior.py
"""

from torch.nn.functional import cross_entropy, one_hot

from dgsplits.baselines import Objective, register

SMOOTHING = 0.1


@register
class DomainPrior(Objective):
    """The loss supplies the classes' counts in each domain's part of the batch, so the network need not learn them."""

    name = "domain-prior"

    def loss(self, model, batch):
        logits = model(batch.inputs)
        shares_domain = batch.domains[:, None] == batch.domains
        counts = shares_domain.float() @ one_hot(batch.labels, logits.shape[1]).float()
        return cross_entropy(logits + (counts + SMOOTHING).log(), batch.labels)
