"""What a part's `defaults` and `search_ranges` return, checked as a user's own settings are."""

from collections.abc import Mapping
from typing import Any

from dgsplits.baselines.config.request import plain_key, setting_keys
from dgsplits.baselines.methods.base import Case, Part, Space
from dgsplits.baselines.methods.registry import Method, part_named
from dgsplits.errors import DgsplitsError, unknown_choice


def defaults_of(part: type[Part], method: Method, case: Case) -> dict[str, Any]:
    return _settings(f"{part.__name__}.defaults", part.defaults(case), part, method)


def ranges_of(part: type[Part], method: Method, case: Case) -> Space:
    """Those of its options, and then those of its hook."""
    of_options = {f"{part.name}.{key}": pick for key, pick in part.options_type.search.items()}
    ranges = _settings(f"{part.options_type.__name__}.search", of_options, part, method)
    ranges |= _settings(f"{part.__name__}.search_ranges", part.search_ranges(case), part, method)
    for key, pick in ranges.items():
        if not callable(pick):
            raise DgsplitsError(
                f"{part.__name__} gives {pick!r} as the search range of {key}. Write a range as between(LOW, HIGH), "
                "one_of(A, B) or, with exponents of 10, log_uniform(LOW, HIGH)."
            )
    return ranges


def _settings(hook: str, given: object, part: type[Part], method: Method) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise DgsplitsError(f"{hook} must return a dict, which may be empty, but returned {type(given).__name__}.")
    known = setting_keys(method)
    keys = {plain_key(key): setting for key, setting in known.items()}
    settings = {}
    for key, value in given.items():
        if plain_key(str(key)) in keys:
            settings[keys[plain_key(key)]] = value
        elif key in part.options_type.model_fields:
            raise DgsplitsError(f"{hook} gives {key!r}, which is an option. Write it as '{part.name}.{key}'.")
        elif not _is_for_an_absent_part(str(key), method):
            raise unknown_choice(f"setting in {hook}", str(key), known)
    return settings


def _is_for_an_absent_part(key: str, method: Method) -> bool:
    """An objective may give settings for the average that its paper uses, whether or not this run has it."""
    name, _, option = key.rpartition(".")
    part = part_named(name)
    return part is not None and part not in method.parts and option in part.options_type.model_fields
