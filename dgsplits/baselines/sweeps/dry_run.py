"""What a sweep would do: its runs, and those that it would refuse."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike
from dgsplits.baselines.config.resolving import resolve, resolve_settings
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.registry import running_own_code
from dgsplits.baselines.modeling.assembly import assemble_blank
from dgsplits.baselines.sweeps.folders import SweepFolder
from dgsplits.baselines.sweeps.planning import plan_with_release, unbuilt_facts
from dgsplits.baselines.training.fitting import make_step_rules
from dgsplits.baselines.training.run import check_loggers
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import Model
from dgsplits.errors import DgsplitsError, examples, reason_of
from dgsplits.release.pixels.lookup import dataset_to_fetch, find_images


@dataclass
class DryRun:
    folders: list[str]
    refused: dict[str, str] = field(default_factory=dict)  # each one's reason, by its folder

    def raise_refusals(self) -> None:
        by_reason = defaultdict(list)
        for folder, reason in self.refused.items():
            by_reason[reason].append(folder)
        lines = [f"{examples(folders, 1)}: {reason}" for reason, folders in by_reason.items()]
        if lines:
            raise DgsplitsError("\n".join([f"The sweep would refuse {len(self.refused):,} run(s).", *lines]))


def dry_run(
    file: PathLike,
    out: PathLike,
    release: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    images: PathLike | None = None,
) -> DryRun:
    """It fetches no weights or images, and writes nothing. Without a built release, only the settings can be judged."""
    runs, opened = plan_with_release(file, release, settings)
    members = [member for run in runs for member in (*run.inner_runs, run)]
    found = DryRun([run.folder for run in members])
    folder = SweepFolder(Path(out).expanduser())
    rehearsal = _Rehearsal(images)
    for run in members:
        try:
            if opened:
                spec = resolve(opened, run.config, run.method, run.before_selection(), run.labels)
                folder.has_room_for(run, spec)
                rehearsal.start(spec)
            else:
                kind = "cwdg" if run.settings["protocol"] == "cwdg" else "ipoop"
                resolve_settings(replace(unbuilt_facts(run.config), kind=kind), run.method, run.before_selection())
        except DgsplitsError as error:
            found.refused[run.folder] = str(error)
    folder.refuse_conflicts()
    return found


class _Rehearsal:
    """Starts one run of each kind, on a network with random weights, as far as its first step."""

    def __init__(self, images: PathLike | None) -> None:
        self.images = fspath(images) if images else None
        self.faults: dict[tuple[Any, ...], str | None] = {}
        self._load = lru_cache(maxsize=8)(_load_architecture)
        self._find_images = lru_cache(maxsize=1)(find_images)

    def start(self, spec: RunSpec) -> None:
        kind = (spec.config, spec.method.name, spec.labels["variant"])
        if kind not in self.faults:
            self.faults[kind] = self._fault(spec)
        if fault := self.faults[kind]:
            raise DgsplitsError(fault)

    def _fault(self, spec: RunSpec) -> str | None:
        try:
            check_loggers(spec.settings.report_to)
            would_fetch = dataset_to_fetch(spec.release, spec.config, self.images)
            if not (spec.settings.frozen or spec.release.manifest.images or would_fetch):
                self._find_images(spec.release, spec.config, self.images)
            with running_own_code([spec.method]):
                if built := assemble_blank(spec, lambda: self._load(spec.settings.backbone, spec.settings.image_size)):
                    make_step_rules(spec, built)
        except Exception as error:
            if reason := reason_of(error):
                return reason
            raise
        return None


def _load_architecture(backbone: str, image_size: int | None) -> Model | None:
    try:
        return load_model(backbone, pretrained=False, image_size=image_size)
    except DgsplitsError:  # listing the runs must work without a network
        return None
