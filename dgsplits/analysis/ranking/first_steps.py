"""Where a few steps of each method lead, which shows in seconds whether it still trains as it did."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from dgsplits._utils.files import scratch_dir, write_json
from dgsplits._utils.log_levels import logging_from
from dgsplits.analysis.ranking.entries import describe_sweep
from dgsplits.analysis.ranking.folder import save_sweep_file
from dgsplits.baselines.sweeps.execute import sweep
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.builtin import release_path
from dgsplits.release.read import Release
from dgsplits.runs.folder import PREDICTIONS_FILE, read_records
from dgsplits.runs.packs import receipts
from dgsplits.runs.packs.receipts import Receipt
from dgsplits.runs.record import RunRecord

logger = logging.getLogger(__name__)
_SETTINGS = {"steps": 12, "eval_every": 3}  # switch steps shrink with the run, so these pass through every phase
_ROUNDING = 1e-4
_RELEASE = "pacs-siglip"


def first_steps(methods: Sequence[str]) -> dict[str, list[float]]:
    """A method that fails is left out."""
    release = Release(release_path(_RELEASE))
    config = release.configs[0]
    third_domain = release.dataset(config).domains[2:3]
    asked = describe_sweep(release, config, methods, _SETTINGS).model_copy(
        update={"seeds": [0], "targets": third_domain}
    )
    # What is said of these runs would be taken to concern the user's.
    with scratch_dir() as folder, logging_from(logging.ERROR, "dgsplits"):
        sweep(save_sweep_file(folder, HELD_OUT, asked), folder / "runs", jobs=1)
        return {record.method: _trace(run, record) for run, record in read_records(folder / "runs").items()}


def _trace(run: Path, record: RunRecord) -> list[float]:
    """The confidence is that of the model which was scored, so it covers averages and fitted heads."""
    losses = [evaluation.validation_loss or 0 for evaluation in record.history]
    return [*losses, float(pl.read_parquet(run / PREDICTIONS_FILE, glob=False)["confidence"].to_numpy().mean())]


def agreeing_methods(receipt: Receipt, traces: Mapping[str, list[float]]) -> list[str]:
    return [name for name, own in receipt.methods.items() if is_same_trace(traces.get(name, []), own.first_steps)]


def is_same_trace(found: Sequence[float], stored: Sequence[float]) -> bool:
    return len(found) == len(stored) and np.allclose(found, stored, rtol=_ROUNDING, atol=0)


def try_other_libraries() -> None:
    """Settle, once for this machine's libraries, which of the built-in results they would give."""
    receipt = receipts.read_receipt()
    if receipt.confirmed_methods() is None:
        logger.info("The built-in results were made with other libraries. Checking once that yours give them too.")
        unedited = receipt.unedited_methods()
        agreeing = agreeing_methods(receipt, first_steps(unedited))
        write_json(receipt.trial_file(), [name for name in agreeing if name in unedited])
