"""The YAML file that describes a sweep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from dgsplits.baselines.config.request import plain_key
from dgsplits.baselines.sweeps.strict_yaml import read_yaml
from dgsplits.errors import DgsplitsError, unknown_choice
from dgsplits.runs.record import EXECUTION_KEYS, Selection

MAX_DRAWS = 1000
_NAME_KEYS = ("title", "release", "configs", "methods", "targets", "target", "sources", "cells", "backbone", "prompt")
_TOP_LEVEL_SETTINGS = {"seed", "draw", "selection", "select_step"}


class SweepFile(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    title: str = ""
    release: str | None = None
    configs: list[str] | None = None  # by default, all of the release's
    methods: list[str] = Field(min_length=1)
    targets: list[str | list[str]] | None = None  # by default, each domain in turn; an inner list is held out together
    seeds: list[NonNegativeInt] = Field([0], min_length=1)
    batch_seeds: list[NonNegativeInt] = Field([0], min_length=1)  # runs of one seed, for a soup
    settings: dict[str, Any] = {}  # a key with a dot goes only to the methods that have that part
    variants: dict[str, dict[str, Any]] = {}  # named sets of further settings; each is a row of the table
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}  # each combination of values is a row
    draws: Annotated[int, Field(gt=0, le=MAX_DRAWS)] = 1  # of the random search, the defaults included
    selection: Selection | Annotated[list[Selection], Field(min_length=1)] = "validation"
    experiment: Literal["transfer", "added-domains", "class-prior", "shortcut"] | None = None

    @property
    def rules(self) -> list[Selection]:
        return [self.selection] if isinstance(self.selection, str) else list(dict.fromkeys(self.selection))


def read_sweep_file(path: Path, overrides: Mapping[str, Any] | None = None) -> SweepFile:
    """`overrides` take the place of the file's settings, those of its variants and its grid too."""
    sweep = _validated(path, read_yaml(path, _NAME_KEYS))
    given = {key: str(value) if isinstance(value, Path) else value for key, value in (overrides or {}).items()}
    given = _with_plain_keys("--set", given)
    sweep.grid = {key: values for key, values in _with_plain_keys(path, sweep.grid).items() if key not in given}
    sweep.settings = _with_plain_keys(path, sweep.settings) | given
    for name, variant in sweep.variants.items():
        own = _with_plain_keys(path, variant)
        sweep.variants[name] = {key: value for key, value in own.items() if key not in given}
    _check_grid(path, sweep)
    for settings in (sweep.settings, sweep.grid, *sweep.variants.values()):
        if misplaced := sorted(_TOP_LEVEL_SETTINGS & set(settings)):
            raise DgsplitsError(f"{path}: {misplaced[0]} is set by the top-level keys seeds, draws and selection.")
        if "batch_seed" in settings and sweep.batch_seeds != [0]:
            raise DgsplitsError(f"{path}: both batch_seeds and the setting batch_seed are given. Keep one.")
    return sweep


def _check_grid(path: Path, sweep: SweepFile) -> None:
    for key, values in sweep.grid.items():
        if key in ("target", "protocol", "batch_seed", *EXECUTION_KEYS):
            raise DgsplitsError(f"{path}: {key} does not make a row of a table, so it cannot be in the grid.")
        if any(key in settings for settings in (sweep.settings, *sweep.variants.values())):
            raise DgsplitsError(f"{path}: {key} is in the grid, and among the settings too. Keep one.")
        if repeated := [value for place, value in enumerate(values) if value in values[:place]]:
            raise DgsplitsError(f"{path}: the grid gives {key} the value {repeated[0]} twice. Keep one.")


def _validated(path: Path, content: Any) -> SweepFile:
    try:
        return SweepFile.model_validate(content)
    except ValidationError as error:
        for fault in error.errors():
            if fault["type"] == "extra_forbidden":
                raise unknown_choice(f"key in {path}", fault["loc"][0], SweepFile.model_fields) from error
        fault = error.errors()[0]
        if fault["loc"][:1] == ("selection",):
            rules = fault["input"] if isinstance(fault["input"], list) else [fault["input"]]
            wrong = next((rule for rule in rules if rule not in get_args(Selection)), rules)
            raise unknown_choice(f"selection in {path}", wrong, get_args(Selection)) from error
        place = ".".join(map(str, fault["loc"][:2])) or "top level"
        raise DgsplitsError(f"{path}, {place}: {fault['msg']}.") from error


def _with_plain_keys(origin: object, settings: Mapping[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in settings.items():
        if plain_key(key) in plain:
            raise DgsplitsError(f"{origin}: the setting {plain_key(key)} is given twice, in two spellings. Keep one.")
        plain[plain_key(key)] = value
    return plain
