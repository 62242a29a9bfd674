"""Remake the built-in results, which is due whenever a frozen method's defaults or numbers change.

python -m benchmarks.builtin_results FOLDER [JOBS]

It trains the whole PACS leaderboard in FOLDER, which resumes, and packs it. It also records where a few steps of each
method lead. The tests take those steps again, and so see a change of code without training 735 runs.
"""

import json
import sys
import tempfile
from pathlib import Path

import yaml

import dgsplits
from benchmarks.results_page import MEASURED
from dgsplits._utils.files import file_digest
from dgsplits.ranking.entries import describe_sweep
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.packs.builtin import RESULTS_FOLDER

RELEASE = "pacs-siglip"
PACK = RESULTS_FOLDER / f"{RELEASE}-results.parquet"
FIRST_STEPS = MEASURED / "leaderboards" / "pacs" / "first_steps.json"


def first_steps(folder):
    """A method's switch steps shrink with the run, so these few pass through all its phases."""
    sweep = describe_sweep(dgsplits.Release(RELEASE), "pacs", [], {"steps": 12, "eval_every": 3})
    file = folder / "sweep.yaml"
    file.write_text(yaml.safe_dump(sweep.model_dump(exclude_unset=True) | {"seeds": [0], "targets": ["photo"]}))
    dgsplits.baselines.sweep(file, folder / "runs")
    return {run.record.method: trace(run) for run in gather_runs(folder / "runs").runs}


def trace(run):
    """The confidence is that of the model which was scored, so it covers averages and fitted heads."""
    losses = [evaluation.validation_loss for evaluation in run.record.history]
    return [*losses, run.predictions()["confidence"].mean()]


def main(folder, jobs=1):
    PACK.unlink(missing_ok=True)  # or else the leaderboard would reuse it
    board = dgsplits.analysis.leaderboard(RELEASE, folder, jobs=int(jobs))
    if board.failed:
        sys.exit(str(board))
    dgsplits.results.pack(Path(folder, "runs"), PACK)
    with tempfile.TemporaryDirectory() as scratch:
        traces = first_steps(Path(scratch))
    FIRST_STEPS.write_text(json.dumps({"pack": file_digest(PACK), "traces": traces}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
