"""Sort a sweep's logs into searches: those that differ only in their seed, their target and their draw."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dgsplits._utils.files import json_digest
from dgsplits.baselines.importing.attempts import differing_keys
from dgsplits.baselines.importing.datasets import DOMAINBED_DATASETS
from dgsplits.baselines.importing.job_values import with_job_values
from dgsplits.baselines.importing.logs import USUAL_STEPS, Log, was_cut_before
from dgsplits.errors import DgsplitsError, examples

logger = logging.getLogger(__name__)
Cell = tuple[int, tuple[int, ...], int]  # a seed, the environments held out, and a draw
# Arguments that name one run, or that cannot change its result. A fork's own, which we do not know, all count.
_OF_ONE_RUN = re.compile(
    r"algorithm|dataset|hparams|(trial_|hparams_)?seed|(real_)?test_envs|(unique_)?name|configs|.*_(dir|root)"
    r"|skip_model_save|save_model_every_checkpoint|model_save|tb_freq|show|evalmode|prebuild_loader|device|gpu"
)


@dataclass(frozen=True)
class Search:
    logs: list[Log]  # the unfinished ones too, after the others

    @property
    def first(self) -> Log:
        return self.logs[0]

    @property
    def method(self) -> str:
        is_averaged = self.first.format == "swad" and self.first.hparams.get("swad")
        return self.first.arguments.algorithm + ("+SWAD" if is_averaged else "")

    @property
    def draws(self) -> list[int]:
        return sorted({log.arguments.hparams_seed for log in self.logs})

    @cached_property
    def finished(self) -> dict[Cell, Log]:
        logs = [log for log in self.logs if log.is_finished]
        by_cell: dict[Cell, Log] = {}
        by_own_seed = _repeats_by_seed(logs)
        for log in logs:
            seed = log.arguments.seed if by_own_seed else log.arguments.trial_seed
            twin = by_cell.setdefault((seed, log.held_out, log.arguments.hparams_seed), log)
            if twin.digest != log.digest:
                raise DgsplitsError(
                    f"{twin.folder} and {log.folder} have the same trial_seed, hparams_seed and test_envs, but other "
                    "results. Leave one out, or import each into a folder of its own."
                )
        return by_cell

    @cached_property
    def nominal(self) -> dict[str, Any]:
        """For each hyperparameter that the draws vary, its default."""
        finished = {log.arguments.hparams_seed for log in self.logs if log.is_finished}
        logs = [log for log in self.logs if log.is_finished or log.arguments.hparams_seed not in finished]
        defaults = next((hparams_of(log) for log in logs if log.arguments.hparams_seed == 0), {})
        return {key: defaults.get(key, "drawn") for key in differing_keys([hparams_of(log) for log in logs])}

    @property
    def likeness(self) -> list[Any]:
        return [self.first.format, asked_of(self.first), hparams_of(self.first) | self.nominal]


def asked_of(log: Log) -> dict[str, Any]:
    given = log.arguments.model_dump(exclude_none=True)
    arguments = {key: value for key, value in given.items() if not _OF_ONE_RUN.fullmatch(key)}
    return _without_job_values(arguments, log) | _of_the_method(log.arguments.hparams or {}, log)


def hparams_of(log: Log) -> dict[str, Any]:
    return _of_the_method(log.hparams, log)


def _of_the_method(hparams: dict[str, Any], log: Log) -> dict[str, Any]:
    """Forks copy a run's target, seed or folder among the hyperparameters, where their algorithm can read it."""
    copies = {key for key, value in log.arguments if _OF_ONE_RUN.fullmatch(key) and hparams.get(key) == value}
    return _without_job_values({f"hparams.{key}": value for key, value in hparams.items() if key not in copies}, log)


def _without_job_values(settings: dict[str, Any], log: Log) -> dict[str, Any]:
    left = log.job_values
    return {key: left.get(key, value) for key, value in settings.items() if key not in left or left[key]}


def sort_into_searches(logs: Sequence[Log]) -> list[Search]:
    """Those in which no run finished too."""
    logs = with_job_values(logs, [asked_of(log) | hparams_of(log) for log in logs])
    groups = defaultdict(list)
    left_out = defaultdict(list)
    for log in (log for log in _held_to_default_length(logs) if not log.is_replaced):
        if len(log.held_out) > 2:
            left_out["that hold out more than two domains, which no rule of DomainBed reads"].append(log)
        elif getattr(log.arguments, "debug", False) and log.format == "swad":
            left_out["in debug mode, which scores one batch"].append(log)
        else:
            undrawn = hparams_of(log) if log.format == "swad" else None  # the forks have no search
            names = [log.arguments.dataset, log.arguments.algorithm, log.format]
            groups[json_digest([names, asked_of(log), undrawn])].append(log)
    searches = [Search(_finished_first(own)) for own in groups.values()]
    for search in searches:
        _refuse_other_hparams([log for log in search.logs if log.is_finished])
        for log in (log for log in search.logs if not log.is_finished):
            left_out["that are unfinished"].append(log)
    for reason, own in left_out.items():
        logger.warning("Left out %d run(s) %s: %s.", len(own), reason, examples((str(log.folder) for log in own), 3))
    return sorted(searches, key=lambda search: (search.first.arguments.dataset, search.method))


def _held_to_default_length(logs: Sequence[Log]) -> list[Log]:
    """Without --steps, every algorithm runs for its dataset's N_STEPS, which a fork may have raised."""
    lengths: dict[str, int] = defaultdict(int)
    for log in (log for log in logs if log.arguments.steps is None):
        dataset = log.arguments.dataset
        # A trainer that has no --steps at all is not DomainBed's, and may have any length.
        has_usual_length = dataset in DOMAINBED_DATASETS and "steps" in log.arguments.model_fields_set
        lengths[dataset] = max(lengths[dataset], log.last_step + 1, USUAL_STEPS if has_usual_length else 0)
    return [
        replace(log, is_finished=False)
        if was_cut_before(log, log.arguments.steps or lengths[log.arguments.dataset])
        else log
        for log in logs
    ]


def _finished_first(logs: Sequence[Log]) -> list[Log]:
    """The runs of a search have one length, so a shorter one was cut off, whatever `done` lies beside it."""
    length = max((log.last_step for log in logs if log.is_finished), default=0)
    logs = [replace(log, is_finished=False) if log.may_be_cut and log.last_step < length else log for log in logs]
    return sorted(logs, key=lambda log: not log.is_finished)


def _repeats_by_seed(logs: Sequence[Log]) -> bool:
    """Whether the runs were repeated with --seed alone, as those started by hand often are."""
    seeds = defaultdict(set)
    for log in logs:
        seeds[log.held_out, log.arguments.hparams_seed].add(log.arguments.seed)
    has_one_trial = len({log.arguments.trial_seed for log in logs}) == 1
    shared = set.intersection(*seeds.values()) if seeds else set()  # a sweep gives every run a seed of its own
    return has_one_trial and bool(shared) and any(len(own) > 1 for own in seeds.values())


def _refuse_other_hparams(logs: Sequence[Log]) -> None:
    """A draw's values follow from its trial, so others mean that the registry was edited between the runs."""
    first: dict[tuple[int, int], Log] = {}
    for log in logs:
        draw = log.arguments.hparams_seed
        other = first.setdefault((draw, log.arguments.trial_seed if draw else 0), log)
        if keys := [key.removeprefix("hparams.") for key in differing_keys([hparams_of(other), hparams_of(log)])]:
            raise DgsplitsError(
                f"{other.folder} and {log.folder} have the same arguments, but differ in the hyperparameter "
                f"{examples(keys)}, so they are no repeats of one method. Import each sweep by itself or, if that "
                "only describes a run, delete it from the `hparams` of the logs."
            )
