"""From what the user asked for to every setting of a run, refusing what cannot work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import ValidationError

from dgsplits._utils.names import spell
from dgsplits._utils.seeding import uniform
from dgsplits.baselines import processes
from dgsplits.baselines.config.protocols import Partition, partition
from dgsplits.baselines.config.recipes import (
    CWDG_EPOCHS,
    FROZEN_LR,
    RECIPES,
    recipe_backbone,
    recipe_defaults,
    search_space,
)
from dgsplits.baselines.config.refusals import refuse_impossible
from dgsplits.baselines.config.settings import EXECUTION_KEYS, Settings
from dgsplits.baselines.methods.base import Options
from dgsplits.baselines.methods.registry import Method, Oracle, parse_method
from dgsplits.encoders.prompts import DEFAULT_PROMPT
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.read import Release

O = TypeVar("O", bound=Options)  # noqa: E741


@dataclass(frozen=True)
class RunSpec:
    release: Release
    config: str
    method: Method
    settings: Settings
    options: dict[str, Any]  # by part name
    rows: Partition
    labels: dict[str, Any] = field(default_factory=dict)  # how a table names this run

    def flat_settings(self) -> dict[str, Any]:
        own = {f"{name}.{key}": value for name, options in self.options.items() for key, value in options}
        return self.settings.model_dump() | own

    def data(self) -> dict[str, Any]:
        config = self.release.manifest.configs[self.config]
        return {
            "kind": self.release.kind,
            "dataset": config.dataset,
            "config": self.config,
            "assignment": config.assignment_name,
            "rows_digest": self.release.dataset(self.config).rows_digest,
            "split_digest": config.digest,
        }

    def identity(self) -> dict[str, Any]:
        """All that must stay the same for a folder to be resumed or skipped."""
        settings = {key: value for key, value in self.flat_settings().items() if key not in EXECUTION_KEYS}
        data = {f"data.{key}": value for key, value in self.data().items()}
        return {"method": self.method.name, "processes": processes.world_size(), **settings, **data}

    def path_identity(self) -> dict[str, Any]:
        """The same for runs that differ only in averaging, which can share their training."""
        average = f"{self.method.averager.name}." if self.method.averager else None
        shared = {key: value for key, value in self.identity().items() if not (average and key.startswith(average))}
        return shared | {"method": [part.name for part in self.method.parts if part is not self.method.averager]}


def setting_keys(method: Method) -> list[str]:
    return [*Settings.model_fields, *(f"{p.name}.{key}" for p in method.parts for key in p.options_type.model_fields)]


def check_values(method: Method, requested: Mapping[str, Any]) -> None:
    """What can be checked with no release at hand: names, types and ranges."""
    user = {"recipe": "ipoop", "protocol": "cwdg", "backbone": ""} | _clean(requested, method)
    _validate(Settings, "", user)
    for part in method.parts:
        _validate(part.options_type, f"{part.name}.", user)


def resolve(
    release: Release,
    config: str | None,
    method_name: str,
    requested: Mapping[str, Any],
    labels: Mapping[str, Any] | None = None,
) -> RunSpec:
    """Defaults, then the recipe, then the method, then a search draw, then the user."""
    method, config = parse_method(method_name), release.config_name(config)
    user = _clean(requested, method)
    dataset, scorer = release.dataset(config).known, release.manifest.model
    base = {
        "recipe": release.kind,
        "protocol": "cwdg" if release.kind == "cwdg" else "leave-one-domain-out",
        "backbone": "",
    }
    recipe = user.get("recipe", base["recipe"])
    check_choice("--recipe", recipe, RECIPES)
    own = {key: value for part in method.parts for key, value in part.defaults(dataset, recipe).items()}
    asked = _validate(Settings, "", base | own | user)
    backbone = asked.backbone or (scorer.name if scorer else recipe_backbone(recipe, dataset))
    values = base | recipe_defaults(recipe, dataset, backbone, asked.frozen) | own
    if asked.frozen and (values | user).get("optimizer") != "sgd":
        values["lr"] = FROZEN_LR
    values |= {"precision": "bf16" if torch.cuda.is_available() and not asked.frozen else "fp32"}
    if method.needs("text") or asked.head == "text":
        values = {"head": "text", "prompt": release.manifest.prompt or [DEFAULT_PROMPT]} | values
    values |= _drawn(method, asked, dataset, (values | user).get("optimizer"))
    user["backbone"] = str(Path(backbone).expanduser().resolve()) if Path(backbone).expanduser().is_dir() else backbone
    table = release.table(config)
    if asked.protocol == "cwdg" and release.kind != "cwdg":
        raise DgsplitsError(f"{release.name} is not a CWDG release. Make one with `dgsplits cwdg`.")
    if asked.target and asked.target != "all":
        user["target"] = spell("--target", asked.target, table["domain"].unique())
    draft = _validate(Settings, "", values | user)
    rows = partition(table, draft, method.protocol is Oracle)
    values |= _scaled_lengths(method, values, user, draft, rows)
    options = {part.name: _validate(part.options_type, f"{part.name}.", values | user) for part in method.parts}
    shown = {
        key: value
        for key, value in user.items()
        if key in requested and key not in ("seed", "target", "draw", *EXECUTION_KEYS)
    }
    labels = {"variant": None, "requested": shown} | dict(labels or {})
    spec = RunSpec(release, config, method, _validate(Settings, "", values | user), options, rows, labels)
    refuse_impossible(method, spec.settings, options, rows)
    return spec


def _clean(requested: Mapping[str, Any], method: Method) -> dict[str, Any]:
    keys, user = setting_keys(method), {}
    for given, value in requested.items():
        prefix, dot, name = given.rpartition(".")
        key = prefix + dot + name.replace("-", "_")
        check_choice(f"setting for {method.name}", key, keys)
        user[key] = None if isinstance(value, str) and value.lower() in ("none", "null") else value
    return {key: str(value) if isinstance(value, Path) else value for key, value in user.items()}


def _validate(kind: type[O], prefix: str, values: Mapping[str, Any]) -> O:
    try:
        return kind(**{key: values[prefix + key] for key in kind.model_fields if prefix + key in values})
    except ValidationError as error:
        fault = error.errors()[0]
        raise DgsplitsError(f"Bad setting {prefix}{fault['loc'][0]}={fault['input']}: {fault['msg']}.") from error


def _drawn(method: Method, asked: Settings, dataset: str | None, optimizer: str | None) -> dict[str, Any]:
    """A draw depends on the seed and the setting's name, not on the method, so methods meet the same draws."""
    space = search_space(dataset, asked.frozen, optimizer)
    space |= {f"{part.name}.{key}": value for part in method.parts for key, value in part.options_type.search.items()}
    return (
        {key: pick(uniform("search", asked.seed, asked.draw, key)) for key, pick in space.items()} if asked.draw else {}
    )


def _scaled_lengths(
    method: Method, values: Mapping[str, Any], user: Mapping[str, Any], draft: Settings, rows: Partition
) -> dict[str, int]:
    fields = Settings.model_fields
    nominal, steps = values.get("steps", fields["steps"].default), draft.steps
    if draft.recipe == "cwdg" and "steps" not in values and "steps" not in user:
        steps = max(1, round(CWDG_EPOCHS * len(rows.train) / (draft.batch_size * len(rows.sources))))
    lengths = {"eval_every": fields["eval_every"].default}
    for part in method.parts:
        lengths |= {
            f"{part.name}.{key}": part.options_type.model_fields[key].default for key in part.options_type.scaled
        }
    return {key: max(1, round(values.get(key, length) * steps / nominal)) for key, length in lengths.items()} | {
        "steps": steps
    }
