"""Fill a run's folder when its training ends."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import torch

from dgsplits import __version__
from dgsplits._utils.files import atomic_path, file_digest, json_digest, write_json, writing
from dgsplits.baselines import processes
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.modeling.classifier import save_weights
from dgsplits.baselines.training.caveats import foreseen_caveats
from dgsplits.baselines.training.reload_check import ReloadCheck
from dgsplits.baselines.training.selection import Candidate, Evaluator
from dgsplits.metrics.caveats import Caveat, Kind, merged, warn
from dgsplits.metrics.probabilities import probabilities_of, softmax
from dgsplits.metrics.rows import score_rows
from dgsplits.metrics.score_caveats import with_caveats
from dgsplits.runs.folder import PREDICTIONS_FILE, RESULT_FILE, ROWS_FILE, WEIGHTS_FILE
from dgsplits.runs.own_caveats import recorded_caveats
from dgsplits.runs.record import FORMAT_VERSION, TEST_SELECTIONS, Cost, RunRecord, digest_of_scores
from dgsplits.runs.versions import source_digest
from dgsplits.splits.scores import class_indices

logger = logging.getLogger(__name__)
_LIBRARIES = ("torch", "torchvision", "transformers", "timm", "open_clip_torch", "peft", "pillow")


def write_results(
    folder: Path, candidate: Candidate, evaluator: Evaluator, reload_check: ReloadCheck, cost: Cost | None
) -> None:
    """Score the test rows with the selected weights, and save those very weights."""
    spec = candidate.spec
    with evaluator.using(candidate.weights):
        rows = predict(evaluator, spec)
        selection_score = candidate.selection_score(evaluator)
        if processes.rank() > 0:
            return
        if spec.settings.keep_weights:
            save_weights(candidate.weights, folder / WEIGHTS_FILE)
            model = reload_check.checked_record(folder / WEIGHTS_FILE)
        else:
            (folder / WEIGHTS_FILE).unlink(missing_ok=True)  # of an attempt that was cut off or damaged
            model = reload_check.built.record
    if model.reload_fault:
        logger.warning("%s is scored, but load_run will refuse it. %s", folder, model.reload_fault)
    step = candidate.best["step"]
    idle = [part.name for part in spec.method.parts if 0 < step <= part.starts_after(spec.options[part.name])]
    outcome = {
        "selected_before_start": idle,
        "selected_step": step,
        "selection_score": selection_score,
        "history": candidate.history,
        "averaging": candidate.averager.notes if candidate.averager else None,
        "fitted": candidate.fitted,
        **({"adaptation": spec.method.adaptation.name} if spec.method.adaptation else {}),
        "model": model.model_dump(exclude_unset=True),
        "code": describe_code(spec.method.plugins, evaluator.model.device),
        "cost": cost and cost.model_dump(),
    }
    warn(candidate.caveats)
    write_run(folder, spec, rows, outcome, [*foreseen_caveats(spec), *candidate.caveats])


def write_run(
    folder: Path, spec: RunSpec, rows: pl.DataFrame, outcome: Mapping[str, Any], known: Sequence[Caveat]
) -> None:
    """All but the weights, which are saved first if at all. `outcome` adds to, or replaces, what `spec` says.

    `known` are the caveats that the record does not show by itself.
    """
    settings = spec.settings
    optional = "^(confidence|label_probability|subset|group|bottleneck_[01])$"
    predictions = rows.select("id", "domain", "label", "prediction", optional)
    _write_table(predictions, folder / PREDICTIONS_FILE)
    _write_table(spec.rows.roles(), folder / ROWS_FILE)
    files = [name for name in (WEIGHTS_FILE, PREDICTIONS_FILE, ROWS_FILE) if (folder / name).exists()]
    result = {
        "format_version": FORMAT_VERSION,
        "method": spec.method.name,
        **score_rows(rows, settings.protocol),
        "selection": settings.selection,
        "selected_on_test": settings.selection in TEST_SELECTIONS,
        "frozen": settings.frozen and spec.method.trains,
        "settings": spec.flat_settings(),
        "labels": spec.labels,
        "data": _describe_data(spec),
        **outcome,
        "files": {name: file_digest(folder / name) for name in files},
    }
    recorded = list(recorded_caveats(RunRecord.model_validate(result)))
    warned = {Kind.NO_VALLEY, *(caveat.kind for caveat in known)}  # Swad warns by itself, as it must in any Trainer
    warn(merged(caveat for caveat in recorded if caveat.kind not in warned))
    result = with_caveats(result, [*known, *recorded])
    result["scores_digest"] = digest_of_scores(result)
    write_json(folder / RESULT_FILE, result)


def _write_table(table: pl.DataFrame, path: Path) -> None:
    with atomic_path(path) as partial, writing(path, pl.exceptions.PolarsError):
        table.write_parquet(partial)


def with_predictions(rows: pl.DataFrame, logits: torch.Tensor, classes: list[str]) -> pl.DataFrame:
    return rows.with_columns(
        pl.Series("prediction", classes).gather(logits.argmax(1).numpy()),
        *probabilities_of(softmax(logits.float().numpy()), class_indices(rows["label"], classes)),
    )


def predict(evaluator: Evaluator, spec: RunSpec) -> pl.DataFrame:
    rows = with_predictions(spec.rows.test, evaluator.test_logits(spec), evaluator.classes)
    if evaluator.spec.settings.bottleneck == 2:
        features = evaluator.features(rows)
        return rows.with_columns(pl.Series(f"bottleneck_{unit}", features[:, unit].numpy()) for unit in (0, 1))
    return rows


def _column_digest(spec: RunSpec, column: str) -> str:
    return json_digest(spec.release.table(spec.config)[column].to_list())


def _describe_data(spec: RunSpec) -> dict[str, Any]:
    rows = spec.rows
    dataset = spec.release.dataset(spec.config)
    scorer = spec.release.manifest.model
    return spec.data() | {
        "release": spec.release.name,
        "version": spec.release.version,
        "scored_by": scorer.name if scorer else None,
        "known": dataset.known,
        "classes": dataset.classes,
        "domains": dataset.domains,
        "source_settings": dataset.source_settings,
        "official_digest": _column_digest(spec, "source_split") if spec.settings.protocol == "given" else None,
        "groups_digest": _column_digest(spec, "group") if "group" in dataset.columns else None,
        "sources": rows.sources,
        "train_rows": len(rows.train),
        "validation_rows": len(rows.validation),
        "test_rows": len(rows.test),
        "test_rows_also_in_training": rows.repeated_test_rows,
        "overlap_rows_dropped": rows.dropped,
        "untrained_classes": rows.untrained_classes,
    }


def describe_code(plugins: dict[str, str], device: torch.device) -> dict[str, Any]:
    return _versions() | {"device": device.type, "processes": processes.world_size(), "plugins": plugins}


@cache
def _versions() -> dict[str, Any]:
    return {"dgsplits": __version__, "source_digest": source_digest(), **{name: version(name) for name in _LIBRARIES}}
