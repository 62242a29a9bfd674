"""Models by name, through the real client, from a Hub that lists no trees and a cache in any state."""

import shutil

import pytest
from huggingface_hub import constants, hf_hub_download
from transformers import AutoModel

from dgsplits import DgsplitsError
from dgsplits.encoders.load import load_model
from tests.release.conftest import hub as hub
from tests.support.hub import Repository, error

NAME = "lab/model"
SHARD = "model-00001-of-00002.safetensors"
OTHER_SHARD = "model-00002-of-00002.safetensors"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def folders(tmp_path_factory, tiny_siglip, tiny_open_clip, tiny_resnet):
    root = tmp_path_factory.mktemp("models")
    sharded = shutil.copytree(tiny_siglip, root / "sharded", ignore=shutil.ignore_patterns("*.safetensors"))
    size = (tiny_siglip / "model.safetensors").stat().st_size
    AutoModel.from_pretrained(tiny_siglip).save_pretrained(sharded, max_shard_size=int(size * 0.6))
    both = shutil.copytree(tiny_siglip, root / "both")
    shutil.copytree(tiny_open_clip, both, dirs_exist_ok=True)
    return {"siglip": tiny_siglip, "sharded": sharded, "both": both, "timm": tiny_resnet}


@pytest.fixture
def publish(hub, folders):
    hub.interfere = lambda request, serve: error(404) if "/tree/" in request.path else serve(request)
    repository = hub.repositories[f"models/{NAME}"] = Repository(private=False)

    def commit(kind, cached=()):
        made = repository.commit(files_in(folders[kind]) | {"pytorch_model.bin": b"a copy", "onnx/config.json": b""})
        for file in cached:
            hf_hub_download(NAME, file)
        return made

    return commit


def go_offline(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def refuse(hub, ending, reply):
    hub.interfere = lambda request, serve: reply if request.path.endswith(ending) else serve(request)


@pytest.mark.parametrize(
    ("kind", "cached"),
    [
        ("siglip", []),
        ("timm", []),
        ("siglip", ["config.json"]),
        ("siglip", ["config.json", "model.safetensors"]),
        ("sharded", ["config.json", SHARD]),
        ("both", ["config.json", "model.safetensors"]),
    ],
)
def test_any_cache_gives_the_model_of_the_folder_and_then_works_offline(
    hub, publish, folders, monkeypatch, kind, cached
):
    commit = publish(kind, cached)
    expected = {"name": NAME, "revision": commit, "weights_digest": load_model(folders[kind]).weights_digest}
    assert load_model(NAME).describe() == expected
    assert not [path for _, path in hub.log if path.endswith((".bin", "onnx/config.json"))]
    go_offline(monkeypatch)
    assert load_model(NAME).describe() == load_model(NAME, revision=commit).describe() == expected


def test_a_pinned_revision_outlasts_a_new_commit(publish, folders, monkeypatch):
    pinned = publish("siglip")
    newest = publish("sharded")
    assert load_model(NAME).revision == newest
    assert load_model(NAME, revision=pinned).weights_digest == load_model(folders["siglip"]).weights_digest
    go_offline(monkeypatch)
    assert (load_model(NAME).revision, load_model(NAME, revision=pinned).revision) == (newest, pinned)


def test_a_cut_download_spoils_neither_the_earlier_copy_nor_the_retry(hub, publish):
    earlier = publish("siglip")
    load_model(NAME)
    newest = publish("sharded")
    refuse(hub, OTHER_SHARD, error(503))
    with pytest.raises(DgsplitsError, match=f"{OTHER_SHARD} could not be downloaded: the Hub answers HTTP 503"):
        load_model(NAME)
    refuse(hub, "", None)
    assert load_model(NAME).revision == earlier
    hub.interfere = None
    assert load_model(NAME).revision == newest


def test_random_weights_download_none(hub, publish):
    publish("siglip")
    assert load_model(NAME, pretrained=False).weights_digest is None
    assert not [path for _, path in hub.log if path.endswith(".safetensors")]


@pytest.mark.parametrize(
    ("kind", "cached", "cause"),
    [
        ("siglip", [], "it is not in the cache"),
        ("siglip", ["config.json"], "lacks a weights file"),
        ("siglip", ["config.json", "model.safetensors"], "may be incomplete"),
        ("siglip", ["config.json", "model.safetensors", "preprocessor_config.json"], "no usable tokenizer"),
        ("sharded", ["config.json", "model.safetensors.index.json", SHARD], f"lacks '{OTHER_SHARD}'"),
        (
            "both",
            ["open_clip_config.json", "model.safetensors"],
            "may be incomplete .*(Missing key|ndim)",
        ),  # as open_clip 4 or 3 says
    ],
)
def test_offline_a_half_filled_cache_is_named_as_the_cause(publish, monkeypatch, kind, cached, cause):
    publish(kind, cached)
    go_offline(monkeypatch)
    with pytest.raises(DgsplitsError, match=rf"{cause}.*, and HF_HUB_OFFLINE is set\.$"):
        load_model(NAME).text.encode(["a cat"])


@pytest.mark.parametrize(
    ("ending", "reply", "cause"),
    [
        ("", None, "the Hub cannot be reached"),
        ("", error(404, "RepoNotFound"), "no model of that name"),
        ("", error(404, "RevisionNotFound"), "no revision main"),
        ("", error(429), "HTTP 429"),
        (".json", error(403, "GatedRepo"), "is gated"),
    ],
)
def test_a_failure_of_the_hub_is_named_and_not_blamed_on_the_name(hub, publish, ending, reply, cause):
    publish("siglip")
    refuse(hub, ending, reply)
    with pytest.raises(DgsplitsError, match=cause) as raised:
        load_model(NAME)
    assert "a Hub id such as" not in str(raised.value)


def test_a_file_of_weights_is_not_taken_for_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "best.pth").write_bytes(b"PK")
    with pytest.raises(DgsplitsError, match=r"--backbone runs/best\.pth: it is one file.*save_pretrained"):
        load_model("runs/best.pth", option="--backbone")
