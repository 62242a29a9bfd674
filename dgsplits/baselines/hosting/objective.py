"""`domainbed:NAME` as the objective of a method."""

import inspect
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
from dgsplits.baselines.hosting.names import PREFIX
from dgsplits.baselines.hosting.network import HostedClassifier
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
    takes_unlabeled: ClassVar[bool]

    @classmethod
    def changes_network(cls) -> bool:
        return True

    @classmethod
    def starts_after(cls, options: Any) -> int:
        waits = [getattr(options, key, None) for key in cls.hparams.read_keys if _WAIT_KEY.fullmatch(key)]
        return max((math.ceil(wait) for wait in waits if isinstance(wait, int | float)), default=0)

    @classmethod
    def host(
        cls, template: Classifier, settings: Settings, options: Options, input_shape: tuple[int, ...], source_count: int
    ) -> HostedClassifier:
        hparams = cls.hparams.of_run(settings, options)
        if not hparams.get("freeze_bn", True):  # before it had this key, DomainBed always froze BatchNorm
            template.free_batch_norm()
        arguments = (input_shape, template.head.out_features, source_count, hparams)
        supply = Supply(cls.name, cls.checkout, template, input_shape, settings.init == "random")
        return HostedClassifier(cls.checkout, supply, cls.kind, arguments, draw("change", settings.seed))

    def take_steps(self, model: Classifier, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        hosted = self.context.model.train()
        assert isinstance(hosted, HostedClassifier)
        minibatches = [(inputs.contiguous(), labels) for inputs, labels in batch.each_domain()]
        arguments = [minibatches, *([None] if self.takes_unlabeled else [])]
        # Fused attention has no second derivative.
        attention = sdpa_kernel(SDPBackend.MATH) if "create_graph=True" in self.hparams.source else nullcontext()
        with hosted.running("update", torch.initial_seed()), attention:
            return torch.tensor(_loss_in(hosted.algorithm.update(*arguments)), device=batch.labels.device)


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
    _refuse_other_interface(name, kind)
    hparams = Hparams(checkout, kind)
    members = {
        "name": name,
        "paper": "",
        "options_type": hparams.options_type,
        "checkout": checkout,
        "kind": kind,
        "digest": checkout.digest_of(kind),
        "hparams": hparams,
        "takes_unlabeled": _accepts(kind.update, 2),
    }
    return type(kind.__name__, (Hosted,), members)


def _refuse_other_interface(name: str, kind: Any) -> None:
    if not issubclass(kind, torch.nn.Module):
        raise DgsplitsError(f"{name} cannot be hosted: it is no torch module, as an `Algorithm` is.")
    expected = {
        "__init__": ("input_shape, num_classes, num_domains, hparams", _accepts(kind.__init__, 4)),
        "update": ("minibatches, unlabeled", _takes_minibatches(kind.update)),
        "predict": ("x", _accepts(kind.predict, 1)),
    }
    for method, (parameters, fits) in expected.items():
        if not fits:
            found = inspect.signature(getattr(kind, method))
            raise DgsplitsError(f"{name} cannot be hosted: its {method} takes {found}, not (self, {parameters}).")


def _takes_minibatches(update: Callable[..., Any]) -> bool:
    """The forks of SWAD and MIRO take the images and the labels apart."""
    takes_labels = list(inspect.signature(update).parameters)[2:3] == ["y"]
    return not takes_labels and (_accepts(update, 1) or _accepts(update, 2))


def _accepts(method: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(method).bind(*[None] * (count + 1))
    except TypeError:
        return False
    return True
