"""From a sweep file to the list of its runs."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product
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
from dgsplits.metrics.rows import HELD_OUT, SINGLE_SOURCE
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
        for variant, own, method, point in _rows(sweep, methods):
            settings = _settings_for(method, sweep.settings | own | point, domains)
            check_values(method, settings)
            if method.hosted and sweep.draws > 1:
                method.hosted.hparams.check_draws()
            shared = _settings_for(method, sweep.settings, domains)
            requested = {key: value for key, value in shared.items() if key not in ("target", "protocol")}
            labels: dict[str, Any] = {"variant": variant or None, "requested": requested}
            labels["experiment"] = sweep.experiment
            if point:
                values = _settings_for(method, point, domains)
                labels |= {"requested": requested | values, "grid": list(values)}
            protocol = unasked_protocol(facts, method, settings)
            base = PlannedRun("", config, method.name, {"protocol": protocol} | settings, labels)
            targeted = sweep
            if protocol == "given" and "protocol" not in settings and not sweep.targets:
                targeted = sweep.model_copy(update={"targets": facts.benchmark_targets})
            for rule, run in product(sweep.rules, _each_source(base, domains)):
                yield from _runs_of(targeted, run.with_settings(selection=rule), method, domains)


def _rows(sweep: SweepFile, methods: list[Method]) -> Iterator[tuple[str, dict[str, Any], Method, dict[str, Any]]]:
    """Each variant and its settings, with each of its methods, at each point of the grid that the method has."""
    for variant, own in (sweep.variants or {"": {}}).items():
        for method in _variant_methods(own, methods):
            keys = set(map(plain_key, setting_keys(method) if method.trains else _OF_ZERO_SHOT))
            grid = {key: values for key, values in sweep.grid.items() if key in keys}
            for values in product(*grid.values()):
                yield variant, own, method, dict(zip(grid, values, strict=True))


def _each_source(run: PlannedRun, domains: list[str]) -> list[PlannedRun]:
    if run.settings["protocol"] != SINGLE_SOURCE:
        return [run]
    return [run.with_settings(sources=[source]) for source in _named_sources(run, domains) or domains]


def _named_sources(run: PlannedRun, domains: list[str]) -> list[str]:
    return [spell("source domain", str(name), domains) for name in listed(run.settings.get("sources")) or []]


def unbuilt_facts(config: str) -> DatasetFacts:
    known = known_dataset_of(config)
    return DatasetFacts(known.name, known.name, list(known.domains))


def known_dataset_of(config: str) -> KnownDataset:
    return known_datasets()[_dataset_of(config)]


def _dataset_of(config: str) -> str:
    return config.partition("-")[0]


def _check_keys(sweep: SweepFile, methods: list[Method]) -> None:
    keys = list(dict.fromkeys(plain_key(key) for method in methods for key in setting_keys(method)))
    for key in set(sweep.settings).union(sweep.grid, *sweep.variants.values()):
        refuse_batch_norm_key(key)
    for key in (*sweep.settings, *sweep.grid):
        check_choice("setting for these methods", key, keys)
    for variant in sweep.variants.values():
        for key in variant:
            check_choice("setting for these methods", key, [*keys, "methods"])


def _warn_of_fixed_options(sweep: SweepFile, methods: list[Method]) -> None:
    """A plugin whose options stay fixed would meet rivals whose options were tuned."""
    given = set(sweep.settings).union(sweep.grid, *sweep.variants.values())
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
    if protocol == SINGLE_SOURCE and sweep.targets:
        raise DgsplitsError("protocol: single-source tests every other domain. Name sources in place of targets.")
    if "target" in base.settings or protocol == "cwdg" or (protocol != HELD_OUT and not sweep.targets):
        return [base.settings.get("target")]
    if not sweep.targets and method.protocol is Oracle:
        return [None]  # one run tests every domain
    if not sweep.targets:
        trained_on = [] if base.settings.get("test_fraction") else _named_sources(base, domains)
        if set(trained_on) == set(domains):
            raise DgsplitsError(f"The sources are all the domains of {base.config}, which leaves none to test.")
        return [domain for domain in domains if domain not in trained_on]
    what = f"target of {base.config}"
    targets: list[Target] = [
        spell(what, target, domains) if isinstance(target, str) else [spell(what, name, domains) for name in target]
        for target in sweep.targets
    ]
    if protocol == HELD_OUT:
        _refuse_overlap(targets, len(domains))
    return targets


def _refuse_overlap(targets: list[Target], domain_count: int) -> None:
    """No table could show these. Sets that each leave one domain are read as single-source runs."""
    for first, second in combinations((set(target) for target in targets if isinstance(target, list)), 2):
        if first & second and first != second and len(first) == len(second) < domain_count - 1:
            raise DgsplitsError(
                f"The targets {'+'.join(sorted(first))} and {'+'.join(sorted(second))} share a domain, so they cannot "
                "share a row of a table. Give each a variant of its own, with the setting target."
            )


def _runs_of(sweep: SweepFile, base: PlannedRun, method: Method, domains: list[str]) -> Iterator[PlannedRun]:
    targets = _targets(sweep, base, method, domains)
    protocol = base.settings["protocol"]
    rule = base.settings["selection"]
    has_inner_runs = rule == "leave-one-domain-out"
    if has_inner_runs and (protocol != "leave-one-domain-out" or method.protocol is Oracle or "cells" in base.settings):
        raise DgsplitsError(
            "selection: leave-one-domain-out suits neither CWDG, given splits, a single source, the oracle method nor "
            "chosen cells."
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
    if protocol == SINGLE_SOURCE:
        names += run.settings["sources"]
    if run.labels["variant"]:
        names.append(run.labels["variant"])
    point = [_grid_folder(key, run.labels["requested"][key]) for key in sorted(run.labels.get("grid", ()))]
    seed = f"seed-{run.settings['seed']}"
    return "/".join([run.config, *map(_folder_name, names), file_name(run.method), *point, seed])


def _grid_folder(key: str, value: Any) -> str:
    text = str(value)
    return f"{key}={text if re.fullmatch(r'-?[0-9.e-]*[0-9]', text) else _folder_name(text)}"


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
