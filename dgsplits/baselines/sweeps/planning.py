"""From a sweep file to the list of its runs."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from os import fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike, json_digest
from dgsplits._utils.names import match_names, slug
from dgsplits.baselines.config.spec import check_values, setting_keys
from dgsplits.baselines.methods.registry import Method, Oracle, ZeroShot, parse_method
from dgsplits.baselines.sweeps.sweep_file import SweepFile, read_sweep_file
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.release.read import Release
from dgsplits.sources.known import known_datasets

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedRun:
    folder: str  # under the sweep's own
    config: str
    method: str
    settings: dict[str, Any]
    labels: dict[str, Any]
    # Under leave-one-domain-out selection: the runs, each without one source, that choose this one's draw and step.
    scouts: tuple["PlannedRun", ...] = ()


def plan(
    file: PathLike, *, release: PathLike | None = None, settings: Mapping[str, Any] | None = None
) -> list[PlannedRun]:
    """Every run of a sweep, in order. A release that is not built yet is stood in for by the known datasets."""
    sweep = read_sweep_file(Path(file), settings)
    where = release_of(sweep, release)
    is_unbuilt = not Path(where).expanduser().exists() and where.startswith((".", "/", "~"))
    if is_unbuilt and sweep.configs and all(config.partition("-")[0] in known_datasets() for config in sweep.configs):
        logger.warning("%s is not built yet, so this plan assumes the published domains.", where)
        runs = plan_runs(sweep, None)
    else:
        runs = plan_runs(sweep, Release(where))
    return [member for run in runs for member in (*run.scouts, run)]


def release_of(sweep: SweepFile, override: PathLike | None) -> str:
    if not (where := override or sweep.release):
        raise DgsplitsError("The sweep file names no release. Add `release:` to it, or give --release.")
    return fspath(where)


def plan_runs(sweep: SweepFile, release: Release | None) -> list[PlannedRun]:
    methods = list({method.name: method for method in map(parse_method, sweep.methods)}.values())
    keys = dict.fromkeys(key for method in methods for key in setting_keys(method))
    for settings in (sweep.settings, *sweep.variants.values()):
        for key in settings:
            check_choice("setting for these methods", key, [*keys, *["methods"] * (settings is not sweep.settings)])
    members = {name: _variant_methods(own, methods) for name, own in (sweep.variants or {"": {}}).items()}
    runs: list[PlannedRun] = []
    for config in sweep.configs or (release.configs if release else []):
        domains = (
            release.dataset(config).domains if release else list(known_datasets()[config.partition("-")[0]].domains)
        )
        for variant, method in [(name, member) for name, own_methods in members.items() for member in own_methods]:
            own = sweep.variants.get(variant, {})
            settings = {key: value for key, value in (sweep.settings | own).items() if key in setting_keys(method)}
            check_values(method, settings)
            settings.setdefault("protocol", "cwdg" if release and release.kind == "cwdg" else "leave-one-domain-out")
            shown = set(setting_keys(method)) - {"target", "protocol"}
            shared = {key: value for key, value in sweep.settings.items() if key in shown}
            labels = {"variant": variant or None, "requested": shared, "experiment": sweep.experiment}
            runs += _runs_of(sweep, PlannedRun("", config, method.name, settings, labels), method, domains)
    if len({run.folder for run in runs}) < len(runs):
        raise DgsplitsError(
            "Two runs of the sweep would share a folder. Give configs, targets and variants distinct names."
        )
    return runs


def _variant_methods(variant: dict[str, Any], methods: list[Method]) -> list[Method]:
    named = variant.get("methods", [method.name for method in methods])
    chosen = [parse_method(str(name)) for name in (named if isinstance(named, list) else [named])]
    for method in chosen:
        check_choice("method in a variant", method.name, [known.name for known in methods])
    return chosen


def _runs_of(sweep: SweepFile, base: PlannedRun, method: Method, domains: list[str]) -> Iterator[PlannedRun]:
    is_cwdg, trains = base.settings["protocol"] == "cwdg", method.protocol is not ZeroShot
    targets: list[str | None] = list(domains)
    if "target" in base.settings or is_cwdg or (method.protocol is Oracle and not sweep.targets):
        targets = [base.settings.get("target")]  # one oracle run tests every domain
    elif sweep.targets:
        spelt = match_names(sweep.targets, domains)
        for target in sweep.targets:
            check_choice(f"target of {base.config}", spelt.get(target, target), domains)
        targets = [spelt[target] for target in sweep.targets]
    settings = dict(base.settings)
    if not trains:  # what shapes training is no concern of zero-shot
        kept = ("backbone", "prompt", "protocol", "test_fraction", "sources", "cells")
        settings = {key: value for key, value in settings.items() if key in kept}
    for target, seed in product(targets, dict.fromkeys(sweep.seeds)):
        place = [base.config, _folder_name(str(target or ("cwdg" if is_cwdg else "all")))]
        place += [_folder_name(base.labels["variant"])] if base.labels["variant"] else []
        run = replace(
            base,
            folder="/".join([*place, method.name, f"seed-{seed}"]),
            settings=settings | {"target": target, "seed": seed},
        )
        draws = [
            replace(
                run,
                folder=f"{run.folder}/draw-{draw}" if sweep.draws > 1 else run.folder,
                settings=run.settings | {"draw": draw},
            )
            for draw in range(sweep.draws if trains else 1)
        ]
        if sweep.selection != "leave-one-domain-out":
            yield from (replace(drawn, settings=drawn.settings | {"selection": sweep.selection}) for drawn in draws)
        elif is_cwdg or method.protocol is Oracle or "cells" in settings:
            raise DgsplitsError(
                "selection: leave-one-domain-out suits neither CWDG, the oracle method nor chosen cells."
            )
        else:
            sources = settings.get("sources") or [domain for domain in domains if domain != target]
            scouts = [_scout(drawn, held, sources) for drawn in draws for held in sources] if trains else []
            selection = {"selection": sweep.selection}
            yield replace(run, settings=run.settings | selection, scouts=tuple(scouts))


def _scout(run: PlannedRun, held: str, sources: list[str]) -> PlannedRun:
    changes = {"target": held, "sources": [s for s in sources if s != held], "selection": "last", "track_test": True}
    return replace(
        run,
        folder=f"scouts/{run.folder}/without-{_folder_name(held)}",
        settings=run.settings | changes,
        labels=run.labels | {"scout": True},
    )


def _folder_name(name: str) -> str:
    plain = slug(name, "x")
    return plain if plain == name else f"{plain}-{json_digest(name)[:4]}"
