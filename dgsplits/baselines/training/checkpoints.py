"""When a run evaluates and saves, and which checkpoint it may resume from."""

import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from dgsplits._utils.files import file_digest, json_digest, read_json, write_json
from dgsplits._utils.workers import progress
from dgsplits.baselines import processes
from dgsplits.baselines.hosting.snapshots import Snapshots
from dgsplits.baselines.modeling.classifier import Classifier, Weights
from dgsplits.baselines.modeling.inputs import AUGMENTATION_VERSION
from dgsplits.baselines.training.selection import Candidate
from dgsplits.errors import DgsplitsError
from dgsplits.runs.folder import CHECKPOINTS

logger = logging.getLogger(__name__)
RETRAINING = "retraining-"  # begins the name of a folder that holds the checkpoints of a second training
FELL_BACK = "fell-back-on-"  # begins the name of a file that keeps a resumed run on the plain route
SHARED_CHECKPOINTS = ".checkpoints"  # in a sweep's folder, since its runs may share a training
_WHOLE = "whole"  # written last, with the digest of each other file
COPIES_IN_A_CHECKPOINT = 5  # the weights, Adam's two moments, the selected weights and an average
_SHARE_OF_RUN = 0.025
_SLOW_BYTES_A_SECOND = 200e6  # written and hashed


class Pace:
    """Spaces the checkpoints so that they take a small share of the run. The first one's cost is a guess."""

    def __init__(self, least_seconds: float, weights: Weights) -> None:
        self.least_seconds = least_seconds
        self.cost = COPIES_IN_A_CHECKPOINT * sum(tensor.nbytes for tensor in weights.values()) / _SLOW_BYTES_A_SECOND
        self.saved_at = self.asked_at = time.monotonic()

    def is_due(self) -> bool:
        self.asked_at = time.monotonic()
        if not self.least_seconds:
            return True
        return self.asked_at - self.saved_at >= max(self.least_seconds, self.cost / _SHARE_OF_RUN)

    def note_saved(self) -> None:
        self.saved_at = time.monotonic()
        self.cost = self.saved_at - self.asked_at


class EvaluateAndSave(TrainerCallback):
    """Must be the last callback, since it marks a checkpoint whole once the others have written to it."""

    def __init__(self, candidates: Sequence[Candidate], model: Classifier) -> None:
        self.candidates = candidates
        self.steps = candidates[0].spec.settings.evaluation_steps()
        self.pace = Pace(candidates[0].spec.settings.checkpoint_seconds, model.state_dict())

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        label = ", ".join(dict.fromkeys(candidate.spec.method.name for candidate in self.candidates))
        self.bar = progress(label, state.max_steps, "step", initial=state.global_step, disable=processes.rank() > 0)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.update()
        control.should_evaluate |= state.global_step in self.steps

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.set_postfix(kwargs["metrics"], refresh=False)
        # Never at the very end: a run killed while it writes its results repeats its last stretch.
        may_save = state.global_step in self.steps and not control.should_training_stop
        is_due = self.pace.is_due()
        control.should_save = may_save and any(processes.gather(is_due))  # all processes must save, or none

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        processes.barrier()
        if args.should_save:
            self._complete(Path(args.output_dir, f"checkpoint-{state.global_step}"))
        self.pace.note_saved()

    def _complete(self, checkpoint: Path) -> None:
        for candidate in self.candidates:
            candidate.save(checkpoint)
        files = {path.name: file_digest(path) for path in checkpoint.iterdir() if path.name != _WHOLE}
        mark = {"runs": _identities(self.candidates), "augmentation": AUGMENTATION_VERSION, "files": files}
        write_json(checkpoint / _WHOLE, mark)
        remove_checkpoints(checkpoint.parent, keep=checkpoint)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.close()


def resume(folder: Path, candidates: Sequence[Candidate], snapshots: Snapshots | None = None) -> str | None:
    """Restore the candidates from the newest sound checkpoint that has them all, and name it for the Trainer."""
    marked = [checkpoint for checkpoint in folder.glob("checkpoint-*") if (checkpoint / _WHOLE).exists()]
    marked.sort(key=lambda checkpoint: int(checkpoint.name.partition("-")[2]), reverse=True)
    newest = next((checkpoint for checkpoint in marked if _is_usable(checkpoint, candidates, snapshots)), None)
    processes.barrier()
    if processes.rank() == 0:
        remove_checkpoints(folder, keep=newest)
    if newest is None:
        return None
    for candidate in candidates:
        candidate.load(newest)
    return str(newest)


def has_checkpoint(run: Path, identity: dict[str, Any]) -> bool:
    """Whether the run in that folder could resume, alone or in the sweep that it lies in."""
    if any((run / CHECKPOINTS).rglob(_WHOLE)):
        return True
    digest = json_digest(identity).encode()
    shared = (parent / SHARED_CHECKPOINTS for parent in run.resolve().parents)
    for mark in (mark for folder in shared for mark in folder.glob(f"*/checkpoint-*/{_WHOLE}")):
        with suppress(FileNotFoundError):  # another run has just replaced its checkpoint
            if digest in mark.read_bytes():
                return True
    return False


def remove_checkpoints(folder: Path, keep: Path | None = None) -> None:
    for checkpoint in folder.glob("checkpoint-*"):
        if checkpoint != keep:
            (checkpoint / _WHOLE).unlink(missing_ok=True)  # first, in case the removal is cut off
            shutil.rmtree(checkpoint)


def remove_all_checkpoints(folder: Path) -> None:
    for mark in folder.glob(f"{FELL_BACK}*"):
        mark.unlink(missing_ok=True)
    for own in (*folder.glob(f"{RETRAINING}*"), folder):
        remove_checkpoints(own)
        with suppress(OSError):  # it stays if it holds a lock or a logger's files
            own.rmdir()


def _identities(candidates: Sequence[Candidate]) -> list[str]:
    return [json_digest(candidate.spec.identity()) for candidate in candidates]


def _is_usable(checkpoint: Path, candidates: Sequence[Candidate], snapshots: Snapshots | None) -> bool:
    fault = _fault(checkpoint, candidates)
    if snapshots and not fault:
        fault = snapshots.restore(checkpoint)
    if fault and processes.rank() == 0:
        logger.warning("%s, so the steps up to that checkpoint are trained again.", fault)
    return fault is None


def _fault(checkpoint: Path, candidates: Sequence[Candidate]) -> str | None:
    try:
        mark = read_json(checkpoint / _WHOLE)
        runs = set(mark["runs"])
        digests = dict(mark["files"])
    except (DgsplitsError, KeyError, TypeError, ValueError):
        return f"{checkpoint} has no digests to check it by"
    has_each = all(candidate.path(checkpoint).name in digests for candidate in candidates)
    if not (has_each and runs.issuperset(_identities(candidates))):
        return f"{checkpoint} was saved for other runs"
    settings = candidates[0].spec.settings
    if not settings.frozen and mark.get("augmentation") != AUGMENTATION_VERSION:
        return f"{checkpoint} is from a version of dgsplits that prepared its images otherwise"
    for name, digest in digests.items():
        path = checkpoint / name
        if not path.is_file():
            return f"{path} is missing"
        if file_digest(path) != digest:
            return f"{path} is damaged"
    return None
