"""Read DomainBed's results.jsonl, and that of its SWAD and MIRO forks."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, Json, ValidationError

from dgsplits._utils.files import json_digest
from dgsplits._utils.tables import read_text
from dgsplits._utils.walking import find_files
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import DOMAINBED_LOG

logger = logging.getLogger(__name__)
Accuracies = dict[tuple[int, str], float]  # by environment, and by "in" or "out"
_ACCURACY = re.compile(r"env(\d+)_(in|out)(?:_acc)?")
_PRINTED_ARGUMENT = re.compile(r"^\t(algorithm|dataset): (\S+)", re.MULTILINE)
_FORK_TARGET = re.compile(r"\| Test envs = \[(\d+)\]")
_FORK_SCORE = re.compile(r"\| (SWAD|iid|training-domain validation) = ([\d.]+)%")


class Arguments(BaseModel, extra="allow", frozen=True):
    algorithm: str
    dataset: str
    trial_seed: int = 0
    seed: int = 0
    hparams_seed: int = 0
    steps: int | None = None
    holdout_fraction: float = Field(0.2, gt=0, lt=1)
    uda_holdout_fraction: float = 0
    task: str = "domain_generalization"
    hparams: Json[dict[str, Any]] | Literal[""] | None = None


class _Line(BaseModel, extra="allow"):
    step: int
    args: dict[str, Any]
    hparams: dict[str, Any]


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
    holds_weights: bool = False  # whether it was the last to finish in its folder
    averaged_accuracy: float | None = None  # of SWAD's final model, on the target

    @property
    def last_step(self) -> int:
        return max(self.by_step)

    @property
    def environments(self) -> int:
        return 1 + max(environment for environment, _ in self.by_step[self.last_step])

    @cached_property
    def digest(self) -> str:
        accuracies = [[step, sorted(own.items())] for step, own in self.by_step.items()]
        return json_digest([self.hparams, self.held_out, self.averaged_accuracy, accuracies])[:16]


def find_logs(source: Path) -> list[Path]:
    """A table of predictions may have the same name, but has no `args`."""
    paths = find_files(source, DOMAINBED_LOG) if source.is_dir() else [source] * (source.name == DOMAINBED_LOG)
    return [path for path in paths if not (text := read_text(path).strip()) or '"args"' in text]


def find_dead_jobs(source: Path) -> dict[Path, dict[str, str]]:
    """The folders of jobs that ended before their first evaluation, with what they printed of their arguments."""
    jobs = {}
    for path in sorted(source.rglob("out.txt")):
        log = path.with_name(DOMAINBED_LOG)
        if (path.with_name("err.txt").exists() or log.exists()) and not (log.exists() and "\n" in read_text(log)):
            jobs[path.parent.resolve()] = dict(_PRINTED_ARGUMENT.findall(read_text(path)))
    return jobs


def read_logs(path: Path) -> list[Log]:
    """A file is only ever appended to, so it may hold several trainings, and several attempts at each."""
    attempts: dict[str, list[list[_Line]]] = defaultdict(list)
    in_order = []
    for line in _lines(path):
        own = attempts[json_digest([line.args, line.hparams])]
        if not own or line.step <= own[-1][-1].step:
            own.append([])
            in_order.append(own[-1])
        own[-1].append(line)
    if not in_order:
        logger.warning("Left out %s, which has no evaluation.", path.parent)
        return []
    steps = [line.step for attempt in in_order for line in attempt]
    logs = {id(attempt): _as_log(path, attempt, min(steps), max(steps)) for attempt in in_order}
    saved_last = next((log for log in reversed(logs.values()) if log.is_finished), None)
    kept = []
    for own in attempts.values():
        tried = [logs[id(attempt)] for attempt in own]
        last = next((log for log in reversed(tried) if log.is_finished), tried[-1])
        if len(tried) > 1 and last.is_finished:
            logger.warning("%s repeats its steps, so only the last of its attempts that finished counts.", path)
        kept.append(replace(last, holds_weights=last is saved_last))
    return kept


def _lines(path: Path) -> Iterator[_Line]:
    texts = read_text(path).split("\n")
    steps: list[int] = []
    for number, text in enumerate(texts, 1):
        try:
            if text.strip():
                line = _Line.model_validate(json.loads(text))
                steps.append(line.step)
                yield line
        except ValidationError as error:
            raise _unreadable(f"Line {number} of {path}", error) from error
        except ValueError as error:
            if number < len(texts):  # an unfinished last line is that of a run that was cut off
                raise DgsplitsError(f"Line {number} of {path} is not valid JSON. Mend or remove that line.") from error
            was_restarted = len(set(steps)) < len(steps)
            if not was_restarted and (path.parent / "done").exists():
                raise DgsplitsError(
                    f"{path} ends in the middle of a line, although its run is done. Copy it again, or delete the "
                    "file `done` beside it to leave the run out."
                ) from error


def _unreadable(what: str, error: ValidationError) -> DgsplitsError:
    fault = error.errors()[0]
    return DgsplitsError(
        f"{what} is not as DomainBed writes it, at {'.'.join(map(str, fault['loc']))}: {fault['msg']}."
    )


def _as_log(path: Path, lines: list[_Line], first_step: int, last_step: int) -> Log:
    """The two steps are the lowest and the highest of the whole file."""
    args = lines[0].args
    try:
        arguments = Arguments.model_validate(args)
    except ValidationError as error:
        raise _unreadable(f"The args of {path}", error) from error
    is_fork = "real_test_envs" in args
    held_out = args.get("real_test_envs" if is_fork else "test_envs")
    if not (isinstance(held_out, list) and held_out and all(isinstance(place, int) for place in held_out)):
        raise DgsplitsError(f"The args of {path} do not list the test environments by number.")
    by_step = {line.step: _accuracies(path, line, held_out) for line in lines}
    log = Log(path.parent, "domainbed", arguments, lines[0].hparams, tuple(sorted(held_out)), by_step)
    if is_fork:
        return _finished_by_text(replace(log, format="swad"))
    is_done = (path.parent / "done").exists() and log.last_step == last_step and not _stops_short(log)
    return replace(log, is_finished=first_step in by_step and (is_done or log.last_step + 1 == arguments.steps))


def _stops_short(log: Log) -> bool:
    """Whether a whole evaluation is missing at its end. Early versions made none at the very last step."""
    interval = max((later - earlier for earlier, later in pairwise(log.by_step)), default=1)
    return log.arguments.steps is not None and log.last_step + interval < log.arguments.steps


def _accuracies(path: Path, line: _Line, held_out: list[int]) -> Accuracies:
    if "auto_lr" in line.args:
        raise DgsplitsError(f"{path} is from train_autolr, whose two stages are not read. Leave its folder out.")
    keys = ((_ACCURACY.fullmatch(key), value) for key, value in (line.model_extra or {}).items())
    found = {(int(key[1]), key[2]): value for key, value in keys if key}
    count = 1 + max([1, *held_out, *(environment for environment, _ in found)])
    for environment, part in [*((place, "in") for place in held_out), *((place, "out") for place in range(count))]:
        value = found.get((environment, part))
        if not (isinstance(value, int | float) and 0 <= value <= 1):
            raise DgsplitsError(
                f"{path} has no fraction for the accuracy of env{environment}_{part} at step {line.step}."
            )
    return found


def _finished_by_text(log: Log) -> Log:
    """The forks write no `done`, and give the averaged model's score only in log.txt."""
    path = log.folder / "log.txt"
    if not path.is_file():
        raise DgsplitsError(f"{path} is missing, and only it tells whether a run of SWAD or MIRO finished.")
    _, *sections = _FORK_TARGET.split(read_text(path))
    text = dict(zip(sections[::2], sections[1::2], strict=True)).get(str(log.held_out[0]), "")
    scores = {name: float(value) / 100 for name, value in _FORK_SCORE.findall(text)}
    is_finished = "SWAD" in scores if log.hparams.get("swad") else bool(scores)
    return replace(log, is_finished=is_finished, averaged_accuracy=scores.get("SWAD"))
