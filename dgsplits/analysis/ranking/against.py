"""Train some methods as someone's results were trained, and rank them among those."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike, atomic_path
from dgsplits._utils.names import slug
from dgsplits.analysis.ranking.backbone import backbone_here, checked_backbone, cpu_seconds, refuse_other_inputs
from dgsplits.analysis.ranking.board import Leaderboard, present, telling_of
from dgsplits.analysis.ranking.entries import named_methods, scorer_remarks
from dgsplits.analysis.ranking.folder import (
    RankedRuns,
    refuse_release_folder,
    save_sweep_file,
    under_name,
    without_common_frozen_mark,
)
from dgsplits.analysis.ranking.other_splits import matched_split
from dgsplits.analysis.ranking.rivals import Rivals, find_rivals, on_rows
from dgsplits.analysis.ranking.standings import Standings, rank
from dgsplits.analysis.ranking.terms import Terms, given_settings, terms_of
from dgsplits.baselines.config.facts import facts_of
from dgsplits.baselines.config.request import plain_key, setting_keys
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.names import file_name
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.sweeps.execute import sweep, without_failure_warnings
from dgsplits.baselines.sweeps.folders import SweepFolder
from dgsplits.baselines.sweeps.planning import plan_runs
from dgsplits.baselines.sweeps.sweep_file import SweepFile
from dgsplits.encoders.model import Model, default_device
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.runs.folder import is_finished
from dgsplits.runs.gather import Run, table_runs
from dgsplits.runs.packs.builtin import FINE_TUNED
from dgsplits.runs.packs.portable import portable_settings
from dgsplits.runs.places import open_places
from dgsplits.runs.row_names import RowName, setting_note

logger = logging.getLogger(__name__)
_RUNS = "runs"
_FOLLOWED = "followed.txt"  # the digests of the runs that the new ones were made to stand among
_NEW = "new"  # the note of a row whose name the results have too
_REMARKED = ("backbone", "recipe", "steps")


def against_folder(out: PathLike, results: PathLike) -> Path:
    """Results of each name get their own, so that one --out serves several and the frozen leaderboard too."""
    return Path(out).expanduser() / f"against-{slug(_name_of(results), 'results')}"


def _name_of(results: PathLike) -> str:
    return Path(results).expanduser().resolve().name.removesuffix(".parquet")


def rank_against(
    release: Release,
    results: PathLike,
    root: Path,
    config: str | None,
    methods: Sequence[str],
    settings: Mapping[str, Any],
    **execution: Any,
) -> Leaderboard:
    """`execution` goes to each sweep."""
    if not methods:
        raise DgsplitsError("--against trains only the methods that you name. Add --method NAME.")
    refuse_release_folder(root)
    given = given_settings(settings)
    rivals = find_rivals(results, release, config, given.get("protocol"), root)
    _refuse_other_results(root, rivals, results)
    config = rivals.config
    terms = terms_of(rivals.records, facts_of(release, config), given)

    sweeps = _sweeps(terms, release, config, named_methods(methods), given)
    planned = _planned_runs(sweeps, release, root / _RUNS)
    model = checked_backbone(
        next(iter(planned.values())), terms.guides[0].model if "backbone" in terms.values else None
    )
    if model and "backbone" in terms.values:
        refuse_other_inputs(model, terms.guides)
    _foretell(model, [spec for folder, spec in planned.items() if not is_finished(folder)])
    with atomic_path(root / _FOLLOWED) as partial:
        partial.write_text("\n".join(sorted(rivals.digests)), encoding="utf-8")
    failed: dict[str, str] = {}
    for description in sweeps:
        file = save_sweep_file(root, file_name(description.methods[0]), description)
        with without_failure_warnings():
            failed |= sweep(file, root / _RUNS, **execution).failed

    with telling_of(failed):
        standings = _standings(rivals, terms, release, root)
    remarks = [*_remarks(terms, results), *scorer_remarks(release, config)]
    return present(standings, failed, remarks, named_methods(methods))


def _refuse_other_results(root: Path, rivals: Rivals, results: PathLike) -> None:
    """A name does not tell results apart. They may have moved, or gained runs, and still be the same."""
    followed = root / _FOLLOWED
    if followed.is_file() and not rivals.digests.issuperset(followed.read_text(encoding="utf-8").split()):
        raise DgsplitsError(
            f"The runs in {root} follow other results than {results}, though of the same name. Choose another --out."
        )


def _standings(rivals: Rivals, terms: Terms, release: Release, root: Path) -> Standings:
    """Each side's rows are named among themselves, so what was asked for only to follow the terms does not show."""
    config = rivals.config
    (ours,) = on_rows(open_places(root / _RUNS), release, config, rivals.protocol)
    domains = terms.some_domains
    theirs = [_named(run, terms, config) for run in rivals.runs if not domains or {*run.record.domains} <= {*domains}]
    new = [_apart_from(theirs, _named(run, terms, config)) for run in table_runs([ours], any_split=True)]
    runs = without_common_frozen_mark([*theirs, *new])
    missing = [*rivals.missing, *(run.relative_to(root) for run in ours.expected if not is_finished(run))]
    matched = matched_split(release, config, root)
    reference = next((run.row for run in runs if run.record in terms.guides and run.record.has_predictions), None)
    ranked = rank(RankedRuns(runs, missing, rivals.other_data, rivals.protocol, domains), release, matched, reference)
    return replace(ranked, methods={run.row: run.record.method for run in runs[len(theirs) :]})


def _sweeps(
    terms: Terms, release: Release, config: str, methods: Sequence[str], given: Mapping[str, Any]
) -> list[SweepFile]:
    """One for each method, since a sweep's settings would take the place of another method's own defaults."""
    shared = {"keep_weights": False, **given}
    if "backbone" not in given:
        shared["backbone"] = backbone_here(terms.guides[0].model, release)
    shared["backbone"] = fspath(shared["backbone"])
    facts = facts_of(release, config)
    everyone = SweepFile(methods=list(methods), configs=[config], settings=dict(given), targets=terms.targets or None)
    plan_runs(everyone, release)  # to refuse a setting that none of the methods has
    sweeps = []
    for method in map(parse_method, dict.fromkeys(methods)):
        parts = {"", *(key.rpartition(".")[0] for key in map(plain_key, setting_keys(method)))}
        settings = terms.request(method, facts, {k: v for k, v in shared.items() if k.rpartition(".")[0] in parts})
        selection = settings.pop("selection", "validation")
        sweeps.append(
            SweepFile(
                release=release.name,
                configs=[config],
                methods=[method.name],
                targets=terms.targets or None,
                seeds=terms.seeds,
                draws=terms.draws,
                selection=selection,
                settings=settings,
            )
        )
    return sweeps


def _planned_runs(sweeps: Sequence[SweepFile], release: Release, runs: Path) -> dict[Path, RunSpec]:
    """A method that cannot start is refused, as is a folder with other runs, before any method has trained."""
    folder = SweepFolder(runs)
    specs = {}
    for planned in (planned for description in sweeps for planned in plan_runs(description, release)):
        for run in (*planned.inner_runs, planned):
            try:
                spec = resolve(release, run.config, run.method, run.before_selection())
            except DgsplitsError as error:
                raise DgsplitsError(f"{run.method} cannot take part: {error}") from error
            folder.has_room_for(run, spec)
            specs[runs / run.folder] = spec
    folder.refuse_conflicts()
    return specs


def _foretell(model: Model | None, runs: Sequence[RunSpec]) -> None:
    if model is None or default_device().type != "cpu" or not (seconds := cpu_seconds(model, runs)):
        return
    minutes = max(1, round(seconds / 60))
    length = f"{minutes} minute(s)" if minutes < 120 else f"{round(minutes / 60):,} hours"
    logger.warning(
        "There is no GPU. On this CPU, the %d run(s) need about %s, and more if the method adds passes to a step. "
        "If you stop them, the same command resumes.",
        len(runs),
        length,
    )
    if any(spec.settings.precision == "bf16" for spec in runs):
        logger.warning("They follow the results in bf16. On many CPUs, --set precision=fp32 is faster.")


def _named(run: Run, terms: Terms, config: str) -> Run:
    notes = dict.fromkeys([*run.name.notes, *terms.departures(run.record)])
    return under_name(config, replace(run, name=RowName(run.name.method, tuple(notes))))


def _apart_from(theirs: Sequence[Run], run: Run) -> Run:
    if all(other.name != run.name for other in theirs):
        return run
    return replace(run, name=RowName(run.name.method, (*run.name.notes, _NEW)))


def _remarks(terms: Terms, results: PathLike) -> Iterator[str]:
    guide = terms.guides[0]
    name = _name_of(results)
    if terms.some_domains:
        yield f"The ranking is on the domains that {name} holds out: {', '.join(terms.some_domains)}."
    if "backbone" not in terms.values:
        yield f"dgsplits trained none of {name}, so nothing shows that the new runs have the same settings."
        return
    shown = portable_settings(guide, {key: terms.values[key] for key in _REMARKED if key in terms.values})
    listed = ", ".join(setting_note(key, value) for key, value in shown.items())
    search = f", and a search of {terms.draws} draws" if terms.draws > 1 else ""
    yield f"The new runs follow {name}: {listed}{search}. A row names any setting in which it departs from them."
    if origin := FINE_TUNED.get(fspath(results)):
        yield f"{name} holds {origin}."
