"""Runs from DomainBed's sweeps: what each rule selects, as totals and, where weights allow, as predictions."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgsplits._utils.names import slug
from dgsplits.baselines.importing.datasets import DatasetNamer, SweptDataset
from dgsplits.baselines.importing.logs import Arguments, Log
from dgsplits.baselines.importing.records import ImportedRun
from dgsplits.baselines.importing.rules import LAST, ORACLE, VALIDATION, Choice, choices_by_rule
from dgsplits.baselines.importing.searches import Search, asked_of, hparams_of, sort_into_searches
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.collapse import collapse_caveats
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.runs.arguments import shareable_arguments
from dgsplits.runs.own_caveats import outside_leaks
from dgsplits.runs.record import Origin

if TYPE_CHECKING:
    from dgsplits.baselines.importing.saved_weights import SavedWeights

logger = logging.getLogger(__name__)
_LOG_TOLERANCE = 0.005  # another device, or another precision, flips a few close calls
# Papers set the interval by dataset, so it names a row only where two rows of one dataset differ in it.
_NOT_IN_NAMES = ("task", "checkpoint_freq")


def sweep_runs(
    logs: Sequence[Log],
    dead_jobs: Sequence[Mapping[str, str]],
    namer: DatasetNamer,
    weights: "SavedWeights | None",
) -> list[ImportedRun]:
    begun = sort_into_searches(logs)
    searches = [search for search in begun if search.first.is_finished]
    missing = _missing_runs(begun)
    if (namer.config or namer.domains) and len({search.first.arguments.dataset for search in searches}) > 1:
        raise DgsplitsError(
            f"--{'config' if namer.config else 'domains'} is for one dataset, and the sweep has several."
        )
    runs: list[ImportedRun] = []
    for search in searches:
        dataset = namer.dataset_of(list(search.finished.values()))
        by_rule = choices_by_rule(search)
        own = [_totals(search, dataset, rule, choice) for rule in by_rule if rule != LAST for choice in by_rule[rule]]
        if weights:
            own += _predicted(search, dataset, by_rule, weights)
        runs += (replace(run, caveats=[*run.caveats, *missing, *_lost_jobs(search, dead_jobs)]) for run in own)
    if not runs:
        raise DgsplitsError("No log is of a finished run that holds out one domain.")
    if weights and all(run.rows is None for run in runs):
        raise DgsplitsError("No run has weights to predict from. Leave out --domainbed and --images to import totals.")
    return runs


def _missing_runs(searches: Sequence[Search]) -> list[Caveat]:
    """Those of which no job finished. The other runs carry their names, since they leave no record of their own."""
    is_finished: dict[str, bool] = {}
    for search in searches:
        for log in (log for log in search.logs if len(log.held_out) == 1):
            name = f"{log.arguments.dataset}/{search.method}/env{log.held_out[0]}/seed-{log.arguments.trial_seed}"
            is_finished[name] = is_finished.get(name) or log.is_finished
    names = sorted(name for name in is_finished if not is_finished[name])
    return [Caveat(Kind.MISSING_RUNS, len(names), tuple(names))] if names else []


def _lost_jobs(search: Search, dead_jobs: Sequence[Mapping[str, str]]) -> list[Caveat]:
    """A job that printed nothing may have been of any search."""
    count = sum(all(getattr(search.first.arguments, key) == value for key, value in job.items()) for job in dead_jobs)
    return [Caveat(Kind.LOST_JOBS, count)] if count else []


def requested_of(log: Log) -> dict[str, Any]:
    return {key: value for key, value in shareable_arguments(_unusual(log)).items() if key not in _NOT_IN_NAMES}


def _unusual(log: Log) -> dict[str, Any]:
    usual = {name: field.default for name, field in Arguments.model_fields.items()}
    return {key: value for key, value in asked_of(log).items() if value != usual.get(key)}


def _selected(search: Search, dataset: SweptDataset, rule: str, choice: Choice) -> ImportedRun:
    """Without its scores."""
    log = choice.log
    asked = shareable_arguments(asked_of(log))
    logs = sorted(rival.digest for rival in choice.rivals)
    return ImportedRun(
        method=search.method,
        seed=choice.seed,
        protocol=HELD_OUT,
        targets=[dataset.environments[choice.target]],
        data=dataset.data,
        origin=Origin(format=log.format, source=log.folder.resolve().name, draws=search.draws, logs=logs),
        selection=rule,
        step=choice.step,
        selection_score=choice.score,
        settings=asked | shareable_arguments(hparams_of(log)) | {"draw": log.arguments.hparams_seed},
        labels={
            "variant": asked["task"] if "task" in _unusual(log) else None,
            "requested": requested_of(log),
            "nominal": shareable_arguments(search.nominal),
        },
        likeness=search.likeness,
        logged_as=(slug(log.arguments.dataset), f"env{choice.target}"),
        caveats=[
            *([Caveat(Kind.INCOMPLETE_SEARCH, choice.draws_lacking)] if choice.draws_lacking else []),
            *collapse_caveats(choice.validation, choice.step, len(dataset.data["classes"])),
        ],
    )


def _totals(search: Search, dataset: SweptDataset, rule: str, choice: Choice) -> ImportedRun:
    run = _selected(search, dataset, rule, choice)
    (target,) = run.targets
    arguments = choice.log.arguments
    rows = choice.log.split_sizes(choice.target, dataset.sizes.get(target, 0))["in"]
    share = (1 - arguments.holdout_fraction) * (1 - arguments.uda_holdout_fraction)
    score = {"accuracy": choice.accuracy, "rows": rows, "small": 0 < rows < SMALL_CELL}
    return replace(
        run,
        origin=run.origin.model_copy(update={"has_predictions": False}),
        totals={"all_accuracy": choice.accuracy, "all_rows": rows, "domains": {target: {"all": score}}},
        caveats=[*run.caveats, *dataset.leaks.get(target, []), Caveat(Kind.TOTALS_ONLY, round(100 * share))],
    )


def _weights_file(choice: Choice) -> Path | None:
    log = choice.log
    names = [] if choice.step in log.overwritten_steps else [f"model_step{choice.step}.pkl"]
    names += ["model.pkl"] if choice.step == log.last_step else []
    return next((log.folder / name for name in names if log.holds_weights and (log.folder / name).is_file()), None)


def _predicted(
    search: Search, dataset: SweptDataset, by_rule: dict[str, list[Choice]], weights: "SavedWeights"
) -> Iterator[ImportedRun]:
    """A rule gets predictions only if every step that it selects was saved, so that a row holds one kind of run."""
    saved = [rule for rule, choices in by_rule.items() if choices and all(map(_weights_file, choices))]
    if search.first.format != "domainbed" or not {VALIDATION, LAST} & set(saved):
        logger.warning("%s keeps only its totals, since a selected run has no model.pkl of DomainBed's.", search.method)
        return
    for rule in (rule for rule in saved if rule != LAST or VALIDATION not in saved):
        for choice in by_rule[rule]:
            path = _weights_file(choice)
            assert path is not None
            run = _selected(search, dataset, rule, choice)
            rows = weights.predict(path, choice.log, dataset)
            logged_rows = rows.filter(part="in")
            accuracy = len(logged_rows.filter(prediction=logged_rows["label"])) / len(logged_rows)
            message = "%s holds step %d. On the rows of its log it scores %.2f%%, and the log shows %.2f%%."
            logger.info(message, path, choice.step, 100 * accuracy, 100 * choice.accuracy)
            holds = {
                Kind.UNLIKE_LOG: abs(accuracy - choice.accuracy) > _LOG_TOLERANCE,
                Kind.LAST_STEP: rule == LAST,
                Kind.PARTIAL: len(rows.filter(part="uda")) > 0,
            }
            tested = logged_rows if rule == ORACLE else rows.filter(rows["part"] != "uda")
            leaks = outside_leaks(weights.release.table(dataset.data["config"]), HELD_OUT, run.targets, tested)
            yield replace(
                run,
                origin=run.origin.model_copy(update={"weights": path.name}),
                rows=tested.drop("part"),
                caveats=[*run.caveats, *leaks, *(Caveat(kind) for kind, is_so in holds.items() if is_so)],
            )
