"""From what the user asked for to every setting of a run, refusing what cannot work."""

from collections.abc import Mapping
from typing import Any

from dgsplits.baselines.config.defaults import default_values, drawn_values
from dgsplits.baselines.config.protocols import Partition, partition
from dgsplits.baselines.config.recipes import CWDG_EPOCHS
from dgsplits.baselines.config.refusals import refuse_impossible
from dgsplits.baselines.config.request import clean_request, spell_target, validate, validate_options
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.spec import RunSpec, flatten
from dgsplits.baselines.methods.registry import Method, Oracle, parse_method
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.likeness import EPOCH_STEPS, SCALED
from dgsplits.runs.record import EXECUTION_KEYS

_NEVER_IN_A_ROW_NAME = ("seed", "target", "draw", *EXECUTION_KEYS)


def resolve(
    release: Release,
    config: str | None,
    method_name: str,
    requested: Mapping[str, Any],
    labels: Mapping[str, Any] | None = None,
) -> RunSpec:
    """Each layer overrides the one before: the defaults, a search's draw, the scaled lengths, and the user."""
    method = parse_method(method_name)
    config = release.config_name(config)
    dataset = release.dataset(config)
    user = clean_request(requested, method, dataset.domains)
    asked_keys = [key for key in user if key not in _NEVER_IN_A_ROW_NAME]
    if not method.objective.uses_gradients:  # its one fit counts as its one step
        user |= {"steps": 1, "eval_every": 1}

    defaults = default_values(release, config, method, user)
    user["backbone"] = defaults["backbone"]  # the user's own, if any, as an absolute path
    user["target"] = spell_target(validate(Settings, defaults | user).target, dataset.domains)
    undrawn = validate(Settings, defaults | user)
    if undrawn.protocol == "cwdg" and release.kind != "cwdg":
        raise DgsplitsError(f"{release.name} is not a CWDG release. Make one with `dgsplits cwdg`.")
    rows = partition(release.table(config), undrawn, method.protocol is Oracle)

    drawn = defaults | drawn_values(method, dataset.known, undrawn)
    values = drawn | _lengths(method, drawn, user, rows) | user
    settings = validate(Settings, values)
    options = validate_options(method, values)
    refuse_impossible(method, settings, options, rows)

    resolved = flatten(settings, options)
    own_labels = {
        "variant": None,
        "requested": {key: resolved[key] for key in asked_keys},
        "nominal": _nominal(method, defaults, user, rows, resolved),
    }
    return RunSpec(release, config, method, settings, options, rows, own_labels | dict(labels or {}))


def _counts_epochs(defaults: Mapping[str, Any], user: Mapping[str, Any]) -> bool:
    return defaults["recipe"] == "cwdg" and "steps" not in defaults and "steps" not in user


def _lengths(method: Method, defaults: Mapping[str, Any], user: Mapping[str, Any], rows: Partition) -> dict[str, int]:
    """The number of steps, and the step counts that shrink and grow with it."""
    settings = validate(Settings, {**defaults, **user})
    steps = settings.steps
    if _counts_epochs(defaults, user):
        rows_per_step = settings.batch_size * settings.domains_in_batch(len(rows.sources))
        steps = max(1, round(CWDG_EPOCHS * len(rows.train) / rows_per_step))
    full_steps = defaults.get("steps", Settings.model_fields["steps"].default)
    full_lengths = {"eval_every": Settings.model_fields["eval_every"].default}
    for part in method.parts:
        for key in part.options_type.scaled:
            full_lengths[f"{part.name}.{key}"] = part.options_type.model_fields[key].default
    lengths = {key: max(1, round(defaults.get(key, full) * steps / full_steps)) for key, full in full_lengths.items()}
    return lengths | {"steps": steps}


def _nominal(
    method: Method, defaults: dict[str, Any], user: dict[str, Any], rows: Partition, resolved: Mapping[str, Any]
) -> dict[str, Any]:
    """What a table compares in place of the values that differ from draw to draw, or from target to target."""
    lengths = _lengths(method, defaults, user, rows)
    values = defaults | lengths | user
    undrawn = flatten(validate(Settings, values), validate_options(method, values))
    if _counts_epochs(defaults, user):
        undrawn |= {key: SCALED for key in lengths if key not in user}
        undrawn["steps"] = EPOCH_STEPS
    return {key: value for key, value in undrawn.items() if value != resolved[key]}
