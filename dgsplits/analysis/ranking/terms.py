"""The terms of someone's results: which of their settings are the benchmark's, and so bind a method that joins them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dgsplits.analysis.ranking.standings import REFERENCE
from dgsplits.baselines.config.defaults import default_values, search_ranges
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.request import clean_request, plain_key, validate
from dgsplits.baselines.config.resolving import resolve_settings
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.methods.base import Case
from dgsplits.baselines.methods.registry import Method, parse_method
from dgsplits.errors import DgsplitsError, examples
from dgsplits.runs.migrate import nominal_settings, settings_in_effect
from dgsplits.runs.packs.portable import portable_settings
from dgsplits.runs.record import EPOCH_STEPS, EXECUTION_KEYS, SCALED, ZERO_SHOT, RunRecord
from dgsplits.runs.row_names import setting_note

_OF_ONE_RUN = ("seed", "batch_seed", "draw", "target", "outer_target", "select_step")
# No method's default may change these: they say what is learnt from which rows, and for how long.
_BINDING = (
    *("recipe", "backbone", "init", "image_size", "steps", "selection", "selection_metric"),
    *("protocol", "sources", "cells", "overlap", "test_fraction", "max_train_rows", "validation_fraction"),
)
_FROZEN_OR_NOT = {*_BINDING, "eval_every"} - {"image_size"}  # a rate or an augmentation suits only one of the two
_NEEDED_BESIDE_IMPORTS = ("recipe", "backbone", "steps")
_KEYS = [key for key in Settings.model_fields if key not in (*_OF_ONE_RUN, *EXECUTION_KEYS, "track_test")]


@dataclass(frozen=True)
class Terms:
    guides: Sequence[RunRecord]  # the runs that they were read from
    values: dict[str, Any]
    imposed: set[str]  # the settings that take the place of a method's own defaults
    draws: int

    @property
    def seeds(self) -> list[int]:
        return sorted({record.settings.seed for record in self.guides})

    @property
    def targets(self) -> list[str | list[str]]:
        return list({str(target): target for record in self.guides if (target := record.settings.target)}.values())

    @property
    def some_domains(self) -> list[str]:
        """Those that are held out, where they are not all of the dataset's."""
        held_out = {domain for record in self.guides if not record.is_pooled for domain in record.domains}
        return sorted(held_out) if held_out < set(self.guides[0].data.domains) else []

    def request(self, method: Method, facts: DatasetFacts, given: Mapping[str, Any]) -> dict[str, Any]:
        """What gives `method` these terms today. It names no more than it must, since tables show what was asked."""
        followed = {key: value for key, value in self.values.items() if not _is_derived(value)}
        if _chosen_frozen(method, facts, given) not in (None, self.values.get("frozen")):
            followed = {key: value for key, value in followed.items() if key in _FROZEN_OR_NOT}
        asked = {key: value for key, value in followed.items() if key in self.imposed} | dict(given)
        while True:  # some defaults follow from other settings, as the rate does from the optimizer
            today = resolve_settings(facts, method.name if method.hosted else REFERENCE, _for_any_method(asked))
            left_alone = _own_keys(method, facts, _for_any_method(asked))
            if self.draws > 1:
                left_alone |= set(search_ranges(facts.known, method, today))
            defaults = today.model_dump(mode="json")
            changed = [key for key in followed if key not in {*asked, *left_alone} and followed[key] != defaults[key]]
            changed += [key for key in _rebound_keys(method, facts, asked) if key in followed and key not in asked]
            if not changed:
                return asked
            asked |= {key: followed[key] for key in changed}

    def departures(self, record: RunRecord) -> Iterator[str]:
        """The notes that a run's row needs, so as not to pass for one on these terms."""
        if record.imported or record.combination or record.method == ZERO_SHOT:
            return
        requested = portable_settings(record, record.labels.requested)
        own = _values_of(record)
        binding = _BINDING if record.frozen == self.values.get("frozen") else ("backbone",)
        for key in dict.fromkeys([*binding, *requested]):
            if key in ("selection", "frozen") or key not in self.values:  # these two have notes of their own
                continue
            if key == "backbone" and _weights(record) in map(_weights, self.guides):
                continue
            if self.values[key] not in (own[key], requested.get(key, own[key])):
                yield setting_note(key, own[key])


def given_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {plain_key(key): value for key, value in settings.items()}
    if fixed := [key for key in given if key in _OF_ONE_RUN]:
        raise DgsplitsError(
            f"--against takes {fixed[0]} from the results. To choose it, use `dgsplits baselines sweep`."
        )
    return given


def terms_of(records: Sequence[RunRecord], facts: DatasetFacts, given: Mapping[str, Any]) -> Terms:
    """`records` are of one protocol. Where they disagree, `given` says which of them to follow."""
    trained = [record for record in records if _is_trained_here(record)]
    if not trained:
        return _terms_of_imports(records, given)
    guides = _guides([record for record in trained if not record.labels.inner_run], facts, given)
    requested = set.intersection(*(set(record.labels.requested) for record in trained))
    votes: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in guides:
        own = _own_keys_of(record, facts) - requested
        for key, value in _values_of(record).items():
            if key not in own:
                votes[key][str(_weights(record) if key == "backbone" else value)] = value
    for key in (key for key in votes if len(votes[key]) > 1):
        choices = examples([setting_note(key, value) for value in votes[key].values()])
        raise DgsplitsError(
            f"The results disagree among themselves: their runs of {examples(sorted({r.method for r in guides}))} "
            f"have {choices}. Choose those to follow, with --set {key}=VALUE."
        )
    values = {key: value for key, own in votes.items() for value in own.values()}
    searched = {(record.method, record.labels.variant) for record in guides}
    draws = {record.settings.draw for record in trained if (record.method, record.labels.variant) in searched}
    return Terms(guides, values, requested | {"protocol", "backbone", "selection"}, len(draws))


def _is_trained_here(record: RunRecord) -> bool:
    return not (record.imported or record.combination or record.trained_on_target or record.method == ZERO_SHOT)


def _terms_of_imports(records: Sequence[RunRecord], given: Mapping[str, Any]) -> Terms:
    """Another code base's arguments are not our settings, so only the rows, the seeds and the budget are followed."""
    if lacking := [key for key in _NEEDED_BESIDE_IMPORTS if key not in given]:
        needed = " ".join(f"--set {key}=VALUE" for key in lacking)
        raise DgsplitsError(f"dgsplits trained none of these results, so their settings are unknown. Add {needed}.")
    draws = max(len(record.imported.draws) if record.imported else 1 for record in records)
    return Terms(records, {"protocol": records[0].settings.protocol}, {"protocol"}, draws)


def _guides(records: Sequence[RunRecord], facts: DatasetFacts, given: Mapping[str, Any]) -> list[RunRecord]:
    """ERM has no defaults of its own, and those of a plugin that is not loaded cannot be told from the benchmark's."""
    asked = clean_request(_for_any_method(given), parse_method(REFERENCE), facts.domains)
    wanted = validate(Settings, {"recipe": "ipoop", "protocol": "cwdg", "backbone": ""} | asked).model_dump(mode="json")
    guides = list(records)
    for key in (key for key in asked if key in _KEYS):
        guides = [record for record in guides if wanted[key] in _spellings(record, key)] or guides
    preferences = [
        lambda record: not record.selected_on_test,
        lambda record: record.method == REFERENCE,
        lambda record: not record.code.plugins,
        lambda record: record.selection == "validation",
    ]
    for is_preferred in preferences:
        guides = list(filter(is_preferred, guides)) or guides
    return guides


def _spellings(record: RunRecord, key: str) -> list[Any]:
    return [_values_of(record).get(key), settings_in_effect(record).get(key)]


def _values_of(record: RunRecord) -> dict[str, Any]:
    """As they were before a search drew any, or the number of rows settled them."""
    values = settings_in_effect(record) | nominal_settings(record, None) | {"overlap": record.settings.overlap}
    return portable_settings(record, {key: values[key] for key in _KEYS if key in values})


def _weights(record: RunRecord) -> str:
    return record.model.weights_digest or record.settings.backbone


def _is_derived(value: Any) -> bool:
    return isinstance(value, str) and (value in (SCALED, "drawn") or value.endswith(EPOCH_STEPS.format("")))


def _for_any_method(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if "." not in key and key != "selection"}


def _own_keys_of(record: RunRecord, facts: DatasetFacts) -> set[str]:
    if record.code.plugins:
        return set()
    request = {key: getattr(record.settings, key) for key in ("recipe", "protocol", "backbone")}
    return _own_keys(parse_method(record.method), facts, request) - set(_BINDING)


def _own_keys(method: Method, facts: DatasetFacts, request: Mapping[str, Any]) -> set[str]:
    """Those for which the method has a default of its own, such as CLIPood's rate."""
    cleaned = clean_request(request, method, facts.domains)
    own, plain = (default_values(facts, each, cleaned) for each in (method, parse_method(REFERENCE)))
    settings = validate(Settings, own | cleaned)
    case = Case(facts.known, settings.recipe, settings.frozen, settings.optimizer)
    declared = {key for part in method.parts for key in part.defaults(case)}
    return declared | {key for key in own | plain if own.get(key) != plain.get(key)}


def _chosen_frozen(method: Method, facts: DatasetFacts, given: Mapping[str, Any]) -> bool | None:
    """None where neither the method nor the user says."""
    cleaned = clean_request(_for_any_method(given), method, facts.domains)
    values = default_values(facts, method, cleaned) | cleaned
    return validate(Settings, values).frozen if "frozen" in values else None


def _rebound_keys(method: Method, facts: DatasetFacts, request: Mapping[str, Any]) -> list[str]:
    own = _own_keys(method, facts, _for_any_method(request))
    return [key for key in _BINDING if key in own]
