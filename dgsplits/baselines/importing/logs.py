"""Read DomainBed's results.jsonl, and that of its SWAD and MIRO forks."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, Json, ValidationError

from dgsplits._utils.files import json_digest
from dgsplits._utils.local_paths import text_without_paths
from dgsplits._utils.tables import read_text
from dgsplits._utils.walking import find_files
from dgsplits.baselines.importing.attempts import Attempt, Line, read_attempts, unreadable
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import DOMAINBED_LOG, has_result

logger = logging.getLogger(__name__)
Accuracies = dict[tuple[int, str], float]  # by environment, and by "in" or "out"
_Name = Annotated[str, AfterValidator(text_without_paths)]
_ACCURACY = re.compile(r"env(\d+)_(in|out)(?:_acc)?")
_PRINTED_ARGUMENT = re.compile(r"^\t(algorithm|dataset): (\S+)", re.MULTILINE)
USUAL_STEPS = 5001  # the N_STEPS of every dataset in DomainBed
_RESULT_NAME = re.compile(r".*\.jsonl|.*(result|prediction).*\.(json|csv|tsv|parquet|xlsx|txt)", re.IGNORECASE)
_FORK_DOMAIN = re.compile(r"^\tenv(\d+): (.+) \(#\d+\)", re.MULTILINE)
_FORK_TARGET = re.compile(r"\| Test envs = \[(\d+)\]")
_FORK_SCORE = re.compile(r"\| (SWAD|iid|training-domain validation) = ([\d.]+)%")


class Arguments(BaseModel, extra="allow", frozen=True):
    algorithm: _Name
    dataset: _Name
    trial_seed: int = 0
    seed: int = 0
    hparams_seed: int = 0
    steps: int | None = None
    holdout_fraction: float = Field(0.2, gt=0, lt=1)
    uda_holdout_fraction: float = 0
    task: str = "domain_generalization"
    hparams: Json[dict[str, Any]] | Literal[""] | None = None


@dataclass(frozen=True)
class Log:
    """One training, from its first step to its last."""

    folder: Path
    format: Literal["domainbed", "swad"]
    arguments: Arguments
    hparams: dict[str, Any]
    held_out: tuple[int, ...]
    by_step: dict[int, Accuracies]
    is_finished: bool = False
    may_be_cut: bool = False  # only a `done` says that it finished, and that may be an earlier run's
    is_replaced: bool = False  # by another attempt with its arguments in its folder
    holds_weights: bool = False  # whether it was the last to finish in its folder
    overwritten_steps: frozenset[int] = frozenset()  # whose checkpoints a later attempt saved over
    printed_domains: tuple[str, ...] = ()
    averaged_accuracy: float | None = None  # of SWAD's final model, on the target
    # The settings that follow from its job, with what is left of each that still tells methods apart.
    job_values: dict[str, str | None] = field(default_factory=dict)

    @property
    def last_step(self) -> int:
        return max(self.by_step)

    @property
    def environments(self) -> int:
        return 1 + max(environment for environment, _ in self.by_step[self.last_step])

    def split_sizes(self, environment: int, size: int) -> dict[str, int]:
        """Of the parts that DomainBed scores, in a domain of that size."""
        out = int(size * self.arguments.holdout_fraction)
        unlabelled = int((size - out) * self.arguments.uda_holdout_fraction) if environment in self.held_out else 0
        return {"in": size - out - unlabelled, "out": out}

    @cached_property
    def digest(self) -> str:
        accuracies = [[step, sorted(own.items())] for step, own in self.by_step.items()]
        return json_digest([self.hparams, self.held_out, self.averaged_accuracy, accuracies])[:16]


def find_logs(source: Path) -> list[Path]:
    """A table of predictions may have the same name, but has no `args`."""
    paths = find_files(source, DOMAINBED_LOG) if source.is_dir() else [source] * (source.name == DOMAINBED_LOG)
    return [path for path in paths if not (text := read_text(path).strip()) or '"args"' in text]


def report_other_results(source: Path, read: Sequence[Path]) -> None:
    """Forks write further results beside the log, as T3A does those of its adapted model."""
    paths = set(find_files(source, "*")) - set(read)
    others = sorted(
        path
        for path in paths
        if _RESULT_NAME.fullmatch(path.name) and not has_result(path.parent)
        if not any(part.startswith(".") for part in path.relative_to(source).parts)
    )
    if others:
        counts = Counter(path.name for path in others)
        names = ", ".join(f"{name} ({count})" for name, count in counts.items())
        logger.warning("Passed over these files in %s, which are not DomainBed's own logs: %s.", source, names)


def find_dead_jobs(source: Path) -> dict[Path, dict[str, str]]:
    """The folders of jobs that ended before their first evaluation, with what they printed of their arguments."""
    jobs = {}
    for path in sorted(source.rglob("out.txt")):
        log = path.with_name(DOMAINBED_LOG)
        if (path.with_name("err.txt").exists() or log.exists()) and not (log.exists() and "\n" in read_text(log)):
            jobs[path.parent.resolve()] = dict(_PRINTED_ARGUMENT.findall(read_text(path)))
    return jobs


def read_logs(path: Path) -> list[Log]:
    """Every attempt in the file. Of those with the same arguments, the last that finished replaces the others."""
    logs = [_as_log(path, attempt) for attempt in read_attempts(path)]
    if not logs:
        logger.warning("Left out %s, which has no evaluation.", path.parent)
        return []
    logs = [_finished_by_text(log) if log.format == "swad" else _finished_by_steps(log, logs) for log in logs]
    counting = {_training(log): log for log in sorted(logs, key=lambda log: log.is_finished)}
    if any(log is not counting[_training(log)] and counting[_training(log)].is_finished for log in logs):
        logger.warning("%s repeats its steps, so only the last of its attempts that finished counts.", path)
    saved_last = next((log for log in reversed(logs) if log.is_finished), None)
    return [
        replace(
            log,
            is_replaced=log is not counting[_training(log)],
            holds_weights=log is saved_last,
            overwritten_steps=frozenset(step for later in logs[place + 1 :] for step in _saved_steps(later)),
        )
        for place, log in enumerate(logs)
    ]


def _training(log: Log) -> str:
    """A job that is started again may find its folders elsewhere."""
    arguments = log.arguments.model_dump(exclude={"data_dir", "output_dir"})
    return json_digest([arguments, log.hparams if log.format == "swad" else None])


def _saved_steps(log: Log) -> list[int]:
    return list(log.by_step) if getattr(log.arguments, "save_model_every_checkpoint", False) else []


def _as_log(path: Path, attempt: Attempt) -> Log:
    number, first = next(iter(attempt.items()))
    try:
        arguments = Arguments.model_validate(first.args)
    except ValidationError as error:
        raise unreadable(path, number, error) from error
    is_fork = "real_test_envs" in first.args
    held_out = first.args.get("real_test_envs" if is_fork else "test_envs")
    if not (isinstance(held_out, list) and held_out and all(isinstance(place, int) for place in held_out)):
        raise DgsplitsError(f"Line {number} of {path} does not list the test environments by number.")
    if "auto_lr" in first.args:
        raise DgsplitsError(f"{path} is from train_autolr, whose two stages are not read. Leave its folder out.")
    by_step = _accuracies(path, attempt, held_out)
    return Log(
        path.parent, "swad" if is_fork else "domainbed", arguments, first.hparams, tuple(sorted(held_out)), by_step
    )


def _finished_by_steps(log: Log, in_file: Sequence[Log]) -> Log:
    """Nothing removes a `done`, so it tells only that one of the folder's attempts finished."""
    if min(log.by_step) > min(min(other.by_step) for other in in_file):
        return log
    if log.last_step + 1 == log.arguments.steps:
        return replace(log, is_finished=True)
    if not (log.folder / "done").exists() or _stops_short(log, log.arguments.steps):
        return log
    rivals = [other for other in in_file if not _stops_short(other, other.arguments.steps)]
    if _reaches_its_end(log):
        rivals = [other for other in rivals if other.arguments.dataset == log.arguments.dataset]
        rivals = [other for other in rivals if other.arguments.steps == log.arguments.steps]
    elif any(map(_reaches_its_end, in_file)):
        return log
    is_longest = log.last_step == max(other.last_step for other in rivals)
    return replace(log, is_finished=is_longest, may_be_cut=not _was_started_once(log.folder))


def was_cut_before(log: Log, steps: int) -> bool:
    """For a run whose own arguments do not give its length."""
    return log.may_be_cut and not _reaches_its_end(log) and _stops_short(log, steps)


def _reaches_its_end(log: Log) -> bool:
    """The trainer evaluates out of turn only at its last step."""
    intervals = [later - earlier for earlier, later in pairwise(log.by_step)]
    is_out_of_turn = len(intervals) > 1 and intervals[-1] < min(intervals[:-1])
    return is_out_of_turn or log.last_step + 1 == (log.arguments.steps or USUAL_STEPS)


def _was_started_once(folder: Path) -> bool:
    """The trainer appends its arguments to out.txt at every start."""
    path = folder / "out.txt"
    return path.is_file() and read_text(path).splitlines().count("Args:") == 1


def _stops_short(log: Log, steps: int | None) -> bool:
    """Whether a whole evaluation is missing at its end. Early versions made none at the very last step."""
    interval = max((later - earlier for earlier, later in pairwise(log.by_step)), default=1)
    return steps is not None and log.last_step + interval < steps


def _accuracies(path: Path, attempt: Attempt, held_out: list[int]) -> dict[int, Accuracies]:
    found = {number: _logged_accuracies(line) for number, line in attempt.items()}
    count = 1 + max([1, *held_out, *(environment for own in found.values() for environment, _ in own)])
    needed = [*((place, "in") for place in held_out), *((place, "out") for place in range(count))]
    for number, own in found.items():
        for environment, part in [*needed, *own]:
            value = own.get((environment, part))
            if not (isinstance(value, int | float) and 0 <= value <= 1):
                raise DgsplitsError(
                    f"Line {number} of {path} has no fraction for the accuracy of env{environment}_{part} at step "
                    f"{attempt[number].step}."
                )
    return {attempt[number].step: own for number, own in found.items()}


def _logged_accuracies(line: Line) -> Accuracies:
    keys = ((_ACCURACY.fullmatch(key), value) for key, value in (line.model_extra or {}).items())
    return {(int(key[1]), key[2]): value for key, value in keys if key}


def _finished_by_text(log: Log) -> Log:
    """The forks write no `done`, and give the averaged model's score only in log.txt."""
    path = log.folder / "log.txt"
    if not path.is_file():
        raise DgsplitsError(f"{path} is missing, and only it tells whether a run of SWAD or MIRO finished.")
    start, *sections = _FORK_TARGET.split(read_text(path))
    text = dict(zip(sections[::2], sections[1::2], strict=True)).get(str(log.held_out[0]), "")
    scores = {name: float(value) / 100 for name, value in _FORK_SCORE.findall(text)}
    is_finished = "SWAD" in scores if log.hparams.get("swad") else bool(scores)
    domains = tuple(dict(_FORK_DOMAIN.findall(start)).values())
    return replace(log, is_finished=is_finished, averaged_accuracy=scores.get("SWAD"), printed_domains=domains)
