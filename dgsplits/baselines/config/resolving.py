"""From what the user asked for to every setting of a run, refusing what cannot work."""

from collections.abc import Mapping
from typing import Any

from dgsplits.baselines.config.defaults import default_values, drawn_values, shared_batch
from dgsplits.baselines.config.facts import DatasetFacts, facts_of
from dgsplits.baselines.config.recipes import recipe_epochs
from dgsplits.baselines.config.refusals import refuse_impossible
from dgsplits.baselines.config.request import clean_request, declared_choices, spell_target, validate, validate_options
from dgsplits.baselines.config.settings import Settings, target_list
from dgsplits.baselines.config.spec import RunSpec, flatten
from dgsplits.baselines.methods.base import Options
from dgsplits.baselines.methods.registry import Method, Oracle, parse_method, running_own_code
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.record import EPOCH_STEPS, EXECUTION_KEYS, SCALED
from dgsplits.splits.roles import Design, Partition, partition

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
    with running_own_code([method]):
        return _resolve(release, config, method, requested, labels)


def _resolve(
    release: Release, config: str | None, method: Method, requested: Mapping[str, Any], labels: Mapping[str, Any] | None
) -> RunSpec:
    config = release.config_name(config)
    facts = facts_of(release, config)
    asked = clean_request(requested, method, facts.domains)
    defaults, user = _defaults_and_user(facts, method, asked)
    undrawn = validate(Settings, defaults | user)
    if undrawn.protocol == "cwdg" and release.kind != "cwdg":
        raise DgsplitsError(f"{release.name} is not a CWDG release. Make one with `dgsplits cwdg`.")
    if undrawn.protocol == "given" and "protocol" not in asked and not undrawn.targets and facts.benchmark_targets:
        listed = ", ".join("+".join(targets) for targets in facts.benchmark_targets)
        raise DgsplitsError(f"Choose the domains to hold out with --target. The benchmark's are {listed}.")
    rows = partition(release.table(config), design_of(undrawn, method))
    if rows.train.is_empty() or rows.test.is_empty():
        raise DgsplitsError(f"These settings leave {len(rows.train)} rows to train on and {len(rows.test)} to test.")
    defaults = shared_batch(method, undrawn, len(rows.sources)) | defaults
    settings, options = _settle(facts, method, defaults, user, rows)

    resolved = flatten(settings, options)
    own_labels: dict[str, Any] = {
        "variant": None,
        "requested": {key: resolved[key] for key in asked if key not in _NEVER_IN_A_ROW_NAME},
        "nominal": _nominal(facts, method, defaults, user, rows, resolved),
    }
    if choices := declared_choices(options):
        own_labels["choices"] = choices
    return RunSpec(release, config, method, settings, options, rows, own_labels | dict(labels or {}))


def design_of(settings: Settings, method: Method) -> Design:
    return Design(
        protocol=settings.protocol,
        targets=settings.targets,
        sources=settings.sources,
        cells=settings.cells,
        drops_overlap=settings.overlap == "drop" and method.trains,
        outer_targets=target_list(settings.outer_target),
        validation_fraction=settings.validation_fraction,
        test_fraction=settings.test_fraction,
        max_train_rows=settings.max_train_rows,
        seed=settings.seed,
        is_oracle=method.protocol is Oracle,
        selects_on_target=settings.selection == "oracle",
    )


def resolve_settings(facts: DatasetFacts, method_name: str, requested: Mapping[str, Any]) -> Settings:
    """As `resolve`, where there are no rows yet. A length in epochs then counts as the default number of steps."""
    method = parse_method(method_name)
    defaults, user = _defaults_and_user(facts, method, clean_request(requested, method, facts.domains))
    undrawn = validate(Settings, defaults | user)
    defaults = shared_batch(method, undrawn, _likely_source_count(facts, undrawn)) | defaults
    settings, _ = _settle(facts, method, defaults, user, rows=None)
    return settings


def _likely_source_count(facts: DatasetFacts, settings: Settings) -> int:
    held_out = len(settings.targets) or int(settings.protocol == "leave-one-domain-out")
    return len(settings.sources or []) or max(1, len(facts.domains) - held_out)


def _defaults_and_user(
    facts: DatasetFacts, method: Method, asked: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    user = dict(asked)
    if not method.objective.uses_gradients:  # its one fit counts as its one step
        user |= {"steps": 1, "eval_every": 1}
    defaults = default_values(facts, method, user)
    user["backbone"] = defaults["backbone"]  # the user's own, if any, as an absolute path
    unspelt = validate(Settings, defaults | user)
    user["target"] = spell_target(unspelt.target, facts.domains)
    user["outer_target"] = spell_target(unspelt.outer_target, facts.domains)
    return defaults, user


def _settle(
    facts: DatasetFacts, method: Method, defaults: dict[str, Any], user: dict[str, Any], rows: Partition | None
) -> tuple[Settings, dict[str, Options]]:
    drawn = defaults | drawn_values(facts, method, validate(Settings, defaults | user))
    values = drawn | _lengths(facts, method, drawn, user, rows) | user
    settings = validate(Settings, values)
    options = validate_options(method, values)
    refuse_impossible(facts, method, settings, options, rows)
    return settings, options


def _epochs(facts: DatasetFacts, defaults: Mapping[str, Any], user: Mapping[str, Any]) -> int | None:
    return None if "steps" in defaults or "steps" in user else recipe_epochs(defaults["recipe"], facts.known)


def _lengths(
    facts: DatasetFacts, method: Method, defaults: Mapping[str, Any], user: Mapping[str, Any], rows: Partition | None
) -> dict[str, int]:
    """The number of steps, and the step counts that shrink and grow with it."""
    settings = validate(Settings, {**defaults, **user})
    steps = settings.steps
    epochs = _epochs(facts, defaults, user)
    if rows and epochs:
        rows_per_step = settings.batch_size * settings.domains_in_batch(len(rows.sources))
        steps = max(1, round(epochs * len(rows.train) / rows_per_step))
    full_steps = defaults.get("steps", Settings.model_fields["steps"].default)
    full_lengths = {"eval_every": Settings.model_fields["eval_every"].default}
    for part in method.parts:
        for key in part.options_type.scaled:
            full_lengths[f"{part.name}.{key}"] = part.options_type.model_fields[key].default
    lengths = {key: max(1, round(defaults.get(key, full) * steps / full_steps)) for key, full in full_lengths.items()}
    if epochs and settings.recipe == "wilds":  # it evaluates after each epoch
        lengths["eval_every"] = max(1, round(steps / epochs))
    return lengths | {"steps": steps}


def _nominal(
    facts: DatasetFacts,
    method: Method,
    defaults: dict[str, Any],
    user: dict[str, Any],
    rows: Partition,
    resolved: Mapping[str, Any],
) -> dict[str, Any]:
    """What a table compares in place of the values that differ from draw to draw, or from target to target."""
    lengths = _lengths(facts, method, defaults, user, rows)
    values = defaults | lengths | user
    undrawn = flatten(validate(Settings, values), validate_options(method, values))
    if epochs := _epochs(facts, defaults, user):
        undrawn |= {key: SCALED for key in lengths if key not in user}
        undrawn["steps"] = EPOCH_STEPS.format(epochs)
    return {key: value for key, value in undrawn.items() if value != resolved[key]}
