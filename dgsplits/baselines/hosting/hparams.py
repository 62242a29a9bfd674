"""An algorithm's `hparams` as settings: those that every method has, and `domainbed.KEY` for the rest."""

import ast
import hashlib
import inspect
import json
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, JsonValue, create_model

from dgsplits._utils.names import match_names
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.checkout import Checkout
from dgsplits.baselines.hosting.construction import Construction
from dgsplits.baselines.hosting.interface import Arguments
from dgsplits.baselines.hosting.names import BATCH_NORM_KEY, PREFIX, SHARED_KEYS
from dgsplits.baselines.hosting.own_code import keys_named_in
from dgsplits.baselines.hosting.task import Task
from dgsplits.baselines.hosting.watching import watched
from dgsplits.baselines.methods.base import Options
from dgsplits.encoders.model import default_device
from dgsplits.errors import DgsplitsError

_PLAIN = (bool, int, float, str, list, dict, type(None))
_DATASET_NAMES = {"camelyon17": "WILDSCamelyon", "shortcut_mnist": "ColoredMNIST"}  # that differ by more than spelling
_FLOAT = re.compile(r"[-+]?[\d.]+e[-+]?\d+")  # which YAML 1.1 takes for text, and SWAD's reader does not
_RUN_FLAGS = ("dataset", "steps", "checkpoint_freq", "seed", "trial_seed", "hparams_seed", "test_envs")
_ANY_TASK = Task("", [], [], [])


class Hparams:
    """What a checkout gives one class: its registry's values, then its config.yaml's, then its trainer's."""

    def __init__(self, checkout: Checkout, kind: Any) -> None:
        self.checkout = checkout
        self.kind = kind
        self.name = kind.__name__
        self.code = checkout.code_of(kind)
        self.class_source = "\n".join(_source_of(base) for base in kind.__mro__ if checkout.defines(base))
        self.class_keys = keys_named_in(self.class_source)
        registry = ast.walk(ast.parse(inspect.getsource(checkout.hparams_registry)))
        self.registry_words = {str(node.value) for node in registry if isinstance(node, ast.Constant)}
        self.used_names, self.set_names = _attributes_in(self.class_source)
        self.construction = Construction(checkout.trainers, kind, {"args": self.fixed_arguments()})
        self.of_flags = plain(checkout.trainers.assigned({"args": self.fixed_arguments()}))
        self.of_registry = self._ask_registry("PACS")
        self.read_keys = keys_named_in(self.code.text)
        self.dataset_keys = self._dataset_keys()
        self.handed_flags = self._handed_flags()
        self.defaults = self._ask("PACS")
        self.options_type = self._options_type()

    def settings(self, facts: DatasetFacts, draw: int = 0, seed: int = 0) -> dict[str, Any]:
        """By their `--set` keys. `draw` and `seed` are DomainBed's `hparams_seed` and `trial_seed`."""
        hparams = self._ask(self._dataset_name(facts.known or facts.name), draw, seed)
        values = {f"{PREFIX}.{key}": value for key, value in hparams.items() if key in self.options_type.model_fields}
        values |= {setting: hparams[key] for key, setting in SHARED_KEYS.items() if key in hparams}
        if values.get("augment"):  # DomainBed's datasets may ignore the key, as ours do under --frozen and on MNIST
            del values["augment"]
        return values

    def keys_like(self, key: str) -> list[str]:
        """The settings that the class names and whose names hold this word, as `lr_d` holds `lr`."""
        return [setting_of(name) for name in sorted(self.class_keys) if f"_{key}_" in f"_{name}_"]

    def of_settings(self, settings: Settings, options: Options) -> dict[str, Any]:
        own = {key: value for key, value in options.model_dump().items() if value is not None or key in self.defaults}
        shared = {key: getattr(settings, setting) for key, setting in SHARED_KEYS.items()}
        return self.defaults | own | shared | {BATCH_NORM_KEY: settings.freezes_batch_norm}

    def of_run(self, settings: Settings, options: Options, task: Task) -> dict[str, Any]:
        """What the algorithm is given."""
        values = self.of_settings(settings, options)
        given = {key: value for key, value in options if value is not None and key not in self.defaults}
        return values | self._derived(values, settings, task) | given

    def further_arguments(self, values: dict[str, Any], settings: Settings, task: Task) -> Arguments:
        """What its trainer gives its constructor after `hparams`."""
        return self.construction.arguments(self._known(values, settings, task))

    def unknown_arguments(self, trainer: Path, values: Mapping[str, Any]) -> list[ast.expr]:
        return self.construction.unknown(trainer, self._known(dict(values), any_run(), _ANY_TASK))

    def of_any_run(self, settings: Settings, options: Options) -> dict[str, Any]:
        return self.of_run(settings, options, _ANY_TASK)

    def variables(self, settings: Settings, options: Options) -> dict[str, Any]:
        """Those of its trainer, before that works anything out from the run."""
        return self._known(
            self.of_any_run(settings, options) | self.of_settings(settings, options), settings, _ANY_TASK
        )

    def kept_keys(self, settings: Settings, options: Options) -> set[str]:
        """The keys that its code reads, and that still have no value or one that the fork gives on some dataset."""
        values = self.of_settings(settings, options)
        unasked = [self.defaults]
        for dataset in ("PACS", "", *(word for word in self.registry_words if word[:1].isupper() and word.isalnum())):
            with suppress(DgsplitsError):  # the word is no dataset
                unasked.append(self._ask(dataset, settings.draw, settings.seed))
        of_dataset = (key for key, default in self.defaults.items() if default == "PACS")
        keys = self.read_keys - {BATCH_NORM_KEY, "class_names", *of_dataset}
        return {key for key in keys if any(values.get(key) == own.get(key) for own in unasked)}

    def is_derived(self, key: str) -> bool:
        """Whether its trainer may work the key out anew for each run."""
        return key not in {*self.of_flags, *self.dataset_keys, *SHARED_KEYS, BATCH_NORM_KEY}

    def unknown_dataset(self, values: Mapping[str, Any], task: Task) -> str | None:
        """The setting by which its code is told of a dataset that it never names."""
        name = self._dataset_name(task.dataset)
        read = sorted(self.read_keys.intersection(self.options_type.model_fields))
        told = (setting_of(key) for key in read if values.get(key) == name)
        return None if repr(name) in self.code.text else next(told, None)

    def refuse_flag(self, setting: str) -> None:
        """For a setting that is unknown."""
        prefix, _, flag = setting.partition(".")
        if prefix == PREFIX and flag in self.checkout.trainers.flags:
            raise DgsplitsError(
                f"{setting} cannot be set: --{flag} is a flag of the fork's trainer, which we never run, and it is no "
                f"hyperparameter of {self.name}. Move what it does into the class, and read it from `hparams`."
            )

    def check_draws(self) -> None:
        """So that a search fails before any of it trains."""
        self._ask_registry("PACS", draw=1)

    def changed(self, facts: DatasetFacts, settings: Settings, options: Options) -> dict[str, str]:
        """The setting of each key that the user gave another value, and that only the algorithm can act on."""
        unasked = {"dropout": 0.0, "weight_decay": 0.0} | dict.fromkeys(map(setting_of, dict(options)))
        unasked |= self.settings(facts, settings.draw, settings.seed)
        keys = [*dict(options), "lr", "weight_decay", *(["resnet_dropout"] if settings.has_own_network else [])]
        keys = [key for key in keys if key not in {*self.handed_flags, *self.construction.keys}]
        values = self.of_settings(settings, options)
        named = {key: setting_of(key) for key in keys if setting_of(key) in unasked}
        return {key: setting for key, setting in named.items() if values.get(key) != unasked[setting]}

    def _ask(self, dataset: str, draw: int = 0, seed: int = 0) -> dict[str, Any]:
        config = {key: with_floats(value) for key, value in self.checkout.config.items()}
        hparams = self._ask_registry(dataset, draw, seed) | config
        assigned = self.of_flags | dict.fromkeys(self.dataset_keys, dataset)
        return self.handed_flags | hparams | self._followed(hparams, assigned)

    def _dataset_keys(self) -> set[str]:
        """Those by which its trainer tells it the dataset. They are settings, as its code may know only some."""
        flags = SimpleNamespace(**vars(self.fixed_arguments()), dataset="any dataset")
        assigned = self.checkout.trainers.assigned({"args": flags})
        return {key for key in self.read_keys if assigned.get(key) is flags.dataset}

    def _ask_registry(self, dataset: str, draw: int = 0, seed: int = 0) -> dict[str, Any]:
        registry = self.checkout.hparams_registry
        if draw and not hasattr(registry, "random_hparams"):
            raise DgsplitsError(f"{registry.__file__} has no random_hparams. Add one, or leave out the draws.")
        with self.checkout.running(f"Reading the hyperparameters of {self.name}"):
            if draw:
                return plain(registry.random_hparams(self.name, dataset, self._seed_of(draw, seed)))
            return plain(registry.default_hparams(self.name, dataset))

    def _seed_of(self, draw: int, seed: int) -> int:
        """By the fork's `seed_hash`. Without one, it is the number that DomainBed's gives."""
        if self.checkout.has("lib/misc") and hasattr(misc := self.checkout.module("lib.misc"), "seed_hash"):
            return misc.seed_hash(draw, seed)
        digest = hashlib.md5(f"({draw}, {seed})".encode(), usedforsecurity=False).digest()
        return int.from_bytes(digest, "big") % 2**31

    def _handed_flags(self) -> dict[str, Any]:
        """The flags that reach its constructor are settings too, unless a hyperparameter has the name."""
        own = self.construction.flags - {"algorithm", *self.of_registry, *self.checkout.config, *SHARED_KEYS}
        return {name: plain(value) for name, value in vars(self.fixed_arguments()).items() if name in own}

    def fixed_arguments(self) -> SimpleNamespace:
        """The defaults of its trainer's flags, but for those that a run of ours decides."""
        flags = vars(self.checkout.trainers.arguments(algorithm=self.name))
        return SimpleNamespace(**{name: value for name, value in flags.items() if name not in _RUN_FLAGS})

    def _followed(self, hparams: Mapping[str, Any], assigned: Mapping[str, Any]) -> dict[str, Any]:
        """Of several trainers, the one that the user runs is unknown, so those may only add keys."""
        is_alone = len(self.checkout.trainers.trainers) == 1
        return {key: plain(value) for key, value in assigned.items() if is_alone or key not in hparams}

    def _derived(self, hparams: dict[str, Any], settings: Settings, task: Task) -> dict[str, Any]:
        """What its trainer works out from the run, as in `hparams["steps"] = n_steps`."""
        assigned = self._followed(hparams, self.checkout.trainers.assigned(self._known(hparams, settings, task)))
        derived = {key: value for key, value in assigned.items() if self.is_derived(key)}
        return derived | {"class_names": list(task.classes)}

    def _known(self, hparams: dict[str, Any], settings: Settings, task: Task) -> dict[str, Any]:
        """The variables of its trainer, in this run."""
        targets = [place for place, domain in enumerate(task.domains) if domain not in task.sources]
        flags = {
            "dataset": self._dataset_name(task.dataset),
            "steps": settings.steps,
            "checkpoint_freq": settings.eval_every,
            "seed": settings.seed,
            "trial_seed": settings.seed,
            "hparams_seed": settings.draw,
            "test_envs": targets,
        }
        flags |= {name: hparams[name] for name in self.handed_flags}
        return {
            "args": self.checkout.trainers.arguments(algorithm=self.name, **flags),
            "hparams": watched(hparams),
            "dataset": SimpleNamespace(num_classes=len(task.classes), environments=list(task.domains)),
            "n_steps": settings.steps,
            "checkpoint_freq": settings.eval_every,
            "test_envs": targets,
            "device": str(default_device()),
        }

    def _dataset_name(self, dataset: str) -> str:
        """As the registry spells it, or else the algorithm's code, if they name the dataset at all."""
        name = _DATASET_NAMES.get(dataset, dataset)
        spelt = match_names([name], self.registry_words) or match_names([name], re.findall(r"'(\w+)'", self.code.text))
        return spelt.get(name, name)

    def _options_type(self) -> type[Options]:
        """A key that the code names and the registry lacks can be set too, as with DomainBed's --hparams."""
        unsettable = {*SHARED_KEYS, BATCH_NORM_KEY, *self._derived(self.defaults, any_run(), _ANY_TASK)}
        named = set(self.read_keys)
        # The rest of config.yaml and of the flags is for its trainer, and must not be recorded as if it had acted.
        named |= {*self.handed_flags, *self.construction.keys}
        added = {*self.checkout.config, *self.of_flags.keys() - self.of_registry.keys()}
        unsettable |= {key for key in added if key not in named and f"'{key}'" not in self.code.text}
        fields: dict[str, Any] = {}
        for key, default in (dict.fromkeys(sorted(named)) | self.defaults).items():
            if key in unsettable or not isinstance(default, _PLAIN):
                continue
            if key.startswith("_") or hasattr(Options, key):
                raise DgsplitsError(f"The hyperparameter {key!r} of {self.name} has a reserved name. Rename it.")
            fields[key] = (_type_of(default), default)
        return create_model(f"{self.name}Options", __base__=Options, **fields)


def any_run() -> Settings:
    return Settings(recipe="domainbed", protocol="leave-one-domain-out", backbone="")


def _attributes_in(source: str) -> tuple[set[str], set[str]]:
    """Those that it uses, also by a name in quotes, and those that it sets."""
    attributes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if isinstance(node.ctx, ast.Load)}
    quoted = re.findall(r"(?:attr\(\w+, |register_\w+\(|add_module\()'(\w+)'", source)
    return used.union(quoted), {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}


def setting_of(key: str) -> str:
    return SHARED_KEYS.get(key, f"{PREFIX}.{key}")


def with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_floats(item) for item in value]
    return float(value) if isinstance(value, str) and _FLOAT.fullmatch(value) else value


def _source_of(kind: type) -> str:
    """Without comments, and with one kind of quote."""
    return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(kind))))


def plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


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
