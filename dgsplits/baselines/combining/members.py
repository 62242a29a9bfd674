"""The runs to combine, and whether they can be."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from safetensors.torch import load_file

from dgsplits._utils.files import PathLike
from dgsplits.baselines.combining.scoring_release import release_of
from dgsplits.baselines.config.request import setting_keys
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.hosting.names import PREFIX
from dgsplits.baselines.methods.registry import parse_method, registered_part
from dgsplits.baselines.modeling.classifier import Weights
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.runs.folder import ROWS_FILE, WEIGHTS_FILE, checked_file, find_runs, read_record
from dgsplits.runs.migrate import is_format_1, settings_in_effect
from dgsplits.runs.record import Combining, RunRecord

_OF_THE_START = ("seed", "init", "frozen", "adapter", "head", "prompt", "bottleneck")
_OF_THE_INPUTS = ("image_size", "mean", "std", "channel_order", "preprocessing", "stored_embeddings")


@dataclass(frozen=True)
class MemberRun:
    folder: Path
    record: RunRecord
    spec: RunSpec

    @property
    def digest(self) -> str:
        return self.record.files[WEIGHTS_FILE]

    def weights(self) -> Weights:
        return load_file(self.folder / WEIGHTS_FILE)


def open_members(runs: Sequence[PathLike], how: Combining, out: Path, release: ReleaseLike | None) -> list[MemberRun]:
    """In an order that does not depend on the one that they were named in."""
    records = _read(runs, out)
    if len(records) < 2:
        raise DgsplitsError(f"Combining takes two runs or more, and was given {len(records)}.")
    for folder, record in records.items():
        _check_alone(folder, record, how)
    _check_distinct(records)
    _check_alike(records, _what_is_tested, "cannot be combined")
    if how != "ensemble":
        advice = "Vary batch_seed or the settings of training, not the seed; or use --how ensemble."
        _check_alike(records, _what_a_soup_shares, "cannot be averaged", advice)
    if how == "greedy-soup":
        _check_alike(records, _what_chooses, "cannot make a greedy soup", "Use --how soup.")
    if release is None:
        advice = "Name the release to score on with --release."
        _check_alike(records, _what_is_scored_on, "ran on different releases", advice)
    order = sorted(records, key=lambda folder: _rank(records[folder]))
    opened = release_of(records[folder].data for folder in order) if release is None else as_release(release)
    return [MemberRun(folder, records[folder], _spec(folder, records[folder], opened)) for folder in order]


def _read(runs: Sequence[PathLike], out: Path) -> dict[Path, RunRecord]:
    records: dict[Path, RunRecord] = {}
    for given in runs:
        root = Path(given).expanduser().resolve()
        for folder in find_runs(root) or [root]:
            record = read_record(folder)
            # Under a folder of runs, those that only serve a selection or are combinations already are passed over.
            if folder == root or not (record.labels.inner_run or record.combination):
                records[folder] = record
    for folder in records:
        if out.resolve().is_relative_to(folder):
            raise DgsplitsError(f"--out {out} is within the run {folder}. Choose a folder of its own.")
    return records


def _rank(record: RunRecord) -> tuple[Any, ...]:
    return record.method, record.settings.seed, record.settings.draw, record.files[WEIGHTS_FILE]


def _check_alone(folder: Path, record: RunRecord, how: Combining) -> None:
    is_greedy = how == "greedy-soup"
    faults = {
        "is of format 1, which does not record its rows. Train it anew": is_format_1(record),
        "is a combination itself. Name its members": record.combination,
        "adapts to the test images, which its weights do not show. Name the plain method's run": record.adaptation,
        "was selected on the test rows": record.selected_on_test,
        f"cannot be loaded. {record.model.reload_fault}".rstrip("."): record.model.reload_fault,
        "has no validation rows for a greedy soup to choose on": is_greedy and not record.data.validation_rows,
        "has learnt from the validation rows that a greedy soup chooses on": is_greedy and record.fitted is not None,
    }
    for fault, holds in faults.items():
        if holds:
            raise DgsplitsError(f"{folder} {fault}.")
    checked_file(folder, record, WEIGHTS_FILE)


def _check_distinct(records: Mapping[Path, RunRecord]) -> None:
    first: dict[str, Path] = {}
    for folder, record in records.items():
        other = first.setdefault(record.files[WEIGHTS_FILE], folder)
        if other != folder:
            raise DgsplitsError(f"{other} and {folder} have the very same weights. Leave one out.")


def _check_alike(
    records: Mapping[Path, RunRecord],
    describe: Callable[[Path, RunRecord], dict[str, Any]],
    verdict: str,
    advice: str = "",
) -> None:
    first, *others = records
    expected = describe(first, records[first])
    for folder in others:
        found = describe(folder, records[folder])
        if differing := [key for key in expected | found if expected.get(key) != found.get(key)]:
            message = f"{first} and {folder} {verdict}: they differ in {', '.join(differing)}. {advice}"
            raise DgsplitsError(message.strip())


def _ids(folder: Path, record: RunRecord, role: str) -> list[str]:
    return pl.read_parquet(checked_file(folder, record, ROWS_FILE), glob=False).filter(role=role)["id"].to_list()


def _what_is_tested(folder: Path, record: RunRecord) -> dict[str, Any]:
    return {
        "images or labels": record.data.rows_digest,
        "config": record.data.config,
        "protocol": record.settings.protocol,
        "test rows": _ids(folder, record, "test"),
    }


def _what_is_scored_on(folder: Path, record: RunRecord) -> dict[str, Any]:
    return {
        "split": record.data.split_digest,
        "groups": record.data.groups_digest,
        "official splits": record.data.official_digest,
    }


def _what_chooses(folder: Path, record: RunRecord) -> dict[str, Any]:
    return {"selection_metric": record.settings.model_dump().get("selection_metric")}


def _what_a_soup_shares(folder: Path, record: RunRecord) -> dict[str, Any]:
    settings = settings_in_effect(record)
    changed_by = record.model.changed_by
    return {
        "backbone": record.model.weights_digest or record.model.name,
        **{key: settings[key] for key in (*_OF_THE_START, "center_crop", "resize_scale")},
        **{key: getattr(record.model, key) for key in _OF_THE_INPUTS},
        "class wording": record.data.wording,
        "added layers": [(name, record.code.plugins.get(name)) for name in changed_by],
        **{key: value for key, value in settings.items() if _shapes_layers(key, changed_by)},
        "validation rows": _ids(folder, record, "validation"),
    }


def _shapes_layers(key: str, changed_by: list[str]) -> bool:
    part = key.partition(".")[0]
    if part == "urm":  # its other options belong to its adversary
        return key == "urm.activation"
    return part in changed_by


def _spec(folder: Path, record: RunRecord, release: Release) -> RunSpec:
    if unknown := [name for name in record.code.plugins if registered_part(name) is None]:
        raise DgsplitsError(f"{folder} uses your own method {unknown[0]}. Give its file with --plugin.")
    # An older hosted run may record hyperparameters that can no longer be set.
    settable = setting_keys(parse_method(record.method))
    recorded = record.settings.model_dump()
    settings = {key: value for key, value in recorded.items() if key in settable or not key.startswith(f"{PREFIX}.")}
    spec = resolve(release, record.data.config, record.method, settings)
    has_same_data = spec.data()["rows_digest"] == record.data.rows_digest
    if not (has_same_data and spec.rows.roles().equals(pl.read_parquet(folder / ROWS_FILE, glob=False))):
        raise DgsplitsError(f"{release.name} does not have the rows that {folder} ran on. Give that one as --release.")
    if spec.data()["wording"] != record.data.wording:
        raise DgsplitsError(f"{release.name} words the classes otherwise than {folder}, whose head began from text.")
    return spec
