"""Sweep files as people write and edit them, and users' names that look like ours."""

import threading

import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import load_run, plan, sweep, table, train
from dgsplits.baselines.sweeps import execute
from dgsplits.baselines.training.claims import locked
from tests.support.data import make_tree, put
from tests.support.sweeps import QUICK, sweep_file

ALIASES = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.fixture(scope="module")
def odd(tmp_path_factory, tiny_siglip):
    root = tmp_path_factory.mktemp("odd")
    domains = ["007", "7", "none", "no", "a,b"]
    return dgsplits.build(make_tree(root / "data", domains, count=2), root / "release", model=tiny_siglip)


def written(folder, release, text):
    return put(folder / "sweep.yaml", f"release: {release.name}\nmethods: [erm]\n{text}".encode())


def test_names_stay_as_they_are_written(odd, tmp_path):
    text = "targets: [007, no, none]\nvariants: {01: {sources: [7]}}\nsettings: {weight-decay: 1e-3}"
    runs = plan(written(tmp_path, odd, text))
    assert [run.settings["target"] for run in runs] == ["007", "no", "none"]
    assert (runs[0].labels["variant"], runs[0].settings["sources"]) == ("01", ["7"])


@pytest.mark.parametrize("name", ["none", "a,b"])
def test_a_domain_is_chosen_by_its_name_whatever_that_is(odd, name, tmp_path):
    assert train(odd, "erm", tmp_path / "a", target="7", sources=name, **QUICK)["data"]["sources"] == [name]
    assert list(train(odd, "erm", tmp_path / "b", target=name, **QUICK)["domains"]) == [name]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seeds: [0]\nseeds: [1]", "line 4: 'seeds' is also on line 3"),
        ("settings: {lr: 0.1, lr: 0.2}", "'lr' is also on line"),
        ("settings: {weight_decay: 0, weight-decay: 1}", "given twice"),
        (ALIASES, "aliases expanded"),
        ("settings: &s {a: *s}", "aliases expanded"),
        ("title: " + "[" * 50_000, "nests deeper"),
        ("draws: 100000000", "draws: .* 1000"),
        (f"draws: 1000\nseeds: {list(range(5000))}", "over 100,000 runs"),
        ("#" * 300_000, "256 KiB"),
    ],
    ids=range(9),
)
def test_a_file_that_would_mislead_or_run_away_is_refused(text, cause, release, tmp_path):
    with pytest.raises(DgsplitsError, match=cause):
        plan(written(tmp_path, release, text))


def test_an_edited_file_fails_before_anything_is_trained(release, tmp_path):
    sweep(sweep_file(tmp_path, release, targets=["art"]), tmp_path / "out")
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.json")}
    edits = [{"settings": QUICK | {"lr": 0.5}}, {"draws": 2}, {"selection": "leave-one-domain-out"}]
    for edit in edits:
        with pytest.raises(DgsplitsError, match=r"with other settings|not those that this sweep would train"):
            sweep(sweep_file(tmp_path, release, targets=["toon", "art"], **edit), tmp_path / "out")
    assert {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.json")} == before
    grown = sweep(sweep_file(tmp_path, release, targets=["toon", "art"]), tmp_path / "out")
    assert (len(grown.finished), len(grown.skipped)) == (1, 1)


def test_two_sweeps_in_one_folder_share_the_work(release, tmp_path, monkeypatch):
    file = sweep_file(tmp_path, release, targets=["art", "toon"])
    held = tmp_path / "out" / "toys" / "art" / "erm" / "seed-0"
    is_held, may_end = threading.Event(), threading.Event()

    def the_other_sweep():
        with locked([held]):
            is_held.set()
            may_end.wait()
            for path in (tmp_path / "theirs").glob("[!.]*"):
                path.rename(held / path.name)

    train(release, "erm", tmp_path / "theirs", target="art", **QUICK)
    monkeypatch.setattr(execute.logger, "info", lambda message, *rest: message.startswith("Waiting") and may_end.set())
    threading.Thread(target=the_other_sweep, daemon=True).start()
    is_held.wait()
    result = sweep(file, tmp_path / "out")
    assert (result.finished, result.skipped, result.failed) == (["toys/toon/erm/seed-0"], ["toys/art/erm/seed-0"], {})


def test_a_second_file_does_not_hide_the_first_ones_missing_runs(release, tmp_path):
    first = sweep_file(tmp_path, release, methods=["attn-tune"], targets=["art"]).rename(tmp_path / "first.yaml")
    assert sweep(first, tmp_path / "out").failed
    sweep(sweep_file(tmp_path, release, targets=["art"]), tmp_path / "out")
    assert table(tmp_path / "out").missing == ["toys/art/attn-tune/seed-0"]


def test_inner_runs_share_the_outer_runs_steps_when_length_is_in_epochs(tmp_path, tiny_siglip):
    root = make_tree(make_tree(tmp_path / "data", ["a", "b"], count=2), ["c"], count=5)
    made = dgsplits.build(root, tmp_path / "release", model=tiny_siglip)
    settings = {"frozen": True, "recipe": "cwdg", "validation_fraction": 0.2}
    file = sweep_file(tmp_path, made, targets=["a"], settings=settings, selection="leave-one-domain-out")
    assert not sweep(file, tmp_path / "out").failed
    grids = [
        [entry["step"] for entry in load_run(path.parent).result["history"]] for path in tmp_path.rglob("result.json")
    ]
    assert len(grids) == 3 and grids[0] == grids[1] == grids[2]
