"""What --dry-run refuses."""

from dgsplits.baselines import sweep
from dgsplits.baselines.sweeps.dry_run import dry_run
from tests.support.sweeps import sweep_file


def test_a_dry_run_needs_no_release_and_no_backbone(tmp_path):
    file = tmp_path / "sweep.yaml"
    file.write_text(f"{{release: {tmp_path}/unbuilt, configs: [pacs], methods: [erm], settings: {{backbone: ./no}}}}")
    found = dry_run(file, tmp_path / "out")
    assert len(found.folders) == 4 and not found.refused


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
