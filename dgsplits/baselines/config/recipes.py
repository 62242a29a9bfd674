"""Each paper's optimizer, augmentation and length."""

from typing import Any

from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.wilds import benchmark_of
from dgsplits.baselines.methods.base import Space, is_mnist, log_uniform
from dgsplits.encoders.load import DEFAULT_MODEL

RECIPES = ("ipoop", "cwdg", "domainbed", "wilds")
# For Adam and AdamW. A fine-tuning rate would leave an adapter and a head far from trained.
FROZEN_LR = 1e-3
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


def recipe_defaults(
    recipe: str, dataset: str | None, backbone: str, frozen: bool, asked_optimizer: str | None
) -> dict[str, Any]:
    """What differs from the defaults of `Settings`, which are the `ipoop` recipe's. The rate is apart."""
    values: dict[str, Any] = {"optimizer": "adam", "augment": not (frozen or is_mnist(dataset))}
    if recipe == "cwdg":
        values["validation_fraction"] = 0.1
        # An adapter's gradients are so small that SGD hardly moves it, and under Adam this decay would outweigh them.
        if not frozen or asked_optimizer == "sgd":
            values |= {"optimizer": "sgd", "weight_decay": 5e-4}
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


def _wilds_tuning(dataset: str | None, backbone: str) -> dict[str, Any]:
    benchmark = benchmark_of(dataset)
    values = benchmark.pixels() | {"optimizer": benchmark.optimizer, "weight_decay": benchmark.weight_decay}
    return values | ({"init": benchmark.init} if backbone == benchmark.backbone else {})


def default_rate(recipe: str, optimizer: str, dataset: str | None, backbone: str, frozen: bool) -> float:
    """A rate belongs to an optimizer, whatever the recipe: SGD's is 200 times Adam's. WILDS tuned its own."""
    if recipe == "wilds" and not frozen and optimizer == benchmark_of(dataset).optimizer:
        return benchmark_of(dataset).lr
    if optimizer == "sgd":
        return 0.001 if "alexnet" in backbone else 0.01
    return 1e-3 if is_mnist(dataset) else 5e-5


def search_space(dataset: str | None, frozen: bool, optimizer: str | None) -> Space:
    """DomainBed's ranges. Its rates are for fine-tuning with Adam, so the other cases get our own."""
    space = dict(Settings.search)
    if is_mnist(dataset):
        space = {"lr": log_uniform(-4.5, -2.5), "batch_size": log_uniform(3, 9, base=2, kind=int)}
    if dataset == "domain_net":
        space["batch_size"] = log_uniform(3, 5, base=2, kind=int)
    if frozen:
        space["lr"] = log_uniform(-4, -2)
    if optimizer == "sgd":
        space["lr"] = log_uniform(-3.5, -1.5)
    return space
