"""The features of a release's images: those that it stores, or those that a model gives."""

from functools import cached_property
from os import fspath
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.building.features import load_embedder, release_embedder
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.release.write import Reader

if TYPE_CHECKING:
    from dgsplits.encoders.embed import Embedder


class ImageFeatures:
    """Those of `model`, or by default of the model that scored the release. Stored ones need no torch."""

    def __init__(self, release: Release, model: PathLike | None, option: str) -> None:
        if model is None and release.manifest.model is None:
            raise DgsplitsError(f"{release.name} was not scored by a model. Choose the features with {option}.")
        self.release = release
        self.other_model = None if model is None else fspath(model)
        self.option = option
        self.are_stored = model is None and release.has_embeddings

    @cached_property
    def embedder(self) -> "Embedder":
        if self.other_model is None:
            return release_embedder(self.release)
        return load_embedder(self.other_model, self.option)

    @property
    def model_name(self) -> str:
        recorded = self.release.manifest.model
        return recorded.name if recorded and self.are_stored else self.embedder.engine.model.name

    @property
    def weights_digest(self) -> str | None:
        recorded = self.release.manifest.model
        return recorded.weights_digest if recorded and self.are_stored else self.embedder.engine.model.weights_digest

    def of(self, config: str, rows: pl.DataFrame, read: Reader, title: str = "Encoding") -> np.ndarray:
        """Raw features for some rows of a config. `read` gives pixels, if they are needed."""
        if not self.are_stored:
            return self.embedder.all(rows["sha256"].to_list(), read, title)
        numbered = self.release.table(config).select("id").with_row_index("place")
        places = rows.select("id").join(numbered, on="id", maintain_order="left")["place"]
        return self.release.embeddings(config)[places.to_numpy()]
