"""One linear classifier on the scorer's features and on each control's. The last ones are kept for the report."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from dgsplits._utils.cache import Cache
from dgsplits._utils.files import PathLike
from dgsplits.building.controls import ControlFeatures
from dgsplits.building.features import ReleaseFeatures
from dgsplits.encoders import edges
from dgsplits.release.pixels import temporary_pixels
from dgsplits.release.read import Release
from dgsplits.splits import control_learner

_KEY = "probes"


@dataclass(frozen=True)
class Probe:
    name: str
    kind: Literal["scorer", "control"]
    weights_digest: str | None
    predictions: list[str]  # for each row of the config's table, with its domain held out


def fit_probes(
    release: Release, config: str, controls: Sequence[PathLike], images: PathLike | None, model: PathLike | None
) -> list[Probe]:
    """The scorer's comes first, where the release has one."""
    table = release.table(config)
    scorer = release.manifest.model
    loaded = {control.name: control for control in (ControlFeatures(name, scorer) for name in controls)}

    def predict(features: np.ndarray) -> list[str]:
        return control_learner.control_predictions(table, features)["prediction"].to_list()

    with temporary_pixels(release, images) as pixels:
        read = pixels[release.manifest.configs[config].dataset]
        probes = [
            Probe(name, "control", control.settings.get("weights_digest"), predict(control.of(config, table, read)))
            for name, control in loaded.items()
        ]
        if scorer:
            features = ReleaseFeatures(release, model).images(config, read)
            probes.insert(0, Probe(scorer.name, "scorer", scorer.weights_digest, predict(features)))
    _store(release, config).put({_KEY: json.dumps([asdict(probe) for probe in probes]).encode()})
    return probes


def last_probes(release: Release, config: str) -> list[Probe]:
    """Those last fitted on these images beside this scorer. They never read a split, so they serve any."""
    stored = _store(release, config).get([_KEY])
    return [Probe(**fields) for fields in json.loads(stored.get(_KEY, b"[]"))]


def _store(release: Release, config: str) -> Cache:
    scorer = release.manifest.model
    table = release.table(config)
    identity = {
        "probes of rows": release.dataset(config).rows_digest,
        "groups": table["group"].to_list() if "group" in table else None,
        "scorer": scorer and (scorer.name, scorer.weights_digest),
        "settings": [control_learner.SETTINGS, edges.SETTINGS],
    }
    return Cache("embeddings", identity)
