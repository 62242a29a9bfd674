"""A release's embeddings: those that it stores, or else those that its model gives."""

from collections.abc import Mapping
from functools import cached_property
from os import fspath
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.errors import DgsplitsError
from dgsplits.release.manifest import Manifest, ModelInfo, SelfCheckInfo
from dgsplits.release.read import Release
from dgsplits.release.write import Reader

if TYPE_CHECKING:
    from dgsplits.encoders.embed import Embedder
    from dgsplits.encoders.model import Model


class ReleaseFeatures:
    """Torch and the model are loaded only when something that the release does not store is asked for.

    `location` is another place to find the same weights.
    """

    def __init__(self, release: Release, location: PathLike | None = None) -> None:
        self.release = release
        self.location = fspath(location) if location else None

    @cached_property
    def embedder(self) -> "Embedder":
        return release_embedder(self.release, self.location)

    def images(self, config: str | None, read: Reader) -> np.ndarray:
        """Raw float32 embeddings, a row for each of `release.table(config)`. `read` gives pixels, if needed."""
        if self.release.has_embeddings:
            return self.release.embeddings(config)
        digests = self.release.table(config)["sha256"].to_list()
        return self.embedder.all(digests, read, f"Encoding {self.release.config_name(config)}")

    def classes(self, manifest: Manifest, dataset: str) -> tuple[np.ndarray, float]:
        """Unit class embeddings under the prompts and wording of `manifest`, and the logit scale."""
        has_same_prompts = manifest.prompt == self.release.manifest.prompt
        has_same_wording = manifest.datasets[dataset].wording == self.release.dataset(dataset).wording
        if self.release.has_embeddings and has_same_prompts and has_same_wording:
            return self.release.class_embeddings(dataset)
        return embed_classes(self.embedder.engine.model, manifest, dataset)


def embed_classes(model: "Model", manifest: Manifest, dataset: str) -> tuple[np.ndarray, float]:
    from dgsplits.encoders.prompts import class_embeddings

    info = manifest.datasets[dataset]
    texts = class_embeddings(model, info.classes, manifest.prompt, info.wording)
    assert model.text
    return texts, model.text.logit_scale


def describe_model(model: "Model") -> ModelInfo:
    return ModelInfo(
        **model.describe(),
        image_size=model.image_size,
        mean=list(model.mean),
        std=list(model.std),
        is_clip_vit_b16=_is_clip_vit_b16(model),
    )


def record_encoding(
    manifest: Manifest, embedder: "Embedder", tables: Mapping[str, pl.DataFrame], pixels: Mapping[str, Reader]
) -> None:
    """Say in the manifest how the images of `tables` were encoded, and what the self-check found."""
    from dgsplits.encoders.self_check import TOLERANCES

    differences = []
    for name, table in tables.items():
        differences += embedder.differences(table["sha256"].to_list(), pixels[name])
    manifest.precision = embedder.engine.precision
    manifest.preprocessing = embedder.engine.identity()["preprocessing"]
    manifest.self_check = SelfCheckInfo(
        images=len(differences), largest_difference=max(differences), tolerance=TOLERANCES[manifest.precision]
    )


def _is_clip_vit_b16(model: "Model") -> bool:
    """Told by the layer that embeds the patches, in any library. SigLIP's has the same shape, but also a bias."""
    from torch import nn

    patches = next((layer for layer in model.tower.modules() if isinstance(layer, nn.Conv2d)), None)
    return patches is not None and patches.weight.shape == (768, 3, 16, 16) and patches.bias is None


def load_embedder(model: str, option: str = "--model") -> "Embedder":
    from dgsplits.encoders.embed import Embedder
    from dgsplits.encoders.engine import Engine
    from dgsplits.encoders.load import load_model

    return Embedder(Engine(load_model(model, option=option)))


def release_embedder(release: Release, location: str | None = None) -> "Embedder":
    """The model that scored a release, loaded again. `location` is another place to find the same weights."""
    recorded = release.manifest.model
    if recorded is None:
        raise DgsplitsError(
            f"{release.name} was not scored by a model. Make it with `dgsplits build`, or name a model."
        )
    from dgsplits.encoders.embed import Embedder
    from dgsplits.encoders.engine import Engine
    from dgsplits.encoders.load import load_model
    from dgsplits.encoders.precision import usable_precisions

    model = load_model(location) if location else load_model(recorded.name, revision=recorded.revision)
    if model.weights_digest != recorded.weights_digest:
        raise DgsplitsError(
            f"{model.name} does not have the weights that scored {release.name}. Give them with --model."
        )
    precision = release.manifest.precision
    return Embedder(Engine(model, precision if precision in usable_precisions() else "fp32"))
