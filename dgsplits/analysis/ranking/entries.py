"""The methods and settings of a leaderboard. What cannot work is refused here, before anything is written."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dgsplits.analysis.ranking.folder import distinct_configs, own_protocol
from dgsplits.analysis.ranking.standings import REFERENCE, SEEDS
from dgsplits.baselines.config.request import check_values, plain_key
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.base import Need
from dgsplits.baselines.methods.registry import Method, Oracle, list_methods, parse_method
from dgsplits.baselines.sweeps.planning import plan_runs
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.release.split_notes import split_notes

_STEPS = 300
_EVALUATIONS = 10
_JOINED_METHODS = ("miro+mpa", "miro+swad")  # which the IP/OOP paper ranks, and which share miro's training
_UNREMARKED = ("frozen", "keep_weights")
# The columns mean what their titles say only while these stay as they are.
_FIXED_SETTINGS = (
    *("frozen", "backbone", "protocol", "target", "sources", "cells"),
    *("seed", "draw", "selection", "select_step"),
)


def describe_sweep(release: Release, config: str, methods: Sequence[str], settings: Mapping[str, Any]) -> SweepFile:
    """The sweep that holds out each domain in turn, follows a benchmark's official split, or has each assignment."""
    source_count = _source_count(release, config)
    if not source_count:
        raise DgsplitsError(f"A leaderboard holds out each domain in turn, so it needs two, and {config} has one.")
    names = _chosen_methods(methods) or frozen_methods(source_count)
    protocol = own_protocol(release, config)
    unsuited = [name for name in names if not suits(protocol, name)]
    if methods and unsuited:
        raise DgsplitsError(f"{unsuited[0]} cannot take part: it trains on more than the split's training rows.")
    return SweepFile(
        release=release.name,
        configs=distinct_configs(release, config),
        methods=[name for name in names if name not in unsuited],
        seeds=list(SEEDS),
        settings=_all_settings(settings),
    )


def _source_count(release: Release, config: str) -> int:
    return len(release.dataset(config).domains) - (release.kind != "cwdg")


def first_runs(sweep: SweepFile, release: Release) -> dict[str, RunSpec]:
    """The first run of each method, by its folder. A method that cannot start there is refused."""
    planned = {run.method: run for run in reversed(plan_runs(sweep, release))}
    specs = {}
    for run in reversed(planned.values()):
        try:
            specs[run.folder] = resolve(release, run.config, run.method, run.settings)
        except DgsplitsError as error:
            raise DgsplitsError(f"{run.method} cannot take part on {run.config}: {error}") from error
    return specs


def entry_remarks(release: Release, config: str, sweep: SweepFile) -> Iterator[str]:
    """What every method's number rests on. A setting of one method shows in its row's name."""
    shared = {key: value for key, value in sweep.settings.items() if "." not in key and key not in _UNREMARKED}
    listed = ", ".join(f"{key}={value}" for key, value in shared.items())
    yield f"The settings are {listed}, and otherwise the defaults."
    if own_protocol(release, config) == "given":
        left = ", ".join(method.name for method in _all_frozen() if not suits("given", method.name))
        yield f"The runs follow the official split, so CWDG and these methods, which need other rows, are out: {left}."
    if left_out := _lacking_domains(_source_count(release, config)):
        names = ", ".join(left_out)
        yield f"These need more source domains than remain once one is held out, and are left out: {names}."


def scorer_remarks(release: Release, config: str) -> Iterator[str]:
    table = release.table(config)
    if (
        "subset" in table
        and split_notes(release.manifest, release.manifest.configs[config].dataset, table).is_scorer_at_chance
    ):
        yield (
            "Zero-shot is no better than a constant answer, so OOP does not show what the model knows, and a method "
            "that stays near zero-shot can lead on CWDG just by favouring a class that fills the test rows."
        )


def suits(protocol: str, name: str) -> bool:
    method = parse_method(name)
    if method.protocol is Oracle:
        return protocol == HELD_OUT
    return protocol != "given" or not method.objective.retrains(method.objective.options_type())


def frozen_methods(source_count: int) -> list[str]:
    left_out = _lacking_domains(source_count)
    return [method.name for method in _all_frozen() if method.name not in left_out]


def _all_frozen() -> list[Method]:
    methods = [parse_method(name) for name in (*(entry["name"] for entry in list_methods()), *_JOINED_METHODS)]
    return [method for method in methods if not (_needs_model(method) or method.adaptation)]


def _needs_model(method: Method) -> bool:
    return bool(method.needs(Need.OWN_LAYERS) or method.needs(Need.TEXT_TOWER))


def _lacking_domains(source_count: int) -> list[str]:
    return [method.name for method in _all_frozen() if any(part.min_domains > source_count for part in method.parts)]


def named_methods(methods: Sequence[str]) -> list[str]:
    """As their runs spell them."""
    names = [methods] if isinstance(methods, str) else methods
    return [parse_method(name).name for name in names]


def _chosen_methods(methods: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([REFERENCE, *named_methods(methods)])) if methods else []


def _all_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {plain_key(key): value for key, value in settings.items()}
    if fixed := [key for key in given if key in _FIXED_SETTINGS]:
        raise DgsplitsError(f"A leaderboard sets {fixed[0]} itself. To choose it, use `dgsplits baselines sweep`.")
    steps = given.get("steps", _STEPS)
    check_values(parse_method(REFERENCE), {"steps": steps})
    eval_every = max(1, int(steps) // _EVALUATIONS)
    return {"frozen": True, "steps": steps, "eval_every": eval_every, "keep_weights": False} | given
