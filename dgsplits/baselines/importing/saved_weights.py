"""Predict from the weights that DomainBed's trainer saved, through the user's own checkout. Only this needs torch."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from PIL import ImageFile

from dgsplits._utils.files import PathLike, file_digest
from dgsplits.baselines.hosting.checkout import open_checkout, replaced
from dgsplits.baselines.hosting.downloads import without_pretrained_weights
from dgsplits.baselines.importing.datasets import SweptDataset, domain_folders
from dgsplits.baselines.importing.logs import Log
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.predictions import join
from dgsplits.metrics.probabilities import probabilities_of, softmax
from dgsplits.release.read import Release

_BATCH = 64  # as in DomainBed's evaluation, on which the algorithms that read a whole batch depend
_SAVED_KEYS = {"model_dict", "model_input_shape", "model_num_classes", "model_num_domains"}
# Drawn hyperparameters are NumPy numbers, under either of NumPy's module names.
_SCALAR = np.float64(0).__reduce__()[0]
_NUMBERS: list[Any] = [
    *((_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    np.dtype,
    *(type(np.dtype(kind)) for kind in (bool, np.int32, np.int64, np.float32, np.float64, str)),
]


class SavedWeights:
    def __init__(self, checkout: PathLike, images: PathLike, release: Release) -> None:
        self.images = Path(images).expanduser()
        if not self.images.is_dir():
            raise DgsplitsError(f"--images {images} is not a folder.")
        self.checkout = open_checkout(checkout)
        self.release = release
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self._predicted: dict[Path, pl.DataFrame] = {}

    def predict(self, path: Path, log: Log, dataset: SweptDataset) -> pl.DataFrame:
        """The target's rows, each with its `prediction` and the `part` of DomainBed's split that it is in."""
        if path not in self._predicted:
            saved = _load(path)
            with self.checkout.running(f"Predicting from {path}"), replaced(ImageFile, "LOAD_TRUNCATED_IMAGES", True):
                images = self._target_images(log, dataset)
                if len(images.classes) != saved["model_num_classes"]:
                    raise DgsplitsError(
                        f"{path} has {saved['model_num_classes']} classes, and {images.root} has {len(images.classes)}."
                    )
                parts = self._parts(log, len(images))
                files = [images.samples[place][0] for place in parts]
                given = pl.DataFrame({"sha256": map(file_digest, files), "path": files, "part": list(parts.values())})
                given = given.with_columns(id=self._ids(given, log, dataset))
                logits = _logits(self._algorithm(saved, log), images, list(parts), self.device)
            labels = np.array([images.samples[place][1] for place in parts])
            given = given.with_columns(
                pl.Series("prediction", images.classes).gather(logits.argmax(1)),
                *probabilities_of(softmax(logits), labels),
            )
            result = join(self.release, given, dataset.data["config"], "names", False, is_held_out=True)
            self._predicted[path] = result.read_rows().join(given.select("id", "part"), on="id", maintain_order="left")
        return self._predicted[path]

    def _target_images(self, log: Log, dataset: SweptDataset) -> Any:
        """In the order, and with the class numbers and the preprocessing, that its trainer had."""
        root, folders = domain_folders(self.images, log)
        if len(folders) != len(dataset.environments):
            raise DgsplitsError(
                f"--images must hold a folder for each of the {len(dataset.environments)} domains, as DomainBed reads "
                f"it, and {root} holds {examples(folder.name for folder in folders) or 'none'}."
            )
        reader = self.checkout.module("datasets").MultipleEnvironmentImageFolder
        return reader(str(root), list(log.held_out), False, log.hparams)[log.held_out[0]]

    def _parts(self, log: Log, count: int) -> dict[int, str]:
        """By each image's place, in the shuffled order of the split."""
        misc = self.checkout.module("lib.misc")
        seed = misc.seed_hash(log.arguments.trial_seed, log.held_out[0])
        out, rest = misc.split_dataset(range(count), int(count * log.arguments.holdout_fraction), seed)
        unlabelled, tested = misc.split_dataset(rest, int(len(rest) * log.arguments.uda_holdout_fraction), seed)
        splits = {"in": tested, "out": out, "uda": unlabelled}
        return {split[place]: name for name, split in splits.items() for place in range(len(split))}

    def _ids(self, files: pl.DataFrame, log: Log, dataset: SweptDataset) -> pl.Series:
        """By content, so that other images under the same names are not scored as the release's."""
        target = dataset.environments[log.held_out[0]]
        table = self.release.table(dataset.data["config"]).filter(domain=target)
        copy = pl.int_range(pl.len()).over("sha256")
        rows = table.select("id", "sha256", copy=copy)
        found = (
            files.with_row_index().sort("path").with_columns(copy=copy).join(rows, on=["sha256", "copy"], how="left")
        )
        if found["id"].has_nulls() or len(found) != len(table):
            raise DgsplitsError(
                f"--images has {len(files):,} images for {target}, and {self.release.name} has {len(table):,}, of "
                f"which {found['id'].count():,} are the same files. Give those that the sweep and the release used."
            )
        return found.sort("index")["id"]

    def _algorithm(self, saved: dict[str, Any], log: Log) -> Any:
        defaults = self.checkout.hparams_registry.default_hparams(log.arguments.algorithm, log.arguments.dataset)
        # A switch that the log lacks came later, and so was off.
        later = {key: False if isinstance(value, bool) else value for key, value in defaults.items()}
        shape = (saved["model_input_shape"], saved["model_num_classes"], saved["model_num_domains"])
        with without_pretrained_weights(self.checkout):  # they would be fetched only to be replaced
            algorithm = self.checkout.algorithm(log.arguments.algorithm)(*shape, later | log.hparams)
        algorithm.load_state_dict(saved["model_dict"])
        algorithm.to(self.device)
        algorithm.eval()
        return algorithm


def _load(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals(_NUMBERS):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, KeyError, IndexError) as error:
        raise DgsplitsError(
            f"{path} is damaged, or holds more than weights and plain values. A pickle's code is never run."
        ) from error
    if not isinstance(saved, dict) or not saved.keys() >= _SAVED_KEYS:
        raise DgsplitsError(f"{path} is not as DomainBed's trainer saves it, with {examples(sorted(_SAVED_KEYS))}.")
    return saved


@torch.no_grad()
def _logits(algorithm: Any, images: Any, order: list[int], device: str) -> np.ndarray:
    batches = []
    with torch.random.fork_rng():
        torch.manual_seed(0)  # MTL predicts at random
        for pixels, _ in torch.utils.data.DataLoader(images, _BATCH, sampler=order):
            batches.append(algorithm.predict(pixels.to(device)).float().cpu())
    return torch.cat(batches).numpy()
