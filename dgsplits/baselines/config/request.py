"""The settings that a user asked for: their keys spelt one way, their names matched, their values checked."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import JsonValue, ValidationError

from dgsplits._utils.lists import written_list
from dgsplits._utils.names import match_names, spell
from dgsplits.baselines.config.settings import Settings, listed
from dgsplits.baselines.hosting.names import PREFIX, SHARED_KEYS, refuse_batch_norm_key, settings_prefix
from dgsplits.baselines.methods.base import Options, Part
from dgsplits.baselines.methods.registry import Method
from dgsplits.errors import DgsplitsError, unknown_choice
from dgsplits.runs.arguments import shareable_arguments
from dgsplits.splits.roles import EVERY_DOMAIN

Kind = TypeVar("Kind", bound=Options)
_UNSET = ("none", "null")


def setting_keys(method: Method) -> dict[str, str]:
    """From each key that the method takes to the setting that it stands for, which is mostly itself."""
    keys = list(Settings.model_fields)
    for part in method.parts:
        keys += [f"{settings_prefix(part.name)}.{key}" for key in part.options_type.model_fields]
    aliases = {f"{PREFIX}.{key}": setting for key, setting in SHARED_KEYS.items()} if method.hosted else {}
    return {key: key for key in keys} | aliases


def plain_key(key: str) -> str:
    """The same for each way to write a key: `MyLoss.burn-in` and `myloss.burn_in`."""
    part, dot, name = key.rpartition(".")
    return part.lower() + dot + name.replace("-", "_")


def clean_request(requested: Mapping[str, Any], method: Method, domains: Sequence[str] = ()) -> dict[str, Any]:
    keys = {plain_key(key): setting for key, setting in setting_keys(method).items()}
    cleaned = {}
    for given, value in requested.items():
        if plain_key(given) not in keys:
            refuse_batch_norm_key(plain_key(given))
            if method.hosted:
                method.hosted.hparams.refuse_flag(plain_key(given))
            raise unknown_choice(f"setting for {method.name}", given, setting_keys(method))
        key = keys[plain_key(given)]
        if key in cleaned:
            raise DgsplitsError(f"The setting {key} is given twice. Keep one.")
        cleaned[key] = _clean_value(key, value, method, domains)
    return cleaned


def _clean_value(key: str, value: Any, method: Method, domains: Sequence[str]) -> Any:
    if isinstance(value, Path):
        return str(value)
    if not isinstance(value, str):
        return value
    # The user's own names come first: a domain may be called none, or have a comma in its name.
    if key in ("target", "sources") and match_names([value], domains):
        return value if key == "target" else [value]
    prefix, _, name = key.rpartition(".")
    kind = next((part.options_type for part in method.parts if settings_prefix(part.name) == prefix), Settings)
    if value.lower() in _UNSET and _may_be_unset(kind, name):
        return None
    items = written_list(f"The setting {key}", value) if _takes_list(kind.model_fields[name].annotation) else None
    return value if items is None else items


def _takes_list(annotation: Any) -> bool:
    kind = get_origin(annotation) or annotation
    if annotation is Any or annotation is JsonValue:
        return True
    if isinstance(kind, type) and issubclass(kind, Collection):
        return not issubclass(kind, str | Mapping)
    return any(map(_takes_list, get_args(annotation)))


def declared_choices(options: Mapping[str, Options]) -> list[str]:
    """The words that the parts' own types offer as choices, and that a table would otherwise hide as free text."""
    fields = [field for own in options.values() for field in type(own).model_fields.values()]
    words = {word: word for field in fields for word in _choices_of(field.annotation) if isinstance(word, str)}
    return sorted(set(words) - set(shareable_arguments(words).values()))


def _choices_of(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [member.value for member in annotation]
    return [choice for inner in get_args(annotation) for choice in _choices_of(inner)]


def _may_be_unset(kind: type[Options], name: str) -> bool:
    """Where None is no value of a setting, "none" may be a word that it takes, as in reduction=none."""
    try:
        kind.model_validate({name: None})
    except ValidationError as error:
        return all(fault["loc"][:1] != (name,) for fault in error.errors())
    return True


def spell_target(target: str | list[str] | None, domains: Sequence[str]) -> str | list[str] | None:
    """One domain as the release spells it, several as a sorted list, or `all`."""
    if not target:
        return None
    if isinstance(target, str) and not match_names([target], domains):
        if target == EVERY_DOMAIN:
            return target
        target = listed(target) if "," in target else listed(target.replace("+", ","))  # as tables name them
    given = [target] if isinstance(target, str) else target
    names = sorted({spell("--target", name, domains) for name in given})
    return names[0] if len(names) == 1 else names


def check_values(method: Method, requested: Mapping[str, Any]) -> None:
    """What can be checked with no release at hand: names, types and ranges."""
    values = {"recipe": "ipoop", "protocol": "cwdg", "backbone": ""} | clean_request(requested, method)
    validate(Settings, values)
    validate_options(method, values)


def validate(kind: type[Kind], values: Mapping[str, Any], prefix: str = "") -> Kind:
    own = {key: values[prefix + key] for key in kind.model_fields if prefix + key in values}
    try:
        return kind(**own)
    except ValidationError as error:
        fault = error.errors()[0]
        key = prefix + str(fault["loc"][0]) if fault["loc"] else prefix.rstrip(".")
        raise DgsplitsError(f"Bad setting {key}={fault['input']}: {_wanted(error)}.") from error


def _wanted(error: ValidationError) -> str:
    """A setting of several types has a fault for each, and any of them would do."""
    first, *others = error.errors()
    faults = [first, *(other for other in others if other["loc"][:1] == first["loc"][:1])]
    opening = "Input should be "
    wants = (f"{opening}true or false" if fault["type"].startswith("bool_") else fault["msg"] for fault in faults)
    return ", or ".join(dict.fromkeys(wants)).replace(f", or {opening}", ", or ")


def validate_options(method: Method, values: Mapping[str, Any]) -> dict[str, Options]:
    return {part.name: options_of(part, values) for part in method.parts}


def options_of(part: type[Part], values: Mapping[str, Any]) -> Options:
    return validate(part.options_type, values, f"{settings_prefix(part.name)}.")
