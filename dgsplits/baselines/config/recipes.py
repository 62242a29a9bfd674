"""Each paper's optimizer, augmentation and length."""

from typing import Any

from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.wilds import benchmark_of
from dgsplits.baselines.methods.base import Case, Space, is_mnist, log_uniform
from dgsplits.encoders.load import DEFAULT_MODEL

RECIPES = ("ipoop", "cwdg", "domainbed", "wilds")
# For Adam and AdamW. A fine-tuning rate would leave an adapter and a head far from trained.
FROZEN_LR = 1e-3
CWDG_BATCH = 32  # in all
_BACKBONES = {"ipoop": DEFAULT_MODEL, "cwdg": "timm/inception_resnet_v2.tf_in1k", "domainbed": "torchvision:resnet50"}


def recipe_epochs(recipe: str, dataset: str | None) -> int | None:
    """None where the length is a number of steps."""
    if recipe == "wilds":
        return benchmark_of(dataset).epochs
    return 30 if recipe == "cwdg" else None


def recipe_backbone(recipe: str, dataset: str | None) -> str:
    if recipe == "wilds":
        return benchmark_of(dataset).backbone
    return "mnist-cnn" if is_mnist(dataset) else _BACKBONES[recipe]


def recipe_optimizer(recipe: str, dataset: str | None, frozen: bool) -> str:
    if frozen:  # an adapter's gradients are so small that SGD hardly moves it
        return "adam"
    if recipe == "wilds":
        return benchmark_of(dataset).optimizer
    return "sgd" if recipe == "cwdg" else "adam"


def recipe_defaults(
    recipe: str, dataset: str | None, backbone: str, frozen: bool, asked_optimizer: str | None
) -> dict[str, Any]:
    """What differs from the defaults of `Settings`, which are the `ipoop` recipe's. The rate is apart."""
    values: dict[str, Any] = {"augment": not (frozen or is_mnist(dataset))}
    values["optimizer"] = recipe_optimizer(recipe, dataset, frozen)
    if recipe == "cwdg":
        values["validation_fraction"] = 0.1
        if not frozen or asked_optimizer == "sgd":  # under Adam, this decay would outweigh an adapter's gradients
            values["weight_decay"] = 5e-4
        values |= {} if frozen else _cwdg_tuning(backbone)
    elif recipe == "wilds":
        values |= {} if frozen else _wilds_tuning(dataset, backbone)
    elif is_mnist(dataset):
        values |= {"batch_size": 64, "eval_every": 100}
    elif recipe == "domainbed":
        values |= {"eval_every": 1000 if dataset == "domain_net" else 300}
    elif dataset == "domain_net":
        values |= {"steps": 15_000, "eval_every": 1000}
    if frozen:
        values["adapter"] = 32
    if backbone == "mnist-cnn":
        values["init"] = "random"
    return values


def _cwdg_tuning(backbone: str) -> dict[str, Any]:
    """The paper's other backbones have ImageNet's statistics already, and one that it never used must keep its own."""
    normalization = "imagenet" if backbone == _BACKBONES["cwdg"] else "checkpoint"
    return {"batch_norm": "live", "jitter_strength": 0.4, "normalization": normalization}


def _wilds_tuning(dataset: str | None, backbone: str) -> dict[str, Any]:
    benchmark = benchmark_of(dataset)
    values = benchmark.pixels() | {"weight_decay": benchmark.weight_decay, "batch_norm": "live"}
    return values | ({"init": benchmark.init} if backbone == benchmark.backbone else {})


def default_rate(case: Case, backbone: str) -> float:
    """A rate belongs to an optimizer, whatever the recipe: SGD's is 200 times Adam's. WILDS tuned its own."""
    if case.recipe == "wilds" and not case.frozen and case.optimizer == benchmark_of(case.dataset).optimizer:
        return benchmark_of(case.dataset).lr
    if case.optimizer == "sgd":
        return 0.001 if "alexnet" in backbone else 0.01
    if case.frozen:
        return FROZEN_LR
    return 1e-3 if is_mnist(case.dataset) else 5e-5


def search_space(case: Case) -> Space:
    """DomainBed's ranges. Its rates are for fine-tuning with Adam, so the other cases get our own."""
    space = dict(Settings.search)
    if is_mnist(case.dataset):
        space = {"lr": log_uniform(-4.5, -2.5), "batch_size": log_uniform(3, 9, base=2, kind=int)}
    if case.dataset == "domain_net":
        space["batch_size"] = log_uniform(3, 5, base=2, kind=int)
    if case.frozen:
        space["lr"] = log_uniform(-4, -2)
    if case.optimizer == "sgd":
        space["lr"] = log_uniform(-3.5, -1.5)
    return space
