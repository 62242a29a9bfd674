"""How much disk a sweep will need, worked out from its networks' shapes without fetching any weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from dgsplits._utils.cache_usage import size_text
from dgsplits.baselines.config.recipes import recipe_backbone, recipe_defaults
from dgsplits.baselines.config.request import validate
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.modeling.assembly import feature_width
from dgsplits.baselines.modeling.network import build_classifier
from dgsplits.baselines.sweeps.planning import PlannedRun, known_dataset_of
from dgsplits.encoders.load import load_model
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release

# Of a run's records and its two tables. Ids that compress badly take a few times as much.
_BYTES_OF_RECORDS = 10_000
_BYTES_PER_ROW = 5
# A checkpoint has the weights, Adam's two moments, the selected weights and an average, and the last one stays
# until the next is whole.
_COPIES_IN_CHECKPOINTS = 10


@dataclass
class DiskEstimate:
    """In bytes. `unmeasured` counts the runs of each backbone that could not be built."""

    weights: int = 0
    results: int = 0
    checkpoints: int = 0  # of the largest run, while it trains
    unmeasured: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        lines = [f"They leave about {size_text(self.weights)} of weights and {size_text(self.results)} of results."]
        if self.checkpoints:
            lines.append(f"While a run trains, its checkpoints take about {size_text(self.checkpoints)} more.")
        if self.weights > self.results:
            lines.append("To keep the predictions without the weights, add --set keep_weights=false.")
        for backbone, count in self.unmeasured.items():
            lines.append(f"This leaves out the weights of {count:,} run(s), since {backbone} cannot be loaded here.")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Dataset:
    known: str | None
    class_count: int
    row_count: int


def estimate_disk(runs: Sequence[PlannedRun], release: Release | None) -> DiskEstimate:
    """Without a `release`, the known datasets and the recipes' own backbones stand in for it."""
    estimate = DiskEstimate()
    sizes = _NetworkSizes(release)
    datasets = {config: _describe(config, release) for config in {run.config for run in runs}}
    for run in runs:
        dataset = datasets[run.config]
        settings = _network_settings(run, dataset, release)
        estimate.results += _BYTES_OF_RECORDS + _BYTES_PER_ROW * dataset.row_count
        size = sizes.of(settings, dataset.class_count)
        if size is None:
            estimate.unmeasured[settings.backbone] += 1
            continue
        estimate.checkpoints = max(estimate.checkpoints, _COPIES_IN_CHECKPOINTS * size)
        if settings.keep_weights:
            estimate.weights += size
    return estimate


def _describe(config: str, release: Release | None) -> _Dataset:
    if release is None:
        known = known_dataset_of(config)
        return _Dataset(known.name, max(2, len(known.classes)), sum(filter(None, known.domains.values())))
    dataset = release.dataset(config)
    return _Dataset(dataset.known, len(dataset.classes), len(release.table(config)))


def _network_settings(run: PlannedRun, dataset: _Dataset, release: Release | None) -> Settings:
    """Right in all that shapes the network. `resolve` would need the release, and take far longer."""
    recipe = run.settings.get("recipe", release.kind if release else "ipoop")
    scorer = release.manifest.model if release else None
    backbone = scorer.name if scorer else recipe_backbone(recipe, dataset.known)
    values: dict[str, Any] = {"recipe": recipe, "backbone": backbone}
    for part in parse_method(run.method).parts:
        values |= part.defaults(dataset.known, recipe)
    values |= run.settings
    asked = validate(Settings, values)
    of_recipe = recipe_defaults(recipe, dataset.known, asked.backbone, asked.frozen, run.settings.get("optimizer"))
    return validate(Settings, of_recipe | values)


class _NetworkSizes:
    def __init__(self, release: Release | None) -> None:
        self.manifest = release.manifest if release else None
        self.backbones: dict[tuple[str, int | None], tuple[int, int] | None] = {}
        self.heads: dict[tuple[Any, ...], int] = {}

    def of(self, settings: Settings, class_count: int) -> int | None:
        """The bytes of the weights that a run saves, but for any layers that its method adds."""
        backbone = self._backbone(settings)
        if backbone is None:
            return None
        size, width = backbone
        key = (width, class_count, settings.adapter, settings.bottleneck)
        if key not in self.heads:
            self.heads[key] = _bytes_of(build_classifier(None, settings, width, class_count))
        return self.heads[key] + (0 if settings.frozen else size)

    def _backbone(self, settings: Settings) -> tuple[int, int] | None:
        """Its bytes and the width of its features."""
        manifest = self.manifest
        is_scorer = manifest and manifest.model and manifest.model.name == settings.backbone
        if settings.frozen and is_scorer and manifest and manifest.embeddings:
            return 0, manifest.embeddings.width
        key = (settings.backbone, settings.image_size)
        if key not in self.backbones:
            self.backbones[key] = _measure(*key)
        return self.backbones[key]


def _measure(backbone: str, image_size: int | None) -> tuple[int, int] | None:
    try:
        model = load_model(backbone, pretrained=False, image_size=image_size)
        return _bytes_of(model.tower), feature_width(model, image_size or model.image_size)
    except DgsplitsError:  # listing the runs needs no model, and must work without a network
        return None


def _bytes_of(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in module.state_dict().values())
