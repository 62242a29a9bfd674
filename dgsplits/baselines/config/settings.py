"""The settings that every method has. Those of a single part live with that part."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from dgsplits._utils import seeding
from dgsplits.baselines.methods.base import Options, Space, log_uniform, one_of
from dgsplits.runs.record import OWN_NETWORK, Protocol, Selection


def listed(value: Any) -> Any:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


def target_list(target: str | list[str] | None) -> list[str]:
    return [target] if isinstance(target, str) else target or []


Names = Annotated[list[str], BeforeValidator(listed)]
Prompts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(Options, coerce_numbers_to_str=True):
    recipe: Literal["ipoop", "cwdg", "domainbed", "wilds"]
    seed: NonNegativeInt = 0
    batch_seed: NonNegativeInt = 0  # varies the batches, and keeps the seed's start and validation rows
    draw: NonNegativeInt = 0  # of the random search; 0 is the defaults

    protocol: Protocol
    target: str | list[str] | None = None  # a list only where several domains are held out
    sources: Names | None = None
    cells: Names | None = None  # domain/class, where either may be *
    overlap: Literal["drop", "keep"] = "drop"  # of the rows that copy a test image or share its group
    test_fraction: Annotated[float, Field(gt=0, lt=1)] | None = None
    max_train_rows: PositiveInt | None = None
    validation_fraction: Share = 0.2
    sampling: Literal["domains", "rows", "cells"] = "domains"  # what a draw makes equally likely
    class_balanced: bool = False

    backbone: str
    init: Literal["pretrained", "random"] = "pretrained"
    frozen: bool = False
    batch_norm: Literal["frozen", "live"] = "frozen"  # whether the backbone's statistics follow the batches
    adapter: PositiveInt | None = None  # the hidden units of what a frozen run trains in place of the backbone
    head: Literal["random", "text"] = "random"
    prompt: Prompts | None = None
    bottleneck: PositiveInt | None = None
    dropout: Share = 0.0

    image_size: Annotated[int, Field(ge=8, le=2048)] | None = None
    normalization: Literal["checkpoint", "imagenet"] = "checkpoint"
    augment: bool = True
    color_jitter: bool = True  # with the random grayscale; without them, augmentation is a crop and a flip
    jitter_strength: Annotated[float, Field(gt=0, le=0.5)] = 0.3  # of brightness, contrast, saturation and hue
    center_crop: bool = False  # evaluate on the middle of the image, not on all of it squashed
    resize_scale: Annotated[float, Field(ge=1, le=2)] = 1.0  # resize to this many times the size, and keep the middle
    precision: Literal["fp32", "bf16"] = "fp32"

    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: PositiveFloat = 5e-5
    lr_schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: NonNegativeFloat = 0.0
    beta1: Share = 0.9  # SGD's momentum too
    beta2: Share = 0.999
    batch_size: PositiveInt = 32  # from each domain or, under any other sampling, in all
    domains_per_step: PositiveInt | None = None  # by default, every source
    steps: PositiveInt = 5000
    eval_every: PositiveInt = 200

    selection: Selection = "validation"
    selection_metric: Literal["accuracy", "macro_f1", "worst_group_accuracy"] = "accuracy"
    select_step: PositiveInt | None = None
    outer_target: str | list[str] | None = None  # of a sweep's inner run: the target of the run that it selects for
    track_test: bool = False

    workers: NonNegativeInt | None = None
    report_to: Names = Field(default_factory=list)
    checkpoint_seconds: NonNegativeFloat = 10.0  # the least time between two checkpoints
    keep_weights: bool = True
    compile: bool | Literal["auto"] = "auto"  # the backbone's training pass

    search: ClassVar[Space] = {
        "lr": log_uniform(-5, -3.5),
        "weight_decay": log_uniform(-6, -2),
        "batch_size": log_uniform(3, 5.5, base=2, kind=int),
        "dropout": one_of(0.0, 0.1, 0.5),
    }

    @property
    def targets(self) -> list[str]:
        return target_list(self.target)

    @property
    def has_own_network(self) -> bool:
        return self.backbone == OWN_NETWORK

    @property
    def freezes_batch_norm(self) -> bool:
        return self.batch_norm == "frozen"

    @property
    def step_seed(self) -> int:
        """Of all that is drawn anew at each step: the rows, their augmentation, dropout and a method's own draws."""
        return seeding.draw("batches", self.seed, self.batch_seed) if self.batch_seed else self.seed

    def domains_in_batch(self, source_count: int) -> int:
        """How many times `batch_size` rows are drawn for a step."""
        if self.sampling != "domains":
            return 1
        return min(source_count, self.domains_per_step or source_count)

    def evaluation_steps(self) -> set[int]:
        return {*range(self.eval_every, self.steps, self.eval_every), self.steps}
