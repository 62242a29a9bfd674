"""Pushing and reading packs with the real Hub client, against the stand-in."""

import shutil

import pytest
from huggingface_hub import constants

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import table
from dgsplits.results import check, push
from dgsplits.runs.packs import remote
from tests.results.conftest import RUN
from tests.support.hub import GUEST_TOKEN, READ_TOKEN
from tests.support.packs import edited, forged

NAME = "a-lab/toy-results"


def repository(hub):
    return hub.repositories[f"datasets/{NAME}"]


def test_two_packs_of_one_name_both_stay_and_give_one_table(hub, pack_of, runs, release, cli, monkeypatch):
    assert "(private): results/mine-" in cli("results", "push", pack_of("mine", "*/*/erm"), NAME).out
    first = repository(hub).head
    earlier = dict(repository(hub).files)
    second = pack_of("other", "*/*/coral")
    second = second.replace(second.with_stem("mine"))
    assert push(second, NAME).status == "added"
    assert earlier.items() < repository(hub).files.items()
    head = repository(hub).head
    assert push(second.rename(second.with_stem("again")), NAME).status == "already there"
    assert repository(hub).head == head
    assert {cell.method for cell in table(f"{NAME}@{first}").cells} == {"erm (frozen)"}
    methods = {"method_a": "coral", "method_b": "erm"}
    assert dgsplits.compare(release, NAME, NAME, **methods) == dgsplits.compare(release, runs, runs, **methods)
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        assert set(table(NAME).cells) == set(table(runs).cells)


def test_a_guest_opens_one_pull_request_which_can_be_checked(hub, pack_of, monkeypatch):
    push(pack_of("ann", "*/*/erm"), NAME, public=True)
    head = repository(hub).head
    monkeypatch.setenv("HF_TOKEN", GUEST_TOKEN)
    theirs = pack_of("bo", "*/*/coral")
    proposed = push(theirs, NAME)
    assert (proposed.status, proposed.pull_request) == ("proposed", f"{hub.url}/datasets/{NAME}/discussions/1")
    assert push(theirs, NAME) == proposed
    assert repository(hub).head == head and len(repository(hub).pull_requests) == 1
    assert (check(NAME).scored, check(f"{NAME}@refs/pr/1").scored) == (6, 12)


def test_a_guests_failed_upload_is_not_blamed_on_their_token(hub, pack_of, monkeypatch, tmp_path):
    push(pack_of("ann", "*/*/erm"), NAME, public=True)
    monkeypatch.setenv("HF_TOKEN", GUEST_TOKEN)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))

    def refuse_permits(request, serve):
        if "xet-write-token" not in request.path:
            return serve(request)
        return (400, {"error": "THE REASON"}, {}) if "create_pr" in request.query else (403, {"error": "No"}, {})

    hub.interfere = refuse_permits
    with pytest.raises(DgsplitsError, match="THE REASON"):
        push(pack_of("bo", "*/*/coral"), NAME)


def test_nothing_is_sent_that_would_harm_a_repository(hub, pack, release, tmp_path, monkeypatch):
    push(pack, NAME)
    dgsplits.push(release, "a-lab/release")
    hub.log.clear()
    changed = edited(pack, tmp_path / "edited.parquet", RUN, record=lambda r: r.update(all_accuracy=1.0))
    misfit = forged(pack, tmp_path / "misfit.parquet", record=lambda r: r["data"].update(split_digest="other"))
    for arguments, cause in [
        ((changed, NAME), "fails its check"),
        ((misfit, NAME), "would give no table"),
        ((pack, "a-lab/release"), "is a release"),
        ((pack, "no-slash"), "org/name"),
        ((tmp_path, NAME), "is not a pack"),
    ]:
        with pytest.raises(DgsplitsError, match=cause):
            push(*arguments)
    assert not [path for method, path in hub.log if method in ("POST", "PUT")]
    monkeypatch.setenv("HF_TOKEN", READ_TOKEN)
    with pytest.raises(DgsplitsError, match="No permission"):
        push(forged(pack, tmp_path / "other.parquet", record=lambda r: r.update(selected_step=0)), NAME)


def test_an_older_pack_with_a_secret_is_sent_only_once_it_is_cleaned(hub, pack, tmp_path):
    older = forged(pack, tmp_path / "older.parquet", record=lambda r: r["settings"].update({"erm.key": "hunter2"}))
    with pytest.raises(DgsplitsError, match=r"erm\.key"):
        push(older, NAME)
    assert not hub.repositories
    assert push(dgsplits.results.pack(older, older), NAME).status == "added"


def test_a_push_never_replaces_a_file(hub, pack, pack_of):
    path = push(pack, NAME).path
    repository(hub).commit(repository(hub).files | {path: pack_of("ann", RUN).read_bytes()})
    with pytest.raises(DgsplitsError, match="has another file"):
        push(pack, NAME)


def test_what_cannot_be_read_is_named_and_a_slip_stays_local(hub, pack, release, tmp_path, monkeypatch):
    push(pack, NAME)
    dgsplits.push(release, "a-lab/release")
    monkeypatch.setattr(remote, "MOST_FILE_BYTES", 11)
    hub.log.clear()
    for name, cause in [(NAME, "may have 11"), ("a-lab/release", "has no pack"), ("a-lab/none", "not a repository")]:
        with pytest.raises(DgsplitsError, match=cause):
            table(name)
    assert not [path for _, path in hub.log if "/resolve/" in path]
    hub.log.clear()
    monkeypatch.chdir(tmp_path)
    shutil.copytree(release.folder, "runs")
    for slip in ("runs/quik", "packs/mine.parquet"):
        with pytest.raises(DgsplitsError, match="There is no file or folder"):
            table(slip)
    assert not hub.log
