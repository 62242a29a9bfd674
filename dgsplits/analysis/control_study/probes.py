"""One linear classifier on the scorer's features and on each control's. A file takes their answers to the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from dgsplits._utils.files import PathLike, json_digest, read_json, write_json
from dgsplits._utils.local_paths import without_path
from dgsplits.building.controls import ControlFeatures
from dgsplits.building.features import ReleaseFeatures
from dgsplits.errors import DgsplitsError
from dgsplits.release.pixels.lookup import temporary_pixels
from dgsplits.release.read import Release
from dgsplits.splits import control_learner


@dataclass(frozen=True)
class Probe:
    name: str
    kind: Literal["scorer", "control"]
    weights_digest: str | None
    predictions: list[str]  # for each row of the config's table, with its domain held out


class _ProbesFile(BaseModel):
    format: Literal[1]
    fitted_on: str
    probes: list[Probe]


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
            Probe(
                without_path(name),
                "control",
                control.settings.get("weights_digest"),
                predict(control.of(config, table, read)),
            )
            for name, control in loaded.items()
        ]
        if scorer:
            features = ReleaseFeatures(release, model).images(config, read)
            name = without_path(scorer.name, scorer.weights_digest)
            probes.insert(0, Probe(name, "scorer", scorer.weights_digest, predict(features)))
    return probes


def write_probes(release: Release, config: str, probes: list[Probe], path: Path) -> None:
    write_json(path, _ProbesFile(format=1, fitted_on=_identity(release, config), probes=probes).model_dump())


def read_probes(release: Release, file: PathLike) -> tuple[str, list[Probe]]:
    """The config that they were fitted on, and the probes. They never read a split, so they serve any."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise DgsplitsError(f"--controls {file} is not a file. `dgsplits analyze controls --out` writes one.")
    try:
        saved = _ProbesFile.model_validate(read_json(path))
    except ValidationError as error:
        raise DgsplitsError(f"--controls {file} is not what `dgsplits analyze controls --out` writes.") from error
    for config in release.configs if release.kind == "ipoop" else ():
        lengths = {len(probe.predictions) for probe in saved.probes}
        if saved.fitted_on == _identity(release, config) and lengths == {len(release.table(config))}:
            return config, saved.probes
    raise DgsplitsError(
        f"The controls in {file} do not fit {release.name}. They need an IP/OOP release with the images, labels, "
        "groups and scorer that they were fitted on."
    )


def _identity(release: Release, config: str) -> str:
    scorer = release.manifest.model
    rows = release.table(config).select("^(id|sha256|label|domain|group)$").to_dict(as_series=False)
    return json_digest([rows, scorer and (scorer.weights_digest or scorer.name)])
