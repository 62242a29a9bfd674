"""Train one method, or several that differ only in averaging, from start to result."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from transformers.integrations import INTEGRATION_TO_CALLBACK

from dgsplits._utils.files import PathLike
from dgsplits._utils.seeding import draw
from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import RunSpec, resolve
from dgsplits.baselines.methods.averaging.swad import Swad
from dgsplits.baselines.methods.base import Context, Objective, Schedule
from dgsplits.baselines.methods.registry import ZeroShot
from dgsplits.baselines.modeling.assembly import Assembly, Memo, assemble
from dgsplits.baselines.modeling.classifier import copy_weights
from dgsplits.baselines.modeling.inputs import StepBatches
from dgsplits.baselines.training.checkpoints import EvaluateAndSave, remove_checkpoints, resume
from dgsplits.baselines.training.results import check_folder, claim_folder, write_results
from dgsplits.baselines.training.selection import Candidate, Scorer
from dgsplits.baselines.training.trainer import MethodTrainer, make_optimizer
from dgsplits.errors import DgsplitsError, check_choice, first_line
from dgsplits.release.read import ReleaseLike, as_release
from dgsplits.runs.folder import CHECKPOINTS, is_finished, read_record
from dgsplits.splits.scores import class_indices

logger = logging.getLogger(__name__)
_BATCH_NORM_BATCHES = 500


def train(
    release: ReleaseLike,
    method: str,
    out: PathLike,
    *,
    config: str | None = None,
    images: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> dict[str, Any]:
    """Train `method`, write its run to `out`, and return the content of its result.json.

    Settings are keywords (`target="sketch"`, `lr=1e-4`) or, for those with a dot, entries of `settings`.
    On an unfinished folder the same call resumes; on a finished one it only reads the result.
    """
    spec, folder = (
        resolve(as_release(release), config, method, {**(settings or {}), **keywords}),
        Path(out).expanduser(),
    )
    check_folder(folder, spec.identity())
    if is_finished(folder):
        logger.info("%s is already finished.", folder)
    else:
        train_together({folder: spec}, folder / CHECKPOINTS, images, {})
    return read_record(folder).as_dict()


def train_together(runs: Mapping[Path, RunSpec], checkpoints: Path, images: PathLike | None, memo: Memo) -> None:
    """The runs must have one `path_identity`. Each ends as it would have alone."""
    spec = next(iter(runs.values()))
    for name in spec.settings.report_to:
        check_choice("logger in report_to", name, INTEGRATION_TO_CALLBACK)
        try:
            INTEGRATION_TO_CALLBACK[name]()
        except (RuntimeError, ImportError) as error:  # its package is not installed
            raise DgsplitsError(f"report_to={name}: {first_line(error)}") from error
    if repeated := spec.rows.repeated_test_rows:
        logger.warning("%d test image(s) are byte-identical to a training image.", repeated)
    shapes_features = spec.method.needs("features") or spec.method.needs("backbone")
    if shapes_features and spec.settings.frozen and spec.settings.optimizer == "sgd":
        logger.warning(
            "Under SGD the adapter hardly moves, so %s may score just as erm does. Consider --set optimizer=adam.",
            shapes_features,
        )
    built = assemble(spec, images, processes.join(), memo)
    objective, schedule = _make_parts(spec, built)
    for folder, member in runs.items():
        claim_folder(folder, member.identity() | {"weights_digest": built.description["weights_digest"]})
    scorer = Scorer(built.classifier, built.inputs, spec)
    candidates = [_make_candidate(member, built, is_alone=len(runs) == 1) for member in runs.values()]
    with _alone_in(checkpoints):
        if spec.method.protocol is ZeroShot:
            candidates[0].best, candidates[0].weights = (
                {"step": 0, **scorer.validation()},
                copy_weights(built.classifier),
            )
        else:
            _fit(candidates, scorer, objective, schedule, checkpoints)
        for folder, candidate in zip(runs, candidates, strict=True):
            write_results(folder, candidate, scorer, built.description)
        if processes.rank() == 0:
            remove_checkpoints(checkpoints)
    processes.barrier()


def _make_parts(spec: RunSpec, built: Assembly) -> tuple[Objective, Schedule]:
    settings, method = spec.settings, spec.method
    context = Context(
        model=built.classifier,
        domain_count=len(spec.rows.sources),
        steps=settings.steps,
        lr=settings.lr,
        seed=settings.seed,
        example=built.example,
        make_optimizer=partial(make_optimizer, settings=settings),
        class_embeddings=built.class_embeddings,
        logit_scale=built.logit_scale,
    )
    torch.manual_seed(draw("objective", settings.seed))
    objective = method.objective(spec.options[method.objective.name], context).to(built.example.device)
    schedule = method.schedule or Schedule
    return objective, schedule(spec.options.get(schedule.name), context)


def _make_candidate(spec: RunSpec, built: Assembly, is_alone: bool) -> Candidate:
    kind = spec.method.averager
    averager = kind(built.classifier, **dict(spec.options[kind.name])) if kind else None
    if isinstance(averager, Swad):
        averager.stops_training, averager._is_paced = is_alone, True  # noqa: SLF001
    return Candidate(spec, averager)


def _fit(
    candidates: list[Candidate], scorer: Scorer, objective: Objective, schedule: Schedule, checkpoints: Path
) -> None:
    settings, rows = scorer.spec.settings, scorer.spec.rows.train
    labels = class_indices(rows["label"], scorer.classes)
    batches = StepBatches(scorer.inputs, rows["sha256"].to_list(), labels, rows["domain"].to_numpy(), settings)
    reads_live_weights = any(c.averager is None or isinstance(c.averager, Swad) for c in candidates)

    def assess(step: int) -> dict[str, float]:
        live = scorer.validation() if reads_live_weights else None
        if step % settings.eval_every == 0 or step == settings.steps:  # SWAD asks for one more, at step 1
            for candidate in candidates:
                candidate.consider(scorer, step, live)
        latest = candidates[0].history[-1] if candidates[0].history else {}
        return live or {key: value for key, value in latest.items() if key != "step"}

    label = ", ".join(candidate.spec.method.name for candidate in candidates)
    callbacks = [
        *(candidate.averager for candidate in candidates if candidate.averager),
        EvaluateAndSave(candidates, label),
    ]
    trainer = MethodTrainer(
        scorer.model,
        objective,
        schedule,
        batches,
        settings,
        checkpoints,
        finish_inputs=scorer.inputs.finish,
        assess=assess,
        callbacks=callbacks,
    )
    if checkpoint := resume(checkpoints, candidates):
        logger.info("Resuming from %s.", checkpoint)
    trainer.train(resume_from_checkpoint=checkpoint)
    for candidate in candidates:
        if candidate.averager and candidate.picks_own_step:
            with scorer.using(candidate.averager.weights()):
                if scorer.model.has_live_batch_norm and not candidate.averager.averages_batch_norm:
                    _estimate_batch_norm(scorer, batches)
                candidate.record(scorer, settings.steps)
        if not candidate.weights:
            raise DgsplitsError(f"{candidate.spec.method.name} had not started by select_step={settings.select_step}.")


def _estimate_batch_norm(scorer: Scorer, batches: StepBatches) -> None:
    """Averaged weights give other activations than those the running statistics saw."""
    device = scorer.model.head.weight.device
    torch.manual_seed(draw("batch-norm", batches.settings.seed))
    items = (batches[index]["inputs"] for index in range(min(_BATCH_NORM_BATCHES, len(batches))))
    torch.optim.swa_utils.update_bn((scorer.inputs.finish(item.to(device)) for item in items), scorer.model)


@contextmanager
def _alone_in(checkpoints: Path) -> Iterator[None]:
    if processes.rank() > 0:
        yield
        return
    checkpoints.mkdir(parents=True, exist_ok=True)
    lock = FileLock(checkpoints / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise DgsplitsError(f"Another process is training in {checkpoints.parent}.") from None
    try:
        yield
    finally:
        (checkpoints / "lock").unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):  # it stays if it holds checkpoints or a logger's files
            checkpoints.rmdir()
