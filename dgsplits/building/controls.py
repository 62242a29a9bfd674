"""What `--control` names: edge histograms or a frozen backbone, and the column that a controlled split stores."""

from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits._utils.local_paths import without_path
from dgsplits.building.features import load_embedder
from dgsplits.encoders import edges
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import Manifest, ModelInfo
from dgsplits.release.write import Reader
from dgsplits.splits import control_learner
from dgsplits.splits.rule import CONTROL_MARGIN, EDGES

if TYPE_CHECKING:
    from dgsplits.encoders.embed import Embedder

CONTROL = "control"  # its key in `Manifest.methods`


class ControlFeatures:
    """A model is loaded at once, so that a wrong name fails before any long work."""

    def __init__(self, control: PathLike, scorer: ModelInfo | None) -> None:
        self._embedder: Embedder | None = None
        self.settings: dict[str, Any] = {"name": EDGES, **edges.SETTINGS}
        if control == EDGES:
            return
        try:
            self._embedder = load_embedder(fspath(control), "--control")
        except DgsplitsError as error:
            raise DgsplitsError(f"{error} --control {EDGES} needs no model.") from error
        model = self._embedder.engine.model
        if scorer and model.weights_digest == scorer.weights_digest:
            raise DgsplitsError(
                f"--control {control} is the model that scored the images, and cannot be its own control. "
                f"Give {EDGES}, or a model with other pretraining."
            )
        self.settings = {key: value for key, value in model.describe().items() if value} | {"pixels": model.image_size}

    @property
    def name(self) -> str:
        return self.settings["name"]

    def of(self, dataset: str, table: pl.DataFrame, read: Reader) -> np.ndarray:
        features = self._embedder.all if self._embedder else edges.edge_features
        return features(table["sha256"].to_list(), read, f"Encoding {dataset} for the control {self.name}")


def add_control_margins(
    manifest: Manifest, tables: dict[str, pl.DataFrame], pixels: Mapping[str, Reader], control: ControlFeatures
) -> str:
    """Change `manifest` and `tables` in place, and give the name that the control is recorded under."""
    for name, table in tables.items():
        margins = control_learner.control_margins(table, control.of(name, table, pixels[name]))
        tables[name] = table.with_columns(pl.Series(CONTROL_MARGIN, margins))
    manifest.methods[CONTROL] = control.settings | control_learner.SETTINGS
    return control.name


def stored_control(manifest: Manifest, control: PathLike) -> str | None:
    """The recorded name of `control`, if the release holds its margins. The model need not be at hand."""
    stored = manifest.methods.get(CONTROL, {}).get("name")
    spellings = (fspath(control), str(Path(control).expanduser().resolve()))
    return stored if stored and without_path(stored) in map(without_path, spellings) else None
