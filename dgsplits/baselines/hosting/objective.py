"""`domainbed:NAME` as the objective of a method."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from dgsplits._utils.seeding import draw
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.checkout import Checkout, current_checkout
from dgsplits.baselines.hosting.featurizer import Supply
from dgsplits.baselines.hosting.hparams import Hparams
from dgsplits.baselines.hosting.interface import refuse_other_interface, update_arguments
from dgsplits.baselines.hosting.names import PREFIX
from dgsplits.baselines.hosting.network import HostedClassifier
from dgsplits.baselines.hosting.task import Task
from dgsplits.baselines.methods.base import Batch, Objective, Options
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.errors import DgsplitsError

# The names by which DomainBed's algorithms count the steps before their main phase.
_WAIT_KEY = re.compile(r"iters|linear_steps|.*(anneal|burn_?in|warm_?up)_(iters|steps)")


class Hosted(Objective):
    """The algorithm is the run's whole network, and steps its own optimizers. The Trainer's has nothing to step."""

    can_compile = False
    waits_for_device = True  # an `update` returns its losses as Python numbers
    checkout: ClassVar[Checkout]
    kind: ClassVar[type]
    digest: ClassVar[str]  # of the code that it rests on
    hparams: ClassVar[Hparams]

    @classmethod
    def changes_network(cls) -> bool:
        return True

    @classmethod
    def starts_after(cls, options: Any) -> int:
        waits = [getattr(options, key, None) for key in cls.hparams.class_keys if _WAIT_KEY.fullmatch(key)]
        return max((math.ceil(wait) for wait in waits if isinstance(wait, int | float)), default=0)

    @classmethod
    def host(
        cls, template: Classifier | None, settings: Settings, options: Options, input_shape: tuple[int, ...], task: Task
    ) -> HostedClassifier:
        """With a `template`, copies of that take the place of its featurizers."""
        values = cls.hparams.of_run(settings, options, task)
        arguments = (input_shape, len(task.classes), len(task.sources), values)
        supply = Supply(cls.name, cls.checkout, template, input_shape, settings.init == "random") if template else None
        more, named = cls.hparams.further_arguments(values, settings, task)

        def build(*usual: Any) -> Any:
            return cls.kind(*usual, *more, **named)

        try:
            return HostedClassifier(cls.name, cls.checkout, supply, build, arguments, draw("change", settings.seed))
        except DgsplitsError as error:
            if not (error.__cause__ and (setting := cls.hparams.unknown_dataset(values, task))):
                raise
            raise DgsplitsError(
                f"{str(error).rstrip('.')}. Its code never names the dataset {task.dataset!r}. "
                f"To take the choices that it makes for another, give --set {setting}=NAME, such as PACS."
            ) from error

    def take_steps(self, model: Classifier, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        hosted = self.context.model.train()
        assert isinstance(hosted, HostedClassifier)
        minibatches = [(inputs.contiguous(), labels) for inputs, labels in batch.each_domain()]
        values, named = update_arguments(self.kind, minibatches, batch.step)
        # Fused attention has no second derivative.
        attention = sdpa_kernel(SDPBackend.MATH) if "create_graph=True" in self.hparams.class_source else nullcontext()
        with hosted.running("update", torch.initial_seed()), attention:
            return torch.tensor(_loss_in(hosted.algorithm.update(*values, **named)), device=batch.labels.device)


def _loss_in(logged: Any) -> float:
    """Only to be logged, and to stop a run that has diverged."""
    values = logged if isinstance(logged, Mapping) else {}
    losses = [values[key] for key in ("loss", "total_loss", *values) if key in values and "loss" in key]
    return float(torch.as_tensor(losses[0]).detach().float().mean()) if losses else 0.0


def hosted_objective(name: str) -> type[Hosted]:
    """Of the checkout that was opened last."""
    checkout = current_checkout()
    if checkout is None:
        raise DgsplitsError(f"{name} is a class of your DomainBed checkout. Give that folder with --domainbed.")
    return _objective_of(checkout, checkout.algorithm(name.partition(":")[2]))


@lru_cache(maxsize=128)
def _objective_of(checkout: Checkout, kind: Any) -> type[Hosted]:
    name = f"{PREFIX}:{kind.__name__}"
    hparams = Hparams(checkout, kind)
    refuse_other_interface(name, kind, hparams.construction.is_given_more)
    members = {
        "name": name,
        "paper": "",
        "options_type": hparams.options_type,
        "checkout": checkout,
        "kind": kind,
        "digest": hparams.code.digest,
        "hparams": hparams,
    }
    return type(kind.__name__, (Hosted,), members)
