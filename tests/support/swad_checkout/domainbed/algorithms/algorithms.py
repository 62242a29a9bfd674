import torch
import wandb
from domainbed import networks
from torch import nn
from torch.nn.functional import cross_entropy

wandb.init(project="stand-in")


class ERM(nn.Module):
    transforms = {}  # noqa: RUF012

    def __init__(self, input_shape, num_classes, num_domains, hparams):
        super().__init__()
        self.hparams = hparams
        self.featurizer = networks.Featurizer(input_shape, hparams)
        self.classifier = nn.Linear(self.featurizer.n_outputs, num_classes)
        self.optimizer = torch.optim.SGD(self.parameters(), hparams.lr)

    def loss_of(self, x, y, step):
        return cross_entropy(self.predict(torch.cat(x)), torch.cat(y), label_smoothing=self.hparams.smoothing)

    def update(self, x, y, **kwargs):
        loss = self.loss_of(x, y, kwargs["step"])
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        wandb.log({"loss": loss.item()})
        return {"loss": loss.item()}

    def predict(self, x):
        return self.classifier(self.featurizer(x))


class Late(ERM):
    """Reads one hyperparameter only at its third step."""

    def loss_of(self, x, y, step):
        pull = self.hparams.pull * step / self.hparams["total_steps"] * self.classifier.weight.square().sum()
        return (self.hparams["late_weight"] if step == 2 else 1) * super().loss_of(x, y, step) + pull
