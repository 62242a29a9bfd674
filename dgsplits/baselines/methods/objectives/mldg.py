"""MLDG, first order: a step on one domain should help on another."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgsplits.baselines.methods.base import Batch, Objective, Options, Space, log_uniform
from dgsplits.baselines.methods.objectives.gradient_tools import gradients, restored, trainable
from dgsplits.baselines.methods.objectives.pairs import cyclic_pairs
from dgsplits.baselines.modeling.classifier import Classifier


class MldgOptions(Options):
    beta: NonNegativeFloat = 1.0
    search: ClassVar[Space] = {"beta": log_uniform(-1, 1)}


class Mldg(Objective):
    name = "mldg"
    paper = "Li et al., Learning to Generalize: Meta-Learning for Domain Generalization"
    options_type = MldgOptions
    min_domains = 2

    def draw(self, batch: Batch) -> list[tuple[int, int]]:
        return cyclic_pairs(self.context.generator(batch.step), batch.domain_count)

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        inputs = batch.by_domain(batch.inputs)
        labels = batch.by_domain(batch.labels)
        parameters = trainable(model)
        beta = self.options.beta
        pairs = self.draw(batch)
        totals = [torch.zeros_like(parameter) for parameter in parameters]
        losses = []
        for first, second in pairs:
            inner = cross_entropy(model(inputs[first]), labels[first])
            for parameter, total, gradient in zip(parameters, totals, gradients(inner, parameters), strict=True):
                total.add_(gradient)
                parameter.grad = gradient
            with restored(model):
                self.context.make_optimizer(parameters).step()
                outer = cross_entropy(model(inputs[second]), labels[second])
                torch._foreach_add_(totals, gradients(outer, parameters), alpha=beta)
            losses.append((inner + beta * outer).detach())
        for parameter, total in zip(parameters, totals, strict=True):
            parameter.grad = total.div_(len(pairs))
        return torch.stack(losses).mean()
