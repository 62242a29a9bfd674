"""What --dry-run says of the disk, and what it refuses."""

import pytest

from dgsplits.baselines import sweep
from dgsplits.baselines.sweeps.dry_run import dry_run
from tests.support.sweeps import sweep_file


@pytest.mark.parametrize("frozen", [True, False])
def test_the_estimate_is_what_a_sweep_leaves(frozen, release, tmp_path):
    settings = {"frozen": frozen, "steps": 1, "batch_size": 2}
    file = sweep_file(tmp_path, release, methods=["erm", "zero-shot"], targets=["art"], settings=settings)
    estimate = dry_run(file, tmp_path / "out").disk
    sweep(file, tmp_path / "out")
    weights = [path.read_bytes() for path in (tmp_path / "out").rglob("model.safetensors")]
    headers = [8 + int.from_bytes(data[:8], "little") for data in weights]
    assert estimate.weights == sum(map(len, weights)) - sum(headers)
    everything = sum(path.stat().st_size for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert estimate.results == pytest.approx(everything - sum(map(len, weights)), rel=0.5)
    assert dry_run(file, tmp_path / "out", settings={"keep_weights": "false"}).disk.weights == 0


def test_a_dry_run_needs_no_release_and_names_a_backbone_that_it_cannot_measure(tmp_path, cli):
    file = tmp_path / "sweep.yaml"
    file.write_text(
        f"{{release: {tmp_path}/unbuilt, configs: [pacs], methods: [erm], "
        "variants: {small: {backbone: mnist-cnn}, absent: {backbone: ./absent}}}"
    )
    said = cli("baselines", "sweep", file, "--out", tmp_path / "out", "--dry-run").err
    assert "8 run(s). They leave about 5.96MB of weights" in said  # 4 runs of 372,000 parameters
    assert "keep_weights=false" in said and "weights of 4 run(s), since ./absent cannot be loaded" in said


def test_a_dry_run_refuses_the_runs_that_the_sweep_does_and_for_the_same_reasons(release, tiny_resnet, tmp_path, cli):
    tuned = {"frozen": False, "backbone": str(tiny_resnet), "image_size": 32}
    variants = {
        "sound": {"methods": ["erm", "clipood", "miro"]},
        "random": {"methods": ["erm"], "init": "random"},
        "no-rows": {"methods": ["erm"], "validation_fraction": 0},
        "one-source": {"methods": ["coral"], "sources": ["photo"]},
        "logger": {"methods": ["erm"], "report_to": "nobody"},
        "network": {"methods": ["attn-tune", "clipood"], **tuned},
    }
    methods = ["erm", "coral", "attn-tune", "clipood", "miro"]
    settings = {"frozen": True, "steps": 2, "batch_size": 2}
    file = sweep_file(tmp_path, release, methods=methods, targets=["art"], variants=variants, settings=settings)
    out = tmp_path / "out"
    said = cli("baselines", "sweep", file, "--out", out, "--dry-run", fails=True).err
    assert "would refuse 6 run(s)" in said and "--init random" in said and not out.exists()
    assert dry_run(file, out).refused == sweep(file, out).failed
    assert "lr was" in cli("baselines", "sweep", file, "--out", out, "--dry-run", "--set", "lr=0.5", fails=True).err


def test_settings_that_cannot_work_are_refused_before_the_release_is_built(tmp_path):
    file = tmp_path / "sweep.yaml"
    file.write_text(f"{{release: {tmp_path}/unbuilt, configs: [pacs], methods: [erm]}}")
    refused = dry_run(file, tmp_path / "out", settings={"frozen": True, "init": "random"}).refused
    assert len(refused) == 4 and all("needs pretrained weights" in reason for reason in refused.values())
