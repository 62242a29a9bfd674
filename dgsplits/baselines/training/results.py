"""Claim a run's folder, and fill it when training ends."""

from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import torch

from dgsplits import __version__
from dgsplits._utils.files import atomic_path, file_digest, json_digest, read_json, write_json
from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import TEST_SELECTIONS
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.registry import ZeroShot
from dgsplits.baselines.modeling.classifier import save_weights
from dgsplits.baselines.training.selection import Candidate, Scorer
from dgsplits.errors import DgsplitsError
from dgsplits.metrics.rows import score_rows
from dgsplits.release.manifest import check_format_version
from dgsplits.runs import folder as run_folder
from dgsplits.runs.record import FORMAT_VERSION


def check_folder(folder: Path, identity: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this very run."""
    path = folder / run_folder.SETTINGS_FILE
    if not path.is_file():
        if folder.is_file() or any(not entry.name.startswith(".") for entry in folder.glob("*")):
            raise DgsplitsError(f"--out {folder} is not empty and not a run. Choose a new or empty folder.")
        return
    old = read_json(path)
    check_format_version(old, path, FORMAT_VERSION)
    # A setting that the folder does not know of was added by a later dgsplits.
    changes = [
        f"{key} was {old[key]}, is now {value}" for key, value in identity.items() if old.get(key, value) != value
    ]
    if changes:
        raise DgsplitsError(
            f"{folder} holds a run with other settings: {'; '.join(changes)}. Choose another --out. "
            "To score a finished run on another split, use `dgsplits evaluate`."
        )


def claim_folder(folder: Path, identity: dict[str, Any]) -> None:
    check_folder(folder, identity)
    processes.barrier()
    if processes.rank() == 0:
        write_json(folder / run_folder.SETTINGS_FILE, {"format_version": FORMAT_VERSION, **identity})


def write_results(folder: Path, candidate: Candidate, scorer: Scorer, model: dict[str, Any]) -> None:
    """Score the test rows with the selected weights, and save those very weights."""
    spec, settings = candidate.spec, candidate.spec.settings
    with scorer.using(candidate.weights):
        rows = _predict(scorer, spec.rows.test)
        score = candidate.best.get("test_accuracy" if settings.selection == "test" else "validation_accuracy")
        score = scorer.test_accuracy(spec.rows.selection) if settings.selection == "oracle" else score
    if processes.rank() > 0:
        return
    save_weights(candidate.weights, folder / run_folder.WEIGHTS_FILE)
    with atomic_path(folder / run_folder.PREDICTIONS_FILE) as partial:
        rows.select("id", "domain", "label", "prediction", "confidence", "^bottleneck_.*$").write_parquet(partial)
    result = {
        "format_version": FORMAT_VERSION,
        "method": spec.method.name,
        **score_rows(rows, settings.protocol == "cwdg"),
        "selection": settings.selection,
        "selected_on_test": settings.selection in TEST_SELECTIONS,
        "frozen": settings.frozen and spec.method.protocol is not ZeroShot,  # and so not the papers' setting
        "selected_step": candidate.best["step"],
        "selection_score": score,
        "history": candidate.history,
        "averaging": candidate.averager.notes if candidate.averager else None,
        "settings": spec.flat_settings(),
        "labels": spec.labels,
        "data": _describe_data(spec),
        "model": model,
        "code": _describe_code()
        | {"device": scorer.model.head.weight.device.type, "processes": processes.world_size()},
    }
    write_json(folder / run_folder.RESULT_FILE, result)


@torch.no_grad()
def _predict(scorer: Scorer, rows: pl.DataFrame) -> pl.DataFrame:
    features = scorer.features(rows)
    logits = scorer.model.head(features).cpu()
    columns = {
        "prediction": pl.Series(scorer.classes).gather(logits.argmax(1).numpy()),
        "confidence": pl.Series(logits.softmax(1).amax(1).numpy()),
    }
    if scorer.spec.settings.bottleneck == 2:
        columns |= {f"bottleneck_{unit}": pl.Series(features[:, unit].cpu().numpy()) for unit in (0, 1)}
    return rows.with_columns(**columns)


def _describe_data(spec: RunSpec) -> dict[str, Any]:
    rows, scorer = spec.rows, spec.release.manifest.model
    return spec.data() | {
        "release": spec.release.name,
        "version": spec.release.version,
        "scored_by": scorer.name if scorer else None,
        "known": spec.release.dataset(spec.config).known,
        "classes": spec.release.classes(spec.config),
        "domains": spec.release.dataset(spec.config).domains,
        "sources": rows.sources,
        "train_rows": len(rows.train),
        "validation_rows": len(rows.validation),
        "test_rows": len(rows.test),
        "test_rows_also_in_training": rows.repeated_test_rows,
    }


@cache
def _describe_code() -> dict[str, str]:
    package = Path(__file__).parents[2]
    libraries = {
        name: version(name) for name in ("torch", "torchvision", "transformers", "timm", "open_clip_torch", "pillow")
    }
    source = json_digest([file_digest(path) for path in sorted(package.rglob("*.py"))])
    return {"dgsplits": __version__, "source_digest": source, **libraries}
