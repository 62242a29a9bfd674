"""Name a training in the Trainer's loggers."""

from collections.abc import Sequence
from pathlib import Path

from transformers import Trainer
from transformers.integrations import TensorBoardCallback

from dgsplits._utils.names import slug
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.names import file_name
from dgsplits.metrics.rows import SINGLE_SOURCE


def name_logs(trainer: Trainer, specs: Sequence[RunSpec], folder: Path) -> None:
    """Methods that share a training have one log, which is the plain method's if that is among them."""
    name = _log_name(min(specs, key=lambda spec: len(spec.method.parts)))
    trainer.args.run_name = name
    for callback in trainer.callback_handler.callbacks:
        if isinstance(callback, TensorBoardCallback):  # which knows a run by its folder
            callback.logging_dir = str(Path(callback.logging_dir or folder / "logs", name))


def _log_name(spec: RunSpec) -> str:
    settings = spec.settings
    tested = "+".join(slug(target, "x") for target in settings.targets) or settings.protocol
    if settings.protocol == SINGLE_SOURCE:
        tested = f"from-{slug(spec.rows.sources[0], 'x')}"
    values = spec.flat_settings()
    notes = [spec.labels.get("variant"), *(f"{key}-{values[key]}" for key in spec.labels.get("grid", ()))]
    notes += [f"{key}-{values[key]}" for key in ("outer_target", "batch_seed", "draw") if values[key]]
    own = [slug(note, "x") for note in notes if note]
    return "/".join([file_name(spec.method.name), spec.config, tested, f"seed-{settings.seed}", *own])
