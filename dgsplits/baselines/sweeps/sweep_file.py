"""The YAML file that describes a sweep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from dgsplits._utils.tables import read_text
from dgsplits.errors import DgsplitsError, unknown_choice


class SweepFile(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    title: str = ""
    release: str | None = None
    configs: list[str] | None = None  # by default, all of the release's
    methods: list[str] = Field(min_length=1)
    targets: list[str] | None = None  # by default, each domain in turn
    seeds: list[NonNegativeInt] = Field([0], min_length=1)
    settings: dict[str, Any] = {}  # a key with a dot goes only to the methods that have that part
    variants: dict[str, dict[str, Any]] = {}  # named sets of further settings; each is a row of the table
    draws: PositiveInt = 1  # of the random search, the defaults included
    selection: Literal["validation", "leave-one-domain-out", "oracle", "last", "test"] = "validation"
    experiment: Literal["transfer", "added-domains", "class-prior", "shortcut"] | None = None


def read_sweep_file(path: Path, overrides: Mapping[str, Any] | None = None) -> SweepFile:
    """`overrides` take the place of the file's settings, those of its variants too."""
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise DgsplitsError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    try:
        sweep = SweepFile.model_validate(content)
    except ValidationError as error:
        fault = next((fault for fault in error.errors() if fault["type"] == "extra_forbidden"), error.errors()[0])
        if fault["type"] == "extra_forbidden":
            raise unknown_choice(f"key in {path}", fault["loc"][0], SweepFile.model_fields) from error
        raise DgsplitsError(f"{path}, {'.'.join(map(str, fault['loc'])) or 'top level'}: {fault['msg']}.") from error
    for key, value in (overrides or {}).items():
        sweep.settings[key] = str(value) if isinstance(value, Path) else value
        for variant in sweep.variants.values():
            variant.pop(key, None)
    for settings in (sweep.settings, *sweep.variants.values()):
        if own := sorted({"seed", "draw", "selection", "select_step"} & set(settings)):
            raise DgsplitsError(f"{path}: {own[0]} is set by the top-level keys seeds, draws and selection.")
    return sweep
