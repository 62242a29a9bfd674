"""What a method is made of: an objective, a parameter schedule, a weight average and a test-time adaptation."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgsplits._utils.seeding import draw
from dgsplits.baselines.modeling.classifier import Classifier
from dgsplits.encoders.text_tower import TextTower
from dgsplits.errors import DgsplitsError

Space = dict[str, Callable[[float], Any]]
Route = Literal["plain", "compiled", "graphs"]  # of the backbone's training pass, from the safest to the fastest


class Options(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """A part's typed settings, set with `--set NAME.KEY=VALUE`."""

    scaled: ClassVar[tuple[str, ...]] = ()  # step counts whose defaults shrink and grow with --steps
    search: ClassVar[Space] = {}  # for random search: from a uniform draw in [0, 1) to a value


def log_uniform(low: float, high: float, base: float = 10, kind: type = float) -> Callable[[float], Any]:
    """A search range whose exponent is uniform.

    Args:
        low: The least exponent.
        high: The greatest exponent.
        base: What is raised to it.
        kind: `int` rounds a value down.

    Returns:
        A function from a uniform draw in [0, 1) to a value.

    Example:
        >>> dgsplits.baselines.log_uniform(-3, -1)(0.5)
        0.01
    """
    return lambda share: kind(base ** (low + share * (high - low)))


def between(low: float, high: float, kind: type = float) -> Callable[[float], Any]:
    """A uniform search range.

    Args:
        low: The least value.
        high: The bound above, which is never drawn.
        kind: `int` rounds a value down.

    Returns:
        A function from a uniform draw in [0, 1) to a value.

    Example:
        >>> dgsplits.baselines.between(100, 200, kind=int)(0.5)
        150
    """
    return lambda share: kind(low + share * (high - low))


def like_network_rate(share: float) -> float:
    """Stands in a search for the range of the network's own rate, which depends on the optimizer."""
    return log_uniform(-5, -3.5)(share)


def one_of(*choices: Any) -> Callable[[float], Any]:
    """A search among a few values, each as likely.

    Args:
        *choices: The values.

    Returns:
        A function from a uniform draw in [0, 1) to a value.

    Example:
        >>> dgsplits.baselines.one_of("tanh", "relu")(0.5)
        'relu'
    """
    return lambda share: choices[int(share * len(choices))]


def is_mnist(dataset: str | None) -> bool:
    return bool(dataset and dataset.endswith("_mnist"))


@dataclass(frozen=True)
class Batch:
    """Equally many rows from each of the step's domains, one domain after another, unless it has `row_domains`."""

    inputs: Tensor
    labels: Tensor
    domain_count: int  # in this batch
    step: int  # the number of updates made so far
    drawn_domains: Tensor | None = None  # under `domains_per_step`
    ids: Sequence[str] = ()  # each row's, as in the release
    rows: Tensor | None = None  # each row's place in the context's `ids`
    second_view: Tensor | None = None  # the same images augmented anew, under `Need.TWO_VIEWS`
    row_domains: Tensor | None = None  # where `sampling` mixes the domains

    @property
    def domain_ids(self) -> Tensor:
        """The place of each of the batch's domains among all the run's sources."""
        self._require_blocks()
        if self.drawn_domains is None:
            return torch.arange(self.domain_count, device=self.labels.device)
        return self.drawn_domains

    @property
    def domains(self) -> Tensor:
        """The same for each row."""
        if self.row_domains is not None:
            return self.row_domains
        return self.domain_ids.repeat_interleave(len(self.labels) // self.domain_count)

    def each_domain(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The inputs and the labels of one domain after another."""
        return zip(self.by_domain(self.inputs), self.by_domain(self.labels), strict=True)

    def by_domain(self, rows: Tensor) -> Tensor:
        self._require_blocks()
        return rows.unflatten(0, (self.domain_count, -1))

    def domain_losses(self, logits: Tensor) -> Tensor:
        return self.by_domain(cross_entropy(logits, self.labels, reduction="none")).mean(1)

    def _require_blocks(self) -> None:
        if self.row_domains is not None:
            raise DgsplitsError("The method cuts its batch by domain, which needs --set sampling=domains.")


@dataclass(frozen=True)
class RowFeatures:
    """What the head sees of some rows, without augmentation, and the index of each one's class and domain."""

    features: np.ndarray
    labels: np.ndarray
    domains: np.ndarray


SourceFeatures = Callable[[Literal["train", "validation"]], RowFeatures]


@dataclass(frozen=True)
class Context:
    """What a part may know of its run."""

    model: Classifier
    domain_count: int  # of all the sources, of which a batch may hold fewer
    steps: int
    lr: float
    seed: int
    example: Tensor  # one input, for finding shapes
    make_optimizer: Callable[[Iterable[Any]], torch.optim.Optimizer]
    class_embeddings: Tensor | None = None
    logit_scale: float | None = None
    class_shares: Tensor | None = None  # of a batch, on average
    ids: Sequence[str] = ()  # of all the training rows
    cell_shares: Tensor | None = None  # as `class_shares`, with a line for each source
    text_tower: TextTower | None = None  # frozen and on the device, under `Need.TEXT_TOWER`
    class_words: Sequence[str] = ()  # what stands for each class in a prompt

    def generator(self, step: int) -> np.random.Generator:
        """The same in every process, and after a resume."""
        return np.random.default_rng(draw("method", self.seed, step))


class Need(StrEnum):
    """What a part needs of its run. Each flag equals its string, which a plugin may give in its place."""

    TEXT = "text"  # a text tower, and the head that it gives
    TEXT_TOWER = "text tower"  # the tower itself, to run in training
    PRETRAINED = "pretrained"
    BACKBONE = "backbone"  # one that trains, or an adapter
    FEATURES = "features"  # as BACKBONE, or a bottleneck
    OWN_LAYERS = "own layers"  # the backbone itself, never an adapter
    EMBEDDINGS = "embeddings"  # a frozen backbone's, with no adapter
    VALIDATION = "validation"  # rows, whatever the selection rule
    TWO_VIEWS = "two views"  # of each image, augmented independently
    FIXED_HEAD = "fixed head"
    TRAINED_HEAD = "trained head"


@dataclass(frozen=True)
class Case:
    """What a part's defaults and search ranges may depend on."""

    dataset: str | None  # the name of a known dataset
    recipe: str
    frozen: bool
    optimizer: str

    @property
    def tunes_with_adam(self) -> bool:
        """Whether Adam or AdamW trains the backbone, which is what most papers chose their settings for."""
        return not self.frozen and self.optimizer != "sgd"


class Part:
    name: ClassVar[str]
    paper: ClassVar[str] = ""
    options_type: ClassVar[type[Options]] = Options
    min_domains: ClassVar[int] = 1
    min_batch: ClassVar[int] = 1
    needs: ClassVar[tuple[Need | str, ...]] = ()
    unsearched: ClassVar[tuple[str, ...]] = ()  # shared settings that a random search must leave at their defaults
    route: ClassVar[Route | None] = None  # the fastest that is safe for it, where `safe_route` would misjudge that

    @classmethod
    def defaults(cls, case: Case) -> dict[str, Any]:
        """Settings that this part changes, keyed as `--set` keys them."""
        return {}

    @classmethod
    def search_ranges(cls, case: Case) -> Space:
        """Ranges that take the place of the shared ones and of its options' own, keyed as `--set` keys them."""
        return {}

    @classmethod
    def needs_equal_domains(cls) -> bool:
        """Whether a batch must hold equally many rows of each of its domains."""
        return cls.min_domains > 1

    @classmethod
    def starts_after(cls, options: Any) -> int:
        """The number of updates before the part first does what sets it apart."""
        return 0

    @classmethod
    def change_network(cls, model: Classifier, options: Any) -> None:
        """Add, wrap or replace layers of `model`. Called before training, and again by `load_run`."""

    @classmethod
    def changes_network(cls) -> bool:
        return cls.overrides("change_network")

    @classmethod
    def overrides(cls, *names: str) -> bool:
        return any(name in vars(kind) for kind in cls.__mro__ if kind.__module__ != __name__ for name in names)

    @classmethod
    def safe_route(cls) -> Route:
        """CUDA graphs replay one forward and one backward pass, of fixed layers and a fixed set of parameters."""
        is_plain_kind = not cls.overrides("backward", "take_steps", "before_step", "change_network")
        return cls.route or ("graphs" if is_plain_kind else "compiled")


def check_loss(loss: object, source: Callable[..., Any], needs_gradient: bool = False) -> None:
    """`source` returned it. No value is read, so nothing waits for the device."""
    if not isinstance(loss, Tensor):
        fault = f"must return the loss as a tensor, but returned {type(loss).__name__}."
    elif loss.numel() != 1:
        fault = f"must return a single number, but returned the shape {tuple(loss.shape)}. Reduce it, as with .mean()."
    elif needs_gradient and not loss.requires_grad:
        fault = "returned a number with no gradient. Compute it from the model's outputs, and do not detach it."
    else:
        return
    code = inspect.unwrap(source).__code__
    raise DgsplitsError(f"{code.co_qualname} at {code.co_filename}:{code.co_firstlineno} {fault}")


class Objective(Part, nn.Module):
    """Plain cross-entropy. Override `loss`, or `backward` for a method with several passes."""

    name = "erm"
    paper = "Gulrajani and Lopez-Paz, In Search of Lost Domain Generalization"
    uses_gradients: ClassVar[bool] = True  # if not, `refit` is all of its training
    can_compile: ClassVar[bool] = True  # a compiled backbone has no second derivative
    waits_for_device: ClassVar[bool] = False  # its step reads values back, so its loss may as well be tested at once

    def __init__(self, options: Any, context: Context) -> None:
        super().__init__()
        self.options, self.context = options, context

    @classmethod
    def safe_route(cls) -> Route:
        return super().safe_route() if cls.can_compile else "plain"

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        return cross_entropy(model(batch.inputs), batch.labels)

    def backward(self, model: Classifier, batch: Batch) -> Tensor:
        """Leave the gradients in `.grad`, and return the loss."""
        loss = self.loss(model, batch)
        check_loss(loss, self.loss, needs_gradient=True)
        loss.backward()
        return loss.detach()

    def take_steps(self, model: Classifier, batch: Batch, step_optimizer: Callable[[], None]) -> Tensor:
        """For a method that steps within one update. `step_optimizer` applies the gradients so far, and clears them.

        Any that are left at the end are applied too.
        """
        loss = self.backward(model, batch)
        check_loss(loss, self.backward)
        return loss

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The objective's own parameters, for the run's one optimizer."""
        parameters = list(self.parameters())
        return [{"params": parameters}] if parameters else []

    def resets_optimizer(self, step: int) -> bool:
        return False

    def rate_factor(self, step: int) -> float:
        """What every learning rate is multiplied by at this step."""
        return 1.0

    @classmethod
    def retrains(cls, options: Any) -> bool:
        """Whether to start again, on the training and validation rows, for as many steps as were selected."""
        return False

    def refit(self, model: Classifier, features: SourceFeatures) -> dict[str, Any] | None:
        """Change the selected weights in place, without gradients. Return what was chosen, for result.json."""
        return None


class Schedule(Part):
    """Everything trains, always. Override `before_step` to set `requires_grad`."""

    name = "all"

    def __init__(self, options: Any, context: Context) -> None:
        self.options = options

    def before_step(self, model: Classifier, step: int) -> None:
        pass
