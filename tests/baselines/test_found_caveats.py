"""Caveats that depend on what a method meets as it trains."""

import pytest

from dgsplits.baselines import train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods.objectives.masks import AndMask


def caveats(result):
    return {caveat["code"]: caveat for caveat in result["caveats"]}


@pytest.mark.parametrize("masks_all", [True, False])
def test_a_mask_that_passes_almost_nothing_is_recorded(masks_all, release, tmp_path, monkeypatch):
    if masks_all:
        monkeypatch.setattr(AndMask, "mask", lambda self, slopes: 0 * slopes[0])
    result = train(release, "andmask", tmp_path, target="art", frozen=True, steps=2)
    assert ("gradients_masked" in caveats(result)) == masks_all


def test_dfr_names_the_classes_that_no_validation_row_has(release, tmp_path):
    for seed in range(20):
        settings = {"target": "art", "frozen": True, "steps": 1, "validation_fraction": 0.04, "seed": seed}
        validated = set(resolve(release, None, "dfr", settings).rows.validation["label"])
        if len(validated) == 2:
            break
    result = train(release, "dfr", tmp_path, settings=settings | {"dfr.c": 1, "dfr.refits": 1})
    assert set(caveats(result)["unfitted_classes"]["names"]) == set(release.classes()) - validated
