"""Each class after `ERM` has some of the habits of real algorithms that a host must cope with."""

import random

import numpy as np
import torch
from backpack import extend
from torch import nn
from torch.nn.functional import cross_entropy

from domainbed import networks
from domainbed.lib.misc import RunningMean

ALGORITHMS = ["ERM", "Pull"]


def get_algorithm_class(name):
    return globals()[name]


def joined(minibatches):
    inputs, labels = zip(*minibatches, strict=True)
    return torch.cat(inputs), torch.cat(labels)


class Algorithm(nn.Module):
    def __init__(self, input_shape, num_classes, num_domains, hparams):
        super().__init__()
        self.input_shape, self.hparams = input_shape, hparams

    def update(self, minibatches, unlabeled=None):
        raise NotImplementedError

    def predict(self, x):
        raise NotImplementedError


class ERM(Algorithm):
    def __init__(self, input_shape, num_classes, num_domains, hparams):
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.featurizer = networks.Featurizer(input_shape, hparams)
        self.classifier = networks.Classifier(self.featurizer.n_outputs, num_classes, hparams["nonlinear_classifier"])
        self.network = nn.Sequential(self.featurizer, self.classifier)
        self.renew_optimizer()

    def renew_optimizer(self):
        rates = {"lr": self.hparams["lr"], "weight_decay": self.hparams["weight_decay"]}
        self.optimizer = torch.optim.Adam(self.network.parameters(), **rates)

    def descend(self, loss):
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss.item()}

    def update(self, minibatches, unlabeled=None):
        inputs, labels = joined(minibatches)
        return self.descend(cross_entropy(self.predict(inputs), labels))

    def predict(self, x):
        return self.network(x)


class Pull(ERM):
    """A plain counter, a helper object, a buffer that grows, a new optimizer, and gradients kept between updates."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        print("Pull is ready.")
        assert type(self.featurizer) is networks.ResNet
        self.featurizer.activation = nn.Tanh()
        self.register_buffer("centre", torch.zeros(0))
        self.count, self.mean_loss = 0, RunningMean()

    def update(self, minibatches, unlabeled=None):
        inputs, labels = joined(minibatches)
        features = self.featurizer(inputs)
        self.centre = features.detach().mean(0) + (self.centre / 2 if self.count else 0)
        loss = cross_entropy(self.classifier(features), labels)
        loss = loss / self.mean_loss.add(loss.item())
        if self.count == self.hparams["pull_anneal_iters"]:
            self.renew_optimizer()
        if self.count >= self.hparams["pull_anneal_iters"]:
            weight = self.hparams["lambda"] * np.random.rand() * random.random() * torch.rand(()).cuda()
            loss = loss + weight.item() * (features - self.centre).square().mean()
        loss.backward()
        self.count += 1
        if self.count % self.hparams.get("accumulate", 3) == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()
        return {"loss": loss.item()}

    def train(self):
        self.network.train()

    def eval(self):
        self.network.eval()


class Lookahead(ERM):
    """Builds a featurizer at every update, and rebinds its parameters' data."""

    def update(self, minibatches, unlabeled=None):
        self.before = networks.Featurizer(self.input_shape, self.hparams).to(minibatches[0][0].device)
        self.before.load_state_dict(self.featurizer.state_dict())
        logged = super().update(minibatches)
        for new, old in zip(self.featurizer.parameters(), self.before.parameters(), strict=True):
            new.data = (new.data + old.data) / 2
        return logged


class Context(ERM):
    """Gives each image a fourth channel, made of the whole batch."""

    def __init__(self, input_shape, *others):
        super().__init__((input_shape[0] + 1, *input_shape[1:]), *others)

    def predict(self, x):
        shared = x.mean((0, 1), keepdim=True).expand(len(x), -1, -1, -1)
        return self.network(torch.cat([x, shared], 1))


class Noisy(ERM):
    def predict(self, x):
        logits = self.network(x)
        return logits + torch.randn_like(logits)


class PerRow(ERM):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.classifier = extend(self.classifier)
