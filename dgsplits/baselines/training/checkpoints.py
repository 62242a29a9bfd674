"""When a run evaluates and saves, and which checkpoint it may resume from."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from dgsplits._utils.workers import progress
from dgsplits.baselines import processes
from dgsplits.baselines.training.selection import Candidate

_WHOLE = "whole"


class EvaluateAndSave(TrainerCallback):
    """Must be the last callback, since it marks a checkpoint whole once the others have written to it."""

    def __init__(self, candidates: Sequence[Candidate], label: str) -> None:
        self.candidates, self.label = candidates, label
        self.interval = candidates[0].spec.settings.eval_every

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar = progress(
            self.label, state.max_steps, "step", initial=state.global_step, disable=processes.rank() > 0
        )

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.update()
        control.should_evaluate |= state.global_step % self.interval == 0 or state.global_step == state.max_steps

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.set_postfix(kwargs["metrics"], refresh=False)
        # Never at the very end: a run killed while it writes its results repeats its last stretch.
        control.should_save = state.global_step % self.interval == 0 and not control.should_training_stop

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        processes.barrier()
        if args.should_save:
            checkpoint = Path(args.output_dir, f"checkpoint-{state.global_step}")
            for candidate in self.candidates:
                candidate.save(checkpoint)
            (checkpoint / _WHOLE).touch()
            remove_checkpoints(checkpoint.parent, keep=checkpoint)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.close()


def resume(folder: Path, candidates: Sequence[Candidate]) -> str | None:
    """Restore the candidates from the newest whole checkpoint that has them all, and name it for the Trainer."""
    usable = [
        checkpoint
        for checkpoint in folder.glob("checkpoint-*")
        if (checkpoint / _WHOLE).exists() and all(candidate.path(checkpoint).exists() for candidate in candidates)
    ]
    newest = max(usable, key=lambda path: int(path.name.partition("-")[2]), default=None)
    processes.barrier()
    if processes.rank() == 0:
        remove_checkpoints(folder, keep=newest)
    if newest is None:
        return None
    for candidate in candidates:
        candidate.load(newest)
    return str(newest)


def remove_checkpoints(folder: Path, keep: Path | None = None) -> None:
    for checkpoint in folder.glob("checkpoint-*"):
        if checkpoint != keep:
            (checkpoint / _WHOLE).unlink(missing_ok=True)  # first, in case the removal is cut off
            shutil.rmtree(checkpoint)
