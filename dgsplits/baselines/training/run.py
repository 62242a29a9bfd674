"""Train one method, or several that differ only in averaging, selection and adaptation, from start to result."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers.integrations import INTEGRATION_TO_CALLBACK

from dgsplits._utils.files import PathLike
from dgsplits.baselines import processes
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.launch import without_leftover_ranks
from dgsplits.baselines.methods.registry import load_plugins, running_own_code
from dgsplits.baselines.modeling.assembly import Assembly, Memo, assemble, check_adaptation
from dgsplits.baselines.training.caveats import cautions, foreseen_caveats
from dgsplits.baselines.training.checkpoints import remove_all_checkpoints
from dgsplits.baselines.training.claims import check_folder, claim_folder, locked, needs_training
from dgsplits.baselines.training.cost import Meter
from dgsplits.baselines.training.fitting import fit, make_step_rules
from dgsplits.baselines.training.reload_check import ReloadCheck
from dgsplits.baselines.training.routes import (
    Attempt,
    searching_convolutions,
    train_by_best_route,
    warn_if_told_to_compile,
)
from dgsplits.baselines.training.saving import write_results
from dgsplits.baselines.training.selection import Evaluator
from dgsplits.encoders.precision import full_fp32
from dgsplits.errors import DgsplitsError, check_choice, first_line
from dgsplits.metrics.caveats import warn
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.runs.folder import CHECKPOINTS, is_finished, read_record

logger = logging.getLogger(__name__)


def train(
    release: ReleaseLike,
    method: str,
    out: PathLike,
    *,
    config: str | None = None,
    images: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    domainbed: PathLike | None = None,
    **keywords: Any,
) -> dict[str, Any]:
    """Train one method and score it. The same call resumes an unfinished run, and only reads a finished one.

    Args:
        release: A release, its folder, a built-in name or `org/name[@version]`.
        method: A name from `list_methods`, or several joined by `+`.
        out: The run's folder.
        config: Which config to use, if the release has several.
        images: Your copy of the images, for a release without pixels. A known dataset's are otherwise fetched.
        settings: Settings by their `--set` keys. Those with a dot, such as `miro.weight`, must go here.
        domainbed: Your DomainBed checkout, whose class NAME is then the method `domainbed:NAME`.
        **keywords: The other settings, such as `target="sketch"` or `lr=1e-4`.

    Returns:
        The content of the run's result.json: the metric's keys, the settings and the history.

    Example:
        >>> result = dgsplits.baselines.train("pacs-siglip", "erm", "runs/erm", target="sketch", frozen=True, steps=500)
        >>> result["oop_accuracy"]
    """
    load_plugins([], domainbed)
    spec = resolve(as_release(release), config, method, {**(settings or {}), **keywords})
    folder = Path(out).expanduser()
    check_folder(folder, spec.identity())
    if needs_training(folder):
        train_together({folder: spec}, folder / CHECKPOINTS, images, Memo())
    else:
        logger.info("%s is already finished.", folder)
    return read_record(folder).as_dict()


@full_fp32()
@without_leftover_ranks()
def train_together(
    runs: Mapping[Path, RunSpec], checkpoints: Path, images: PathLike | None, memo: Memo, wait: bool = False
) -> list[Path]:
    """The runs must have one `path_identity`, and each ends as it would have alone.

    Returns those that this process trained. With `wait`, it waits for another that holds their folders.
    """
    with running_own_code(spec.method for spec in runs.values()):
        return _train_together(runs, checkpoints, images, memo, wait)


def _train_together(
    runs: Mapping[Path, RunSpec], checkpoints: Path, images: PathLike | None, memo: Memo, wait: bool
) -> list[Path]:
    spec = next(iter(runs.values()))
    check_loggers(spec.settings.report_to)
    for caution in cautions(spec):
        logger.warning("%s", caution)
    warn(foreseen_caveats(spec))
    device = processes.join()

    def train_by(attempt: Attempt) -> list[Path]:
        built = assemble(spec, images, device, memo)
        return _train_assembled(runs, built, attempt, checkpoints, wait)

    return train_by_best_route(spec, device, checkpoints, train_by)


def _train_assembled(
    runs: Mapping[Path, RunSpec], built: Assembly, attempt: Attempt, checkpoints: Path, wait: bool
) -> list[Path]:
    spec = next(iter(runs.values()))
    for member in runs.values():
        check_adaptation(member, built.classifier, built.example)
    rules = make_step_rules(spec, built)
    with locked([*runs], wait):
        runs = {folder: member for folder, member in runs.items() if not is_finished(folder)}
        if not runs:
            return []
        for folder, member in runs.items():
            claim_folder(folder, member.identity() | {"weights_digest": built.record.weights_digest})
        evaluator = Evaluator(built.classifier, built.inputs, spec)
        # Two sweeps may hold different runs of one training path, and so want the same checkpoints.
        with locked([] if checkpoints.parent in runs else [checkpoints], wait):
            meter = Meter(built.example.device, attempt, len(runs))
            built.classifier.compiler = attempt.compiler
            with searching_convolutions():
                candidates = fit(list(runs.values()), built, evaluator, rules, checkpoints, meter)
            built.classifier.compiler = None
            if attempt.is_waiting:
                warn_if_told_to_compile(spec)
            cost = meter.read()
            reload_check = ReloadCheck(spec, built)
            for folder, candidate in zip(runs, candidates, strict=True):
                write_results(folder, candidate, evaluator, reload_check, cost)
            if processes.rank() == 0:
                remove_all_checkpoints(checkpoints)
    processes.barrier()
    return list(runs)


def check_loggers(names: list[str]) -> None:
    for name in names:
        check_choice("logger in report_to", name, INTEGRATION_TO_CALLBACK)
        try:
            INTEGRATION_TO_CALLBACK[name]()
        except (RuntimeError, ImportError) as error:  # its package is not installed
            raise DgsplitsError(f"report_to={name}: {first_line(error)}") from error
