"""How much disk a sweep will need, worked out from its networks' shapes without fetching any weights."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from dgsplits._utils.cache_usage import size_text
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.assembly import feature_width
from dgsplits.baselines.modeling.network import build_classifier
from dgsplits.baselines.training.checkpoints import COPIES_IN_A_CHECKPOINT
from dgsplits.encoders.model import Model

# Of a run's records and its two tables. Ids that compress badly take a few times as much.
_BYTES_OF_RECORDS = 10_000
_BYTES_PER_ROW = 5
_COPIES_IN_CHECKPOINTS = 2 * COPIES_IN_A_CHECKPOINT  # the last one stays until the next is whole


@dataclass
class DiskEstimate:
    """In bytes. `unmeasured` counts the runs of each backbone that could not be built."""

    weights: int = 0
    results: int = 0
    checkpoints: int = 0  # of the largest run, while it trains
    unmeasured: Counter[str] = field(default_factory=Counter)
    _backbones: dict[tuple[str, int | None], tuple[int, int]] = field(default_factory=dict)
    _heads: dict[tuple[Any, ...], int] = field(default_factory=dict)

    def add(self, settings: Settings, backbone: Model | int | None, class_count: int, row_count: int) -> None:
        """`backbone` is its architecture, or the width of stored embeddings. Layers that a method adds do not count."""
        self.results += _BYTES_OF_RECORDS + _BYTES_PER_ROW * row_count
        if backbone is None:
            self.unmeasured[settings.backbone] += 1
            return
        tower_size, width = (0, backbone) if isinstance(backbone, int) else self._measure(backbone, settings)
        key = (width, class_count, settings.adapter, settings.bottleneck)
        if key not in self._heads:
            self._heads[key] = _bytes_of(build_classifier(None, settings, width, class_count))
        size = self._heads[key] + (0 if settings.frozen else tower_size)
        self.checkpoints = max(self.checkpoints, _COPIES_IN_CHECKPOINTS * size)
        if settings.keep_weights:
            self.weights += size

    def _measure(self, model: Model, settings: Settings) -> tuple[int, int]:
        """Its bytes, and the width of its features."""
        key = (settings.backbone, settings.image_size)
        if key not in self._backbones:
            width = feature_width(model, settings.image_size or model.image_size)
            self._backbones[key] = _bytes_of(model.tower), width
        return self._backbones[key]

    def __str__(self) -> str:
        lines = [f"They leave about {size_text(self.weights)} of weights and {size_text(self.results)} of results."]
        if self.checkpoints:
            lines.append(f"While a run trains, its checkpoints take about {size_text(self.checkpoints)} more.")
        if self.weights > self.results:
            lines.append("To keep the predictions without the weights, add --set keep_weights=false.")
        for backbone, count in self.unmeasured.items():
            lines.append(f"This leaves out the weights of {count:,} run(s), since {backbone} cannot be loaded here.")
        return "\n".join(lines)


def _bytes_of(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in module.state_dict().values())
