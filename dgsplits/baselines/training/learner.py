"""What a step works on: the classifier and the objective, as one module."""

from collections.abc import Callable

from torch import Tensor, nn

from dgsplits.baselines.methods.base import Batch, Objective, check_loss
from dgsplits.baselines.modeling.classifier import Classifier


class Learner(nn.Module):
    """The Trainer's model, and all that a checkpoint holds: the classifier, and the objective's own state.

    It lists its layers and weights once, since walking them at each step costs as much as a small network's pass.
    """

    def __init__(self, classifier: Classifier, objective: Objective) -> None:
        super().__init__()
        self.classifier = classifier
        self.objective = objective
        self.weights = list(self.parameters())
        self.layers = list(self.modules())
        self._modes_in_training: list[bool] = []

    def forward(self, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        loss = self.objective.take_steps(self.classifier, batch, step_optimizer)
        check_loss(loss, self.objective.take_steps)
        return loss

    def resume_training_mode(self) -> None:
        """`train()`, if an evaluation or a method has switched any layer since the last call."""
        if self._modes() != self._modes_in_training:
            self.train()
            self._modes_in_training = self._modes()

    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.weights if weight.grad is not None]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for weight in self.weights:
            weight.grad = None

    def _modes(self) -> list[bool]:
        return [layer.training for layer in self.layers]
