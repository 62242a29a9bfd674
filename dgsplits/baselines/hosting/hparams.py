"""An algorithm's `hparams` as settings: those that every method has, and `domainbed.KEY` for the rest."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, JsonValue, create_model

from dgsplits._utils.names import match_names
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.checkout import Checkout
from dgsplits.baselines.hosting.names import FEATURIZER_KEYS, PREFIX, SHARED_KEYS
from dgsplits.baselines.methods.base import Options
from dgsplits.errors import DgsplitsError

_PLAIN = (bool, int, float, str, list, dict, type(None))
_DATASET_NAMES = {"camelyon17": "WILDSCamelyon", "shortcut_mnist": "ColoredMNIST"}  # that differ by more than spelling


class Hparams:
    """What the checkout's registry holds for one class. `read_keys` are those that its source names."""

    def __init__(self, checkout: Checkout, kind: type) -> None:
        self.checkout = checkout
        self.name = kind.__name__
        self.source = "\n".join(_source_of(base) for base in kind.__mro__ if checkout.defines(base))
        self.read_keys = set(re.findall(r"hparams(?:\[|\.get\()'(\w+)'", self.source))
        registry = ast.walk(ast.parse(inspect.getsource(checkout.hparams_registry)))
        self.registry_words = {str(node.value) for node in registry if isinstance(node, ast.Constant)}
        self.defaults = self._ask("PACS")
        self.options_type = self._options_type()

    def settings(self, facts: DatasetFacts, draw: int = 0, seed: int = 0) -> dict[str, Any]:
        """By their `--set` keys. `draw` and `seed` are DomainBed's `hparams_seed` and `trial_seed`."""
        hparams = self._ask(self._dataset_name(facts), draw, seed)
        values = {f"{PREFIX}.{key}": value for key, value in hparams.items() if key in self.options_type.model_fields}
        values |= {setting: hparams[key] for key, setting in SHARED_KEYS.items() if key in hparams}
        if values.get("augment"):  # DomainBed's datasets may ignore the key, as ours do under --frozen and on MNIST
            del values["augment"]
        return values

    def keys_like(self, key: str) -> list[str]:
        """The settings that the class reads and whose names hold this word, as `lr_d` holds `lr`."""
        return [
            SHARED_KEYS.get(name, f"{PREFIX}.{name}") for name in sorted(self.read_keys) if f"_{key}_" in f"_{name}_"
        ]

    def of_run(self, settings: Settings, options: Options) -> dict[str, Any]:
        """What the algorithm is given."""
        own = {key: value for key, value in options.model_dump().items() if value is not None or key in self.defaults}
        return self.defaults | own | {key: getattr(settings, setting) for key, setting in SHARED_KEYS.items()}

    def _ask(self, dataset: str, draw: int = 0, seed: int = 0) -> dict[str, Any]:
        registry = self.checkout.hparams_registry
        with self.checkout.running(f"Reading the hyperparameters of {self.name}"):
            if draw:
                random_seed = self.checkout.module("lib.misc").seed_hash(draw, seed)
                hparams = registry.random_hparams(self.name, dataset, random_seed)
            else:
                hparams = registry.default_hparams(self.name, dataset)
        return {key: _plain(value) for key, value in hparams.items()}

    def _dataset_name(self, facts: DatasetFacts) -> str:
        """As the registry spells it, if it names the dataset at all."""
        name = _DATASET_NAMES.get(facts.known or "") or facts.known or facts.name
        return match_names([name], self.registry_words).get(name, name)

    def _options_type(self) -> type[Options]:
        """A key that the class reads and the registry lacks can be set too, as with DomainBed's --hparams."""
        fields: dict[str, Any] = {}
        for key, default in (dict.fromkeys(sorted(self.read_keys)) | self.defaults).items():
            if key in SHARED_KEYS or key in FEATURIZER_KEYS or not isinstance(default, _PLAIN):
                continue
            if key.startswith("_") or hasattr(Options, key):
                raise DgsplitsError(f"The hyperparameter {key!r} of {self.name} has a reserved name. Rename it.")
            fields[key] = (_type_of(default), default)
        return create_model(f"{self.name}Options", __base__=Options, **fields)


def _source_of(kind: type) -> str:
    """Without comments, and with one kind of quote."""
    return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(kind))))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


def _type_of(default: Any) -> Any:
    if isinstance(default, bool | str):
        return type(default)
    if isinstance(default, int | float):  # a registry may give a whole default, and draw fractions
        return int | float
    return Annotated[JsonValue, BeforeValidator(_from_text)]


def _from_text(value: Any) -> Any:
    """As `--set` gives a number, a list or a truth value."""
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value.lower() if value in ("True", "False") else value)
    return value
