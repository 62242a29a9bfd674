"""`make reproduce`, for a few steps of a tiny network."""

import re
import shutil

import pytest

import dgsplits
from benchmarks import reproduce
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.sweeps.planning import plan_with_release
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.record import EXECUTION_KEYS
from tests.support.mirror import mirror_of, pacs_tree

TINY = {"steps": 3, "eval_every": 1, "batch_size": 4, "image_size": 32, "workers": 0}


@pytest.mark.parametrize(("table", "pack"), [("resnet50", "pacs-resnet50"), ("siglip", "pacs-siglip-tuned")])
def test_the_sweep_files_give_the_runs_of_the_built_in_packs(table, pack):
    runs, release = plan_with_release(reproduce.TABLES[table].sweep, None, {"precision": "bf16"})
    stored = {
        (run.record.method, run.record.settings.target): run.record for run in gather_runs(f"{pack}-results").runs
    }
    assert {(run.method, run.settings["target"]) for run in runs} == set(stored)
    assert {run.method for run in runs} == set(reproduce.TABLES[table].accuracies)
    for run in {run.method: run for run in runs}.values():
        recorded = stored[run.method, run.settings["target"]].settings.model_dump(exclude={"overlap", *EXECUTION_KEYS})
        assert resolve(release, run.config, run.method, run.settings).flat_settings().items() >= recorded.items()


def printed_rows(text, methods):
    lines = re.sub(r" †[\d,]+", "", text).splitlines()
    return {words[0]: words for words in map(str.split, lines) if words and words[0] in methods}


def test_it_fetches_the_images_prints_beside_the_published_and_resumes(tiny_resnet, tmp_path, capsys, empty_cache):
    images = pacs_tree(tmp_path / "pacs")
    release = dgsplits.cwdg(images, tmp_path / "release", store_images=False)
    settings = TINY | {"backbone": tiny_resnet, "protocol": "leave-one-domain-out"}
    arguments = [f"--out={tmp_path}", f"--release={release.folder}", "--seeds=1"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]

    with mirror_of(images):
        reproduce.main(arguments)
    first = capsys.readouterr().out
    cells = dgsplits.baselines.table(tmp_path / "resnet50" / "pack.parquet").cells
    means = {cell.method: f"{100 * cell.mean:.1f}" for cell in cells if not cell.domain}
    rows = printed_rows(first, means)
    assert [rows[method][-1] for method in ("erm", "swad")] == ["85.5", "88.1"]
    assert all(rows[method][-2] == mean for method, mean in means.items())
    assert "These runs depart from" in first and "steps=3" in first

    shutil.rmtree(next(tmp_path.glob("resnet50/runs/*/sketch/swad")))
    reproduce.main(arguments)
    resumed = first.replace("8 runs finished, 0 were", "1 runs finished, 7 were")
    assert capsys.readouterr().out == resumed != first


def test_the_cwdg_table_is_on_the_papers_assignment(tiny_siglip, tiny_resnet, tmp_path, capsys, monkeypatch):
    images = pacs_tree(tmp_path / "pacs")
    scored = dgsplits.build(images, tmp_path / "scored", model=tiny_siglip, thresholds="matched", store_images=False)
    monkeypatch.setattr(reproduce, "RELEASE", scored)
    settings = [f"--set={key}={value}" for key, value in (TINY | {"backbone": tiny_resnet}).items()]
    reproduce.main(["cwdg", f"--out={tmp_path}", f"--images={images}", "--seeds=1", *settings])
    rows = printed_rows(capsys.readouterr().out, ("erm", "grl", "idfm"))
    assert {method: row[-1] for method, row in rows.items()} == {"erm": "79.6", "grl": "86.2", "idfm": "88.8"}
    assert {run.record.data.assignment for run in gather_runs(tmp_path / "cwdg" / "pack.parquet").runs} == {"paper-1"}


def test_other_images_than_those_of_pacs_are_refused_before_any_run(tree, tiny_resnet, tmp_path):
    with pytest.raises(SystemExit, match="lacks 9,991 of the 9,991 images"):
        reproduce.main([f"--images={tree}", f"--out={tmp_path / 'runs'}", f"--set=backbone={tiny_resnet}"])
    assert not (tmp_path / "runs").exists()
