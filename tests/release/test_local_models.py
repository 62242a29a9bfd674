"""A release holds no path to its model, and finds the model all the same."""

import json

import pytest

import dgsplits
from dgsplits import DgsplitsError, Release
from dgsplits._utils.files import write_json
from dgsplits.building.features import release_embedder
from dgsplits.release.card import render_card


def test_only_the_machine_that_wrote_it_knows_the_path(release, tiny_siglip, empty_cache, tmp_path, monkeypatch):
    stored = json.loads((release.folder / "release.json").read_text())["model"]["name"]
    assert stored.startswith("siglip-") and Release(release.folder).manifest.model.name == str(tiny_siglip)
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "elsewhere")
    theirs = Release(release.folder)
    assert theirs.manifest.model.name == stored
    with pytest.raises(DgsplitsError, match="--model"):
        release_embedder(theirs)
    assert (
        release_embedder(theirs, str(tiny_siglip)).engine.model.weights_digest == theirs.manifest.model.weights_digest
    )


def test_an_older_release_is_pushed_without_its_paths(hub, release, release_copy, home):
    write_json(release_copy / "release.json", release.manifest.model_dump(mode="json"))
    (release_copy / "README.md").write_text(render_card(release.manifest, {"toys": release.table()}), "utf-8")
    assert home.name in (release_copy / "README.md").read_text("utf-8")
    dgsplits.push(release_copy, "a-lab/old")
    sent = hub.repositories["datasets/a-lab/old"].files
    assert all(sent[name] == (release.folder / name).read_bytes() for name in ("README.md", "release.json"))
    assert dgsplits.push(release_copy, "a-lab/old").status == "already published"
