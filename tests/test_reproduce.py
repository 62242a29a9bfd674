"""`make reproduce`, for a few steps of a tiny network."""

import shutil

import pytest

import dgsplits
from benchmarks import reproduce
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.sweeps.planning import plan_with_release
from tests.support.data import make_tree

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")


def test_the_runs_have_the_settings_of_the_published_ones():
    runs, release = plan_with_release(reproduce.SWEEP, None, None)
    assert {(run.method, run.settings["target"], run.settings["seed"]) for run in runs} == {
        (method, target, seed) for method in ("erm", "swad") for target in DOMAINS for seed in range(3)
    }
    shared = {"backbone": "timm/resnet50.tv_in1k", "lr": 5e-5, "batch_size": 32, "steps": 5000, "frozen": False}
    for run in {run.method: run for run in runs}.values():
        spec = resolve(release, run.config, run.method, run.settings)
        assert spec.settings.model_dump().items() >= shared.items()
        assert (spec.settings.selection, spec.settings.eval_every) == (
            "validation",
            {"erm": 300, "swad": 100}[run.method],
        )
        assert len(spec.rows.train) + len(spec.rows.validation) + len(spec.rows.test) == 9991


def test_it_prints_beside_the_published_resumes_and_leaves_a_pack(tiny_resnet, tmp_path, monkeypatch, capsys):
    one_seed = tmp_path / reproduce.SWEEP.name
    one_seed.write_text(reproduce.SWEEP.read_text().replace("[0, 1, 2]", "[0]"))
    monkeypatch.setattr(reproduce, "SWEEP", one_seed)
    images = make_tree(tmp_path / "images", DOMAINS, count=3)
    release = dgsplits.cwdg(images, tmp_path / "release", store_images=False)
    out = tmp_path / "runs"
    settings = {"backbone": tiny_resnet, "protocol": "leave-one-domain-out", "steps": 3, "eval_every": 1}
    settings |= {"batch_size": 2, "image_size": 32, "workers": 0}
    arguments = [str(images), f"--out={out}", f"--release={release.folder}"]
    arguments += [f"--set={key}={value}" for key, value in settings.items()]

    reproduce.main(arguments)
    first = capsys.readouterr().out
    means = {cell.method: cell.mean for cell in dgsplits.baselines.table(out / "pack.parquet").cells if not cell.domain}
    rows = [line.split() for line in first.splitlines() if line.startswith(("erm", "swad", "published"))]
    assert [(row[0], row[-1][:4]) for row in rows] == [
        ("erm", f"{100 * means['erm']:.1f}"),
        ("published", "85.5"),
        ("swad", f"{100 * means['swad']:.1f}"),
        ("published", "88.1"),
    ]
    assert rows[1][1:5] == ["84.7", "80.8", "97.2", "79.3"]
    assert "These runs depart from" in first and "steps=3" in first

    shutil.rmtree(next(out.glob("*/sketch/swad")))
    reproduce.main(arguments)
    resumed = first.replace("8 runs finished, 0 were", "1 runs finished, 7 were")
    assert capsys.readouterr().out == resumed != first


def test_other_images_than_those_of_pacs_are_refused_before_any_run(tree, tiny_resnet, tmp_path):
    with pytest.raises(SystemExit, match="lacks 9,991 of the 9,991 images"):
        reproduce.main([str(tree), f"--out={tmp_path / 'runs'}", f"--set=backbone={tiny_resnet}"])
    assert not (tmp_path / "runs").exists()
