"""Collect the finished runs under a folder, one for each cell and seed."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgsplits._utils.files import read_json
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import check_format_version
from dgsplits.runs.folder import FORMAT_VERSION, PLAN_FILE, SETTINGS_FILE, find_runs, is_finished, read_result

_SELECTION_NOTES = {
    "last": "last step",
    "leave-one-domain-out": "leave-one-domain-out selection",
    "oracle": "SELECTED ON TEST: oracle",
    "test": "SELECTED ON TEST",
}


@dataclass(frozen=True)
class Run:
    folder: Path
    result: dict[str, Any]
    row: str  # the method, and whatever sets this run apart from the others of that method

    @property
    def config(self) -> str:
        return self.result["data"]["config"]

    @property
    def seed(self) -> int:
        return self.result["settings"]["seed"]

    @property
    def is_cwdg(self) -> bool:
        return self.result["settings"]["protocol"] == "cwdg"


def gather_runs(root: Path) -> list[Run]:
    results = {folder: read_result(folder) for folder in find_runs(root)}
    _refuse_mixed_data(results)
    return pick_runs(results)


def pick_runs(results: dict[Path, dict[str, Any]]) -> list[Run]:
    """Name each run. Of the draws of a random search, keep only the one that its selection rule picks."""
    results = {folder: result for folder, result in results.items() if not result["labels"].get("scout")}
    asked = [result["labels"]["requested"] for result in results.values()]
    varying = {key for one in asked for key in one if len({json.dumps(other.get(key)) for other in asked}) > 1}
    trials: dict[Any, list[Run]] = defaultdict(list)
    for folder, result in results.items():
        run = Run(folder, result, _row_name(result, varying))
        trials[run.row, run.config, run.is_cwdg, result["settings"]["target"], run.seed].append(run)
    _refuse_unlike_runs([run for rivals in trials.values() for run in rivals])
    for rivals in trials.values():
        if len({run.result["settings"]["draw"] for run in rivals}) < len(rivals):
            raise DgsplitsError(f"{rivals[0].folder} and {rivals[-1].folder} are the same run twice. Move one away.")
    return [
        max(rivals, key=lambda r: (r.result["selection_score"] or 0, -r.result["settings"]["draw"]))
        for rivals in trials.values()
    ]


def planned_runs(root: Path) -> list[Path]:
    planned = []
    for path in sorted(root.rglob(PLAN_FILE)):
        content = read_json(path)
        check_format_version(content, path, FORMAT_VERSION)
        planned += [path.parent / folder for folder in content["runs"]]
    return planned


def missing_runs(root: Path) -> list[Path]:
    """Runs that a sweep planned or that were begun, and that are not finished."""
    begun = [path.parent for path in sorted(root.rglob(SETTINGS_FILE))]
    return [folder for folder in dict.fromkeys(planned_runs(root) + begun) if not is_finished(folder)]


def _row_name(result: dict[str, Any], varying: set[str]) -> str:
    labels = result["labels"]
    notes = [labels["variant"]] if labels["variant"] else []
    shown = varying - {"selection", "frozen"}  # these two have notes of their own
    notes += [f"{key}={value}" for key, value in labels["requested"].items() if key in shown]
    notes += ["frozen"] * result["frozen"]
    notes += [_SELECTION_NOTES[result["selection"]]] if result["selection"] in _SELECTION_NOTES else []
    return f"{result['method']} ({', '.join(notes)})" if notes else result["method"]


def _refuse_mixed_data(results: dict[Path, dict[str, Any]]) -> None:
    seen: dict[Any, tuple[str, Path]] = {}
    for folder, result in results.items():
        data = result["data"]
        contents = {
            ("images or labels", data["dataset"]): data["rows_digest"],
            ("splits", data["config"], result["settings"]["protocol"]): data["split_digest"],
        }
        for key, digest in contents.items():
            if seen.setdefault(key, (digest, folder))[0] != digest:
                raise DgsplitsError(
                    f"{seen[key][1]} and {folder} ran on data that differ in content: other {key[0]} of {key[1]}. "
                    "They cannot share a table; keep each release's runs in a folder of its own."
                )


def _refuse_unlike_runs(runs: list[Run]) -> None:
    """Differences that no setting shows, so that they would pass for another seed."""
    first: dict[tuple[str, str], Run] = {}
    for run in runs:
        other = first.setdefault((run.row, run.config), run)
        for part, key, what in (
            ("model", "weights_digest", "backbone weights"),
            ("code", "processes", "process count"),
        ):
            if run.result[part][key] != other.result[part][key]:
                raise DgsplitsError(
                    f"{other.folder} and {run.folder} differ in their {what}, so they cannot be averaged as {run.row}. "
                    "Keep them in separate folders."
                )
