"""What a sweep would do: its runs, those that it would refuse, and the disk that the others would need."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from os import fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike
from dgsplits.baselines.config.resolving import resolve, resolve_settings
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.config.spec import RunSpec
from dgsplits.baselines.methods.registry import running_own_code
from dgsplits.baselines.modeling.assembly import assemble_blank
from dgsplits.baselines.sweeps.disk import DiskEstimate
from dgsplits.baselines.sweeps.folders import SweepFolder
from dgsplits.baselines.sweeps.planning import PlannedRun, known_dataset_of, plan_with_release, unbuilt_facts
from dgsplits.baselines.training.fitting import make_step_rules
from dgsplits.baselines.training.run import check_loggers
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import Model
from dgsplits.errors import DgsplitsError, examples, reason_of
from dgsplits.release.pixels.lookup import find_images
from dgsplits.release.read import Release


@dataclass
class DryRun:
    folders: list[str]
    refused: dict[str, str] = field(default_factory=dict)  # each one's reason, by its folder
    disk: DiskEstimate = field(default_factory=DiskEstimate)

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
    """It fetches no weights and writes nothing. Without a built release, only the settings can be judged."""
    runs, opened = plan_with_release(file, release, settings)
    members = [member for run in runs for member in (*run.inner_runs, run)]
    found = DryRun([run.folder for run in members])
    folder = SweepFolder(Path(out).expanduser())
    rehearsal = _Rehearsal(images)
    for run in members:
        try:
            if opened:
                _judge(run, opened, folder, rehearsal, found.disk)
            else:
                _judge_unbuilt(run, rehearsal, found.disk)
        except DgsplitsError as error:
            found.refused[run.folder] = str(error)
    folder.refuse_conflicts()
    return found


def _judge(run: PlannedRun, release: Release, folder: SweepFolder, rehearsal: "_Rehearsal", disk: DiskEstimate) -> None:
    spec = resolve(release, run.config, run.method, run.before_selection(), run.labels)
    folder.has_room_for(run, spec)
    rehearsal.start(spec)
    embeddings = release.manifest.embeddings if spec.stored_embeddings() else None
    backbone = embeddings.width if embeddings else rehearsal.architecture(spec.settings)
    disk.add(spec.settings, backbone, len(release.classes(run.config)), len(release.table(run.config)))


def _judge_unbuilt(run: PlannedRun, rehearsal: "_Rehearsal", disk: DiskEstimate) -> None:
    known = known_dataset_of(run.config)
    kind = "cwdg" if run.settings["protocol"] == "cwdg" else "ipoop"
    facts = replace(unbuilt_facts(run.config), kind=kind)
    settings = resolve_settings(facts, run.method, run.before_selection())
    row_count = sum(filter(None, known.domains.values()))
    disk.add(settings, rehearsal.architecture(settings), max(2, len(known.classes)), row_count)


class _Rehearsal:
    """Starts one run of each kind, on a network with random weights, as far as its first step."""

    def __init__(self, images: PathLike | None) -> None:
        self.images = fspath(images) if images else None
        self.faults: dict[tuple[Any, ...], str | None] = {}
        self._load = lru_cache(maxsize=8)(_load_architecture)
        self._find_images = lru_cache(maxsize=1)(find_images)

    def architecture(self, settings: Settings) -> Model | None:
        return self._load(settings.backbone, settings.image_size)

    def start(self, spec: RunSpec) -> None:
        kind = (spec.config, spec.method.name, spec.labels["variant"])
        if kind not in self.faults:
            self.faults[kind] = self._fault(spec)
        if fault := self.faults[kind]:
            raise DgsplitsError(fault)

    def _fault(self, spec: RunSpec) -> str | None:
        try:
            check_loggers(spec.settings.report_to)
            if not (spec.settings.frozen or spec.release.manifest.images):
                self._find_images(spec.release, spec.config, self.images)
            with running_own_code([spec.method]):
                if built := assemble_blank(spec, lambda: self.architecture(spec.settings)):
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
