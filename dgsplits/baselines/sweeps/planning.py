"""From a sweep file to the list of its runs."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from os import fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike, json_digest
from dgsplits._utils.names import slug, spell
from dgsplits.baselines.config.defaults import search_ranges, unasked_protocol
from dgsplits.baselines.config.facts import DatasetFacts, facts_of
from dgsplits.baselines.config.request import check_values, clean_request, plain_key, setting_keys
from dgsplits.baselines.config.settings import Settings, listed, target_list
from dgsplits.baselines.hosting.names import file_name, refuse_batch_norm_key
from dgsplits.baselines.methods.registry import Method, Oracle, load_plugins, parse_method
from dgsplits.baselines.sweeps.sweep_file import SweepFile, read_sweep_file
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.read import Release
from dgsplits.sources.known import KnownDataset, known_datasets
from dgsplits.splits.roles import EVERY_DOMAIN

logger = logging.getLogger(__name__)
MAX_RUNS = 100_000
Target = str | list[str] | None
_INNER_FOLDER = "scouts"  # a sweep that an earlier version began resumes only under this name
_OF_ZERO_SHOT = ("backbone", "prompt", "protocol", "test_fraction", "sources", "cells", "keep_weights")


@dataclass(frozen=True)
class PlannedRun:
    folder: str  # under the sweep's own
    config: str
    method: str
    settings: dict[str, Any]
    labels: dict[str, Any]
    # Under leave-one-domain-out selection: the runs, each without one source, that choose this one's draw and step.
    inner_runs: tuple["PlannedRun", ...] = ()

    def with_settings(self, **changes: Any) -> "PlannedRun":
        return replace(self, settings=self.settings | changes)

    def before_selection(self) -> dict[str, Any]:
        """Its settings, with a rule that needs no inner runs in place of one that does."""
        return self.settings | {"selection": "last"} if self.inner_runs else self.settings


def plan(
    file: PathLike,
    *,
    release: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    domainbed: PathLike | None = None,
) -> list[PlannedRun]:
    """List the runs of a sweep, and train nothing. The known datasets stand in for a release that is not built yet.

    Args:
        file: The sweep file.
        release: A release to use in place of the file's.
        settings: Settings to use in place of the file's.
        domainbed: Your DomainBed checkout, for the methods `domainbed:NAME`.

    Returns:
        The runs in order, each with its `folder`, `config`, `method` and `settings`.

    Example:
        >>> [run.folder for run in dgsplits.baselines.plan("sweep.yaml")][:1]
        ['pacs/art_painting/erm/seed-0']
    """
    load_plugins([], domainbed)
    runs, _ = plan_with_release(file, release, settings)
    return [member for run in runs for member in (*run.inner_runs, run)]


def plan_with_release(
    file: PathLike, release: PathLike | None, settings: Mapping[str, Any] | None
) -> tuple[list[PlannedRun], Release | None]:
    """The runs, and the release if it is built."""
    sweep = read_sweep_file(Path(file), settings)
    where = release_of(sweep, release)
    is_unbuilt = not Path(where).expanduser().exists() and where.startswith((".", "/", "~"))
    if is_unbuilt and sweep.configs and all(_dataset_of(config) in known_datasets() for config in sweep.configs):
        logger.warning("%s is not built yet, so this plan assumes the published domains.", where)
        opened = None
    else:
        opened = Release(where)
    return plan_runs(sweep, opened), opened


def release_of(sweep: SweepFile, override: PathLike | None) -> str:
    where = override or sweep.release
    if not where:
        raise DgsplitsError("The sweep file names no release. Add `release:` to it, or give --release.")
    return fspath(where)


def plan_runs(sweep: SweepFile, release: Release | None) -> list[PlannedRun]:
    runs = []
    count = 0
    for run in _every_run(sweep, release):
        runs.append(run)
        count += 1 + len(run.inner_runs)
        if count > MAX_RUNS:
            raise DgsplitsError(f"The sweep has over {MAX_RUNS:,} runs, which is the limit. Split it into several.")
    if len({run.folder.casefold() for run in runs}) < len(runs):
        raise DgsplitsError(
            "Two runs of the sweep would share a folder. Give configs, targets and variants distinct names."
        )
    return runs


def _every_run(sweep: SweepFile, release: Release | None) -> Iterator[PlannedRun]:
    methods = list({method.name: method for method in map(parse_method, sweep.methods)}.values())
    _check_keys(sweep, methods)
    if sweep.draws > 1:
        _warn_of_fixed_options(sweep, methods)
    for config in sweep.configs or (release.configs if release else []):
        facts = facts_of(release, release.config_name(config)) if release else unbuilt_facts(config)
        domains = facts.domains
        for variant, own in (sweep.variants or {"": {}}).items():
            for method in _variant_methods(own, methods):
                settings = _settings_for(method, sweep.settings | own, domains)
                check_values(method, settings)
                shared = _settings_for(method, sweep.settings, domains)
                requested = {key: value for key, value in shared.items() if key not in ("target", "protocol")}
                labels = {"variant": variant or None, "requested": requested, "experiment": sweep.experiment}
                protocol = unasked_protocol(facts, method, settings)
                base = PlannedRun("", config, method.name, {"protocol": protocol} | settings, labels)
                targeted = sweep
                if protocol == "given" and "protocol" not in settings and not sweep.targets:
                    targeted = sweep.model_copy(update={"targets": facts.benchmark_targets})
                for rule in sweep.rules:
                    yield from _runs_of(targeted, base.with_settings(selection=rule), method, domains)


def unbuilt_facts(config: str) -> DatasetFacts:
    known = known_dataset_of(config)
    return DatasetFacts(known.name, known.name, list(known.domains))


def known_dataset_of(config: str) -> KnownDataset:
    return known_datasets()[_dataset_of(config)]


def _dataset_of(config: str) -> str:
    return config.partition("-")[0]


def _check_keys(sweep: SweepFile, methods: list[Method]) -> None:
    keys = list(dict.fromkeys(plain_key(key) for method in methods for key in setting_keys(method)))
    for key in set(sweep.settings).union(*sweep.variants.values()):
        refuse_batch_norm_key(key)
    for key in sweep.settings:
        check_choice("setting for these methods", key, keys)
    for variant in sweep.variants.values():
        for key in variant:
            check_choice("setting for these methods", key, [*keys, "methods"])


def _warn_of_fixed_options(sweep: SweepFile, methods: list[Method]) -> None:
    """A plugin whose options stay fixed would meet rivals whose options were tuned."""
    given = set(sweep.settings).union(*sweep.variants.values())
    tuning = Settings(recipe="domainbed", protocol="leave-one-domain-out", backbone="")
    plugins = {part: method for method in methods for part in method.parts if part.name in method.plugins}
    for part, method in plugins.items():
        if part is method.hosted:  # its registry searches it
            continue
        options = part.options_type
        searched = {*search_ranges(None, method, tuning), *part.unsearched}
        keys = [f"{part.name}.{key}" for key in options.model_fields]
        if fixed := [key for key in keys if key not in searched and plain_key(key) not in given]:
            logger.warning(
                "The search leaves %s fixed. Give a range in the `search` of %s, or a value in the sweep's settings.",
                ", ".join(fixed),
                options.__name__,
            )


def _settings_for(method: Method, settings: Mapping[str, Any], domains: list[str]) -> dict[str, Any]:
    """A key with a dot goes only to the methods that have that part."""
    keys = set(map(plain_key, setting_keys(method)))
    return clean_request({key: value for key, value in settings.items() if key in keys}, method, domains)


def _variant_methods(variant: dict[str, Any], methods: list[Method]) -> list[Method]:
    names = [method.name for method in methods]
    chosen = [parse_method(str(name)) for name in listed(variant.get("methods") or names)]
    for method in chosen:
        check_choice("method in a variant", method.name, names)
    return chosen


def _targets(sweep: SweepFile, base: PlannedRun, method: Method, domains: list[str]) -> list[Target]:
    protocol = base.settings["protocol"]
    if "target" in base.settings or protocol == "cwdg" or (protocol == "given" and not sweep.targets):
        return [base.settings.get("target")]
    if not sweep.targets:
        return [None] if method.protocol is Oracle else list(domains)  # one oracle run tests every domain
    what = f"target of {base.config}"
    return [
        spell(what, target, domains) if isinstance(target, str) else [spell(what, name, domains) for name in target]
        for target in sweep.targets
    ]


def _runs_of(sweep: SweepFile, base: PlannedRun, method: Method, domains: list[str]) -> Iterator[PlannedRun]:
    targets = _targets(sweep, base, method, domains)
    protocol = base.settings["protocol"]
    rule = base.settings["selection"]
    has_inner_runs = rule == "leave-one-domain-out"
    if has_inner_runs and (protocol != "leave-one-domain-out" or method.protocol is Oracle or "cells" in base.settings):
        raise DgsplitsError(
            "selection: leave-one-domain-out suits neither CWDG, given splits, the oracle method nor chosen cells."
        )
    if not method.trains:  # what shapes training is no concern of zero-shot
        base = replace(base, settings={key: value for key, value in base.settings.items() if key in _OF_ZERO_SHOT})
    batch_seeds = sweep.batch_seeds if method.trains else [0]
    for target, seed, batch_seed in product(targets, dict.fromkeys(sweep.seeds), dict.fromkeys(batch_seeds)):
        run = base.with_settings(target=target, seed=seed, selection=rule)
        run = replace(run, folder=_folder(run))
        if batch_seed:
            run = replace(run.with_settings(batch_seed=batch_seed), folder=f"{run.folder}-batches-{batch_seed}")
        if rule != sweep.rules[0]:  # so that rules can be added to a sweep that has run
            run = replace(run, folder=f"{run.folder}-by-{rule}")
        draws = [_drawn(run, draw, sweep.draws) for draw in range(sweep.draws if method.trains else 1)]
        if not has_inner_runs:
            yield from draws
        elif not method.trains:
            yield run
        else:
            held_out = target_list(target)
            sources = listed(run.settings.get("sources")) or [domain for domain in domains if domain not in held_out]
            inner_runs = [_inner_run(drawn, source, sources) for drawn in draws for source in sources]
            yield replace(run, inner_runs=tuple(inner_runs))


def _folder(run: PlannedRun) -> str:
    protocol = run.settings["protocol"]
    untargeted = EVERY_DOMAIN if protocol == "leave-one-domain-out" else protocol
    names = ["+".join(target_list(run.settings["target"])) or untargeted]
    if protocol == "given" and run.settings["target"]:  # a variant may hold the same domains out whole
        names.insert(0, protocol)
    if run.labels["variant"]:
        names.append(run.labels["variant"])
    return "/".join([run.config, *map(_folder_name, names), file_name(run.method), f"seed-{run.settings['seed']}"])


def _drawn(run: PlannedRun, draw: int, count: int) -> PlannedRun:
    folder = f"{run.folder}/draw-{draw}" if count > 1 else run.folder
    return replace(run.with_settings(draw=draw), folder=folder)


def _inner_run(run: PlannedRun, left_out: str, sources: list[str]) -> PlannedRun:
    others = [source for source in sources if source != left_out]
    outer = run.settings["target"]
    return replace(
        run.with_settings(target=left_out, outer_target=outer, sources=others, selection="last", track_test=True),
        folder=f"{_INNER_FOLDER}/{run.folder}/without-{_folder_name(left_out)}",
        labels=run.labels | {"inner_run": True},
    )


def _folder_name(name: str) -> str:
    plain = slug(name, "x")
    return plain if plain == name else f"{plain}-{json_digest(name)[:4]}"
