"""What to do about a new release whose gap can mislead."""

import logging
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

import polars as pl

from dgsplits.release.read import Release
from dgsplits.release.split_notes import SplitNotes, split_notes

logger = logging.getLogger(__name__)


def warn_if_unsound(release: Release, tables: Mapping[str, pl.DataFrame]) -> None:
    """For callers in Python. A command prints the faults under the counts instead."""
    for name, table in tables.items():
        notes = split_notes(release.manifest, name, table)
        if notes.faults:
            lines = [notes.warning(name), *_remedies(release, [notes])]
            logger.warning("%s", "\n".join(lines), extra={"caveat": "unsound_split"})


def remedies(release: Release) -> list[str]:
    if release.kind != "ipoop":
        return []
    configs = release.manifest.configs.items()
    notes = [split_notes(release.manifest, info.dataset, release.table(name)) for name, info in configs]
    return _remedies(release, notes)


def _remedies(release: Release, notes: Collection[SplitNotes]) -> list[str]:
    lines = []
    if any(own.is_scorer_at_chance for own in notes):
        lines.append("For a model that knows these classes, try another --model, --prompt or --wording.")
    if any(own.has_faulty_parts for own in notes):
        lines.append(_for_faulty_parts(release))
    return lines


def _for_faulty_parts(release: Release) -> str:
    rule = release.manifest.thresholds
    if rule is None:
        return "Where `evaluate` can give a matched gap, report it beside the gap."
    if rule.is_matched:
        return "Its domains have too few images of some classes for this share. Try a larger one, as in matched:0.3."
    out = release.folder.with_name(f"{release.folder.name}-matched")
    if Path(release.name).name == release.folder.name:  # keep the user's own way of writing the path
        out = Path(release.name).with_name(out.name)
    command = ["dgsplits", "resplit", release.name, "--out", str(out), "--thresholds", "matched"]
    if rule.filter == "verified":
        command += ["--filter", "verified"]
    return f"For a split whose IP and OOP have the same domains and classes, run:\n  {shlex.join(command)}"
