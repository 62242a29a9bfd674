"""The real Hub clients, against the stand-in."""

import json
import shutil

import pytest
from huggingface_hub import constants

import dgsplits
from dgsplits import DgsplitsError
from tests.support.hub import READ_TOKEN, TOKEN, error
from tests.support.processes import run_python

NAME = "dgsplits/domainbed-ipoop"


def remote(hub):
    return hub.repositories[f"datasets/{NAME}"]


def writes(hub):
    return [path for method, path in hub.log if method in ("POST", "PUT")]


@pytest.fixture
def second(release, tmp_path):
    return dgsplits.resplit(release, tmp_path / "second", thresholds="quantile")


def test_each_version_loads_its_own_rows(hub, tree, tiny_siglip, tmp_path, cli, monkeypatch):
    first = dgsplits.build(f"pacs={tree}", tmp_path / "v1", model=tiny_siglip, thresholds="none,1,none")
    assert "v1.0.0 (private): published" in cli("push", first, NAME).out
    cli("resplit", f"{NAME}@1.0.0", "--out", tmp_path / "v2", "--thresholds", "quantile")
    cli("push", tmp_path / "v2", NAME)
    cli("push-metric", "dgsplits/ipoop_accuracy", "--public")
    code = f"""
import datasets, evaluate, json, sys, dgsplits
datasets.config.USE_PARQUET_EXPORT = False
counts = [len(datasets.load_dataset({NAME!r}, "pacs", revision=tag)["oop"]) for tag in ("v1.0.0", "v1.1.0")]
counts.append(len(list(datasets.load_dataset({NAME!r}, revision="v1.1.0", split="oop", streaming=True))))
counts.append(len(dgsplits.cwdg("hf:{NAME}@v1.0.0", {str(tmp_path / "from_hub")!r}).table()))
sys.modules["dgsplits"] = None
metric = evaluate.load("dgsplits/ipoop_accuracy", revision="main")
print(json.dumps([counts, metric.compute(predictions=[1, 0], references=[1, 1], domains=["a", "a"])["all_accuracy"]]))
"""
    assert json.loads(run_python("-c", code).stdout) == [[90, 13, 13, 90], 0.5]
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        hub.log.clear()
        assert [len(dgsplits.load(f"{NAME}@{version}", "pacs")["oop"]) for version in ("1.0.0", "v1.1.0")] == [90, 13]
        assert bool(hub.log) != offline
    assert "cannot be reached" in cli("verify", f"{NAME}@3.0.0", fails=True).err


def test_a_published_version_never_changes(hub, release, second, tmp_path):
    assert dgsplits.push(release, NAME, dry_run=True).uploaded and not writes(hub)
    dgsplits.push(release, NAME)
    assert len(remote(hub).commits) == 2 and len(hub.large_files) == 3
    hub.log.clear()
    assert dgsplits.push(release, NAME).status == "already published"
    for version, cause in (("1.0.0", "never changes"), ("1.0.1", "patch version"), ("0.9.0", "already at v1.0.0")):
        with pytest.raises(DgsplitsError, match=cause):
            dgsplits.push(dgsplits.resplit(release, tmp_path / "other", version=version), NAME)
    assert not writes(hub)
    assert dgsplits.push(second, NAME).deleted == ["data/toys/dropped-00000.parquet"]
    patch = dgsplits.resplit(second, tmp_path / "patch", thresholds="quantile", version="1.1.1")
    assert dgsplits.push(patch, NAME).uploaded == ["release.json", "README.md"]


def test_a_push_cut_off_at_any_request_is_finished_by_the_next(hub, release, second):
    dgsplits.push(release, NAME)
    before, old_files = len(hub.log), dict(remote(hub).files)
    saved = (dict(hub.large_files), remote(hub).head)
    dgsplits.push(second, NAME)
    requests, new_files = len(hub.log) - before, dict(remote(hub).files)
    for cut, is_served in [(cut, is_served) for cut in range(1, requests + 1) for is_served in (False, True)]:
        hub.large_files, remote(hub).head = dict(saved[0]), saved[1]
        del remote(hub).tags["v1.1.0"]
        hub.log.clear()

        def drop(request, serve_it, cut=cut, is_served=is_served):
            if len(hub.log) < cut:
                return serve_it(request)
            if len(hub.log) == cut and is_served:
                serve_it(request)
            return None

        hub.interfere = drop
        with pytest.raises(DgsplitsError, match="again"):
            dgsplits.push(second, NAME)
        assert (
            remote(hub).files in (old_files, new_files) and remote(hub).commits[remote(hub).tags["v1.0.0"]] == old_files
        )
        hub.interfere = None
        dgsplits.push(second, NAME)
        assert remote(hub).commits[remote(hub).tags["v1.1.0"]] == new_files


def test_someone_elses_commit_and_files_are_safe(hub, release, second):
    dgsplits.push(release, NAME)

    def race(request, serve_it):
        if "/commit/" in request.path:
            remote(hub).commit({"theirs.txt": b"work"})
        return serve_it(request)

    hub.interfere = race
    for cause in ("changed by someone else", "would delete its files"):
        with pytest.raises(DgsplitsError, match=cause):
            dgsplits.push(second, NAME)
    assert list(remote(hub).files) == ["theirs.txt"]


def test_pixels_go_public_only_after_their_terms(hub, release, tmp_path, cli):
    assert "terms" in cli("push", release, NAME, "--public", fails=True).err and not writes(hub)
    bare = dgsplits.resplit(release, tmp_path / "bare", store_images=False)
    assert dgsplits.push(bare, "org/bare", public=True).public and not hub.repositories["datasets/org/bare"].private
    with pytest.raises(DgsplitsError, match="is public"):
        dgsplits.push(dgsplits.resplit(release, tmp_path / "later", version="2.0.0"), "org/bare")
    dgsplits.push(release, NAME)
    assert "images of version 1.0.0" in cli("push", bare, NAME, "--public", fails=True).err
    assert remote(hub).private
    assert "terms" in cli("push", bare, NAME, "--public", "--yes").err
    assert not remote(hub).private


def test_each_refusal_has_its_message_and_no_token(hub, release, second, release_copy, monkeypatch, cli, tmp_path):
    dgsplits.push(release, NAME)
    assert "no version 9.9.9" in cli("verify", f"{NAME}@9.9.9", fails=True).err
    for token, cause in (
        ("", "No Hugging Face token"),
        (READ_TOKEN, "No permission"),
        ("hf_expired", "does not accept"),
    ):
        monkeypatch.setenv("HF_TOKEN", token)
        message = cli("push", second, NAME, fails=True).err
        assert cause in message and "hf_" not in message
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.interfere = lambda request, serve_it: error(429)
    assert "rate limit" in cli("push", second, NAME, fails=True).err
    shutil.rmtree(release_copy / "data")
    assert "not sound" in cli("push", release_copy, NAME, fails=True).err
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def refuse(part, reply):
    return lambda request, serve_it: reply if part in request.path else serve_it(request)


@pytest.mark.parametrize(
    ("part", "reply", "advice"),
    [
        ("validate-yaml", (400, {"errors": [{"message": "THE REASON"}]}, {}), "Mend it in README.md"),
        ("/commit/", (403, {"error": "THE REASON: storage limit reached"}, {}), "no room"),
        ("/commit/", (422, {"error": f"THE REASON\x1b[2J {TOKEN}"}, {}), "refuses this request"),
        (
            "/batch",
            (200, {"objects": [{"oid": "0", "size": 1, "error": {"message": "THE REASON", "code": 413}}]}, {}),
            "",
        ),
    ],
)
def test_the_hubs_own_reason_is_passed_on(hub, release, cli, part, reply, advice):
    hub.interfere = refuse(part, reply)
    message = cli("push", release, NAME, fails=True).err.partition("error: ")[2]  # after the progress bars
    assert "THE REASON" in message and advice in message
    assert not any(misleading in message for misleading in ("again", "token", TOKEN, "\x1b"))


def test_xets_reason_is_passed_on(hub, release, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    hub.interfere = refuse("xet-write-token", (403, {"error": "Your storage quota is used up"}, {}))
    message = cli("push", release, NAME, fails=True).err
    assert "no room" in message and "Your storage quota is used up" in message


def test_a_public_push_needs_no_private_storage(hub, release, tmp_path):
    bare = dgsplits.resplit(release, tmp_path / "bare", store_images=False)
    hub.has_private_storage = False
    with pytest.raises(DgsplitsError, match="no room"):
        dgsplits.push(bare, NAME)
    for repository in (NAME, "org/new"):
        assert dgsplits.push(bare, repository, public=True).status == "published"
        assert not hub.repositories[f"datasets/{repository}"].private


def test_pixels_of_a_push_that_was_never_tagged_need_their_terms_too(hub, release, tmp_path):
    dgsplits.push(release, NAME)
    remote(hub).tags.clear()
    with pytest.raises(DgsplitsError, match=r"images of version 1\.0\.0"):
        dgsplits.push(dgsplits.resplit(release, tmp_path / "bare", store_images=False), NAME, public=True)
    assert remote(hub).private


def test_embeddings_are_pushed_and_fetched(hub, release, tmp_path):
    local = dgsplits.resplit(release, tmp_path / "out", embeddings=True, store_images=False)
    assert "classes/toys.parquet" in dgsplits.push(local, NAME).uploaded
    fetched = dgsplits.Release(f"{NAME}@1.1.0")
    assert (fetched.class_embeddings()[0] == local.class_embeddings()[0]).all()
    assert (fetched.embeddings() == local.embeddings()).all()


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_missing_folder_is_not_blamed_on_the_token(status, hub, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.interfere = lambda request, serve_it: error(status, "RepoNotFound" if status == 404 else None)
    first, rest = cli("verify", "releases/pacs", fails=True).err.split("\n", 1)
    assert first.endswith("There is no folder releases/pacs. Check the path.")
    of_runs = cli("baselines", "table", "runs/first", fails=True).err
    assert "not a repository that you can see" in rest and "No permission" not in rest + of_runs


def test_a_bad_token_is_still_named_when_reading(hub, cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "does not accept your token" in cli("baselines", "table", "my-lab/results", fails=True).err
