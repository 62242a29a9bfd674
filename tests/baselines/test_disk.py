"""What --dry-run says of the disk."""

import pytest

from dgsplits.baselines import sweep
from dgsplits.baselines.sweeps.disk import estimate_disk
from dgsplits.baselines.sweeps.planning import plan_with_release
from tests.support.sweeps import sweep_file


@pytest.mark.parametrize("frozen", [True, False])
def test_the_estimate_is_what_a_sweep_leaves(frozen, release, tmp_path):
    settings = {"frozen": frozen, "steps": 1, "batch_size": 2}
    file = sweep_file(tmp_path, release, methods=["erm", "zero-shot"], targets=["art"], settings=settings)
    estimate = estimate_disk(*plan_with_release(file, None, None))
    sweep(file, tmp_path / "out")
    weights = [path.read_bytes() for path in (tmp_path / "out").rglob("model.safetensors")]
    headers = [8 + int.from_bytes(data[:8], "little") for data in weights]
    assert estimate.weights == sum(map(len, weights)) - sum(headers)
    everything = sum(path.stat().st_size for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert estimate.results == pytest.approx(everything - sum(map(len, weights)), rel=0.5)
    assert estimate_disk(*plan_with_release(file, None, {"keep_weights": "false"})).weights == 0


def test_a_dry_run_needs_no_release_and_names_a_backbone_that_it_cannot_measure(tmp_path, cli):
    file = tmp_path / "sweep.yaml"
    file.write_text(
        f"{{release: {tmp_path}/unbuilt, configs: [pacs], methods: [erm], "
        "variants: {small: {backbone: mnist-cnn}, absent: {backbone: ./absent}}}"
    )
    said = cli("baselines", "sweep", file, "--out", tmp_path / "out", "--dry-run").err
    assert "8 run(s). They leave about 5.96MB of weights" in said  # 4 runs of 372,000 parameters
    assert "keep_weights=false" in said and "weights of 4 run(s), since ./absent cannot be loaded" in said
