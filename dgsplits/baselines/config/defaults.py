"""The value that each setting has unless the user gives one: from the recipe, then the method, then a search."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from dgsplits._utils.seeding import uniform
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.hooks import defaults_of, ranges_of
from dgsplits.baselines.config.recipes import (
    CWDG_BATCH,
    RECIPES,
    default_rate,
    recipe_backbone,
    recipe_defaults,
    recipe_optimizer,
    search_space,
)
from dgsplits.baselines.config.request import validate
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.wilds import benchmark_of
from dgsplits.baselines.methods.base import Case, Need, Space, like_network_rate
from dgsplits.baselines.methods.registry import Method, Oracle
from dgsplits.encoders.prompts import DEFAULT_PROMPT
from dgsplits.errors import check_choice
from dgsplits.release.benchmark import default_protocol
from dgsplits.runs.record import OWN_NETWORK

_PIXEL_KEYS = ("color_jitter", "center_crop")


def default_values(facts: DatasetFacts, method: Method, user: Mapping[str, Any]) -> dict[str, Any]:
    """Some defaults follow from the user's other settings, such as the rate from the optimizer."""
    dataset = facts.known
    recipe = user.get("recipe", facts.kind)
    check_choice("--recipe", recipe, RECIPES)
    base = {"recipe": recipe, "protocol": unasked_protocol(facts, method, user), "backbone": ""}
    case = _case_of(method, dataset, base | dict(user))
    of_method = _method_defaults(method, case)
    asked = validate(Settings, base | of_method | dict(user))
    if asked.frozen:
        of_method = {key: value for key, value in of_method.items() if key not in _PIXEL_KEYS}

    has_text_head = method.needs(Need.TEXT) or asked.head == "text"
    has_own_backbones = recipe in ("cwdg", "wilds")  # which its rates and sizes are meant for
    prefers_scorer = not has_own_backbones or asked.frozen or has_text_head
    own = OWN_NETWORK if method.hosted and not asked.frozen else None
    backbone = asked.backbone or own or (facts.scorer if prefers_scorer else None) or recipe_backbone(recipe, dataset)
    if asked.frozen and facts.has_embeddings and backbone == facts.scorer:
        of_method.pop("prompt", None)  # other prompts than the release's would need the model itself
    values = base | recipe_defaults(recipe, dataset, backbone, asked.frozen, user.get("optimizer"))
    tunes_our_backbone = not asked.frozen and backbone != OWN_NETWORK
    values["precision"] = "bf16" if torch.cuda.is_available() and tunes_our_backbone else "fp32"
    if recipe == "wilds":
        benchmark = benchmark_of(dataset)
        values |= benchmark.batches(method, user.get("sampling", benchmark.sampling(method)))
    if has_text_head:
        values |= {"head": "text", "prompt": facts.prompt or [DEFAULT_PROMPT]}
    if asked.protocol == "given":
        values["selection_metric"] = facts.headline_metric
    values["lr"] = default_rate(case, backbone)
    values |= of_method
    if (values | dict(user)).get("init") == "random":  # there are no statistics to keep
        values["batch_norm"] = "live"
    values["backbone"] = absolute_if_folder(backbone)
    if method.hosted:  # no recipe's optimizer reaches it
        values |= {"optimizer": "adam", "weight_decay": 0.0} | method.hosted.hparams.settings(facts)
    return values


def shared_batch(method: Method, settings: Settings, source_count: int) -> dict[str, int]:
    """The CWDG paper's batch is that of a whole step, so each domain gets the nearest equal share."""
    if settings.recipe != "cwdg" or settings.frozen:
        return {}
    share = round(CWDG_BATCH / settings.domains_in_batch(source_count))
    return {"batch_size": max(share, *(part.min_batch for part in method.parts))}


def unasked_protocol(facts: DatasetFacts, method: Method, user: Mapping[str, Any]) -> str:
    if user.get("recipe") == "wilds":
        return "given"
    draws_test_rows = method.protocol is Oracle or user.get("test_fraction")  # which no official split allows
    return default_protocol(facts.kind == "cwdg", None if draws_test_rows else facts.benchmark)


def drawn_values(facts: DatasetFacts, method: Method, settings: Settings) -> dict[str, Any]:
    """A draw depends on the seed and the setting's name, not on the method, so methods meet the same draws."""
    if not settings.draw:
        return {}
    ranges = search_ranges(facts.known, method, settings)
    drawn = {key: pick(uniform("search", settings.seed, settings.draw, key)) for key, pick in ranges.items()}
    if method.hosted:  # its registry draws all but the options of an average
        of_average = {key: value for key, value in drawn.items() if "." in key}
        return of_average | method.hosted.hparams.settings(facts, settings.draw, settings.seed)
    return drawn


def search_ranges(dataset: str | None, method: Method, settings: Settings) -> Space:
    case = Case(dataset, settings.recipe, settings.frozen, settings.optimizer)
    space = search_space(case)
    for part in method.parts:
        for key, pick in ranges_of(part, method, case).items():
            space[key] = space["lr"] if pick is like_network_rate else pick
    unsearched = {key for part in method.parts for key in part.unsearched}
    return {key: pick for key, pick in space.items() if key not in unsearched}


def absolute_if_folder(backbone: str) -> str:
    folder = Path(backbone).expanduser()
    return str(folder.resolve()) if folder.is_dir() else backbone


def _case_of(method: Method, dataset: str | None, given: dict[str, Any]) -> Case:
    """A method may itself choose `frozen` or the optimizer, so it is first asked about the case without it."""

    def case_under(values: dict[str, Any]) -> Case:
        asked = validate(Settings, values)
        optimizer = values.get("optimizer", recipe_optimizer(asked.recipe, dataset, asked.frozen))
        return Case(dataset, asked.recipe, asked.frozen, optimizer)

    return case_under(_method_defaults(method, case_under(given)) | given)


def _method_defaults(method: Method, case: Case) -> dict[str, Any]:
    values: dict[str, Any] = {}
    # The average comes first, since an objective's paper may have settings of its own for the average that it uses.
    for part in sorted(method.parts, key=lambda part: part is not method.averager):
        values |= defaults_of(part, method, case)
    return values
