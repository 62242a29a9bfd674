"""Runs that cannot stand in one table, by their records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dgsplits.errors import DgsplitsError
from dgsplits.runs.record import RunRecord


def unseen_facts(record: RunRecord) -> dict[str, Any]:
    """Those in which runs may differ though no setting shows it, so that they would pass for another seed."""
    model = record.model
    return {
        "backbone weights": model.weights_digest,
        "preprocessing": model.preprocessing or [model.mean, model.std, model.channel_order],
        "process count": record.code.processes,
    }


def refuse_mixed_data(records: Mapping[Path, RunRecord], any_split: bool) -> None:
    seen: dict[tuple[str, ...], tuple[str, Path]] = {}
    for folder, record in records.items():
        data = record.data
        contents: dict[tuple[str, ...], str] = {("images or labels", data.dataset): data.rows_digest}
        if not any_split:
            contents["splits", data.config, record.settings.protocol] = data.split_digest
        contents["domains", data.config] = str(sorted(data.domains))  # all that is known of some imported totals
        for key, digest in ((key, digest) for key, digest in contents.items() if digest):
            first_digest, first_folder = seen.setdefault(key, (digest, folder))
            if first_digest != digest:
                other_way = _way_to_one_split(record) if key[0] == "splits" else ""
                raise DgsplitsError(
                    f"{first_folder} and {folder} ran on data that differ in content: other {key[0]} of {key[1]}. "
                    f"They cannot share a table; keep each release's runs in a folder of its own{other_way}."
                )


def _way_to_one_split(record: RunRecord) -> str:
    if record.is_cwdg:
        return ", or make all the assignments in one release, which names each"
    return ", or score them all on one split with --release"


def refuse_other_roles(records: Mapping[Path, RunRecord]) -> None:
    """The same images and labels may come with other official splits or groups, which choose other rows."""
    first: dict[tuple[str, str], Path] = {}
    for folder, record in ((folder, record) for folder, record in records.items() if record.has_predictions):
        other = first.setdefault((record.data.config, record.settings.protocol), folder)
        differences = {
            "official splits": record.data.official_digest != records[other].data.official_digest,
            "groups": record.data.groups_digest != records[other].data.groups_digest,
        }
        for what, differs in differences.items():
            if differs:
                raise DgsplitsError(
                    f"{other} and {folder} ran on releases with other {what}, so they cannot be set side by side. "
                    "Keep each release's runs in a folder of its own."
                )


def refuse_shared_members(records: Mapping[Path, RunRecord]) -> None:
    """Two ensembles with a member in common are no independent repeats."""
    first: dict[tuple[str, str | None, str], Path] = {}
    for folder, record in records.items():
        for member in record.combination.members if record.combination else []:
            other = first.setdefault((record.method, record.labels.variant, member.weights_digest), folder)
            if other != folder:
                raise DgsplitsError(
                    f"{other} and {folder} both hold the run {member.folder}, so they are not two seeds of "
                    f"{record.method}. Keep one, or combine runs that do not overlap."
                )
