import pytest

import dgsplits
from dgsplits.encoders.load import DEFAULT_MODEL, SIGLIP
from tests.support.processes import run_python


def test_help_loads_no_heavy_library():
    code = (
        "import sys\nfrom dgsplits.cli.main import main\ntry: main(['build', '--help'])\nfinally: print(*sys.modules)"
    )
    assert not {"torch", "polars", "datasets", "numpy", "transformers"} & set(run_python("-c", code).stdout.split())


def test_scoring_predictions_needs_no_torch_and_encoding_no_tables():
    code = "import sys, dgsplits; dgsplits.evaluate; dgsplits.verify; assert 'torch' not in sys.modules"
    run_python("-c", code)
    run_python(
        "-c",
        "import sys; sys.modules.update(polars=None, datasets=None); import dgsplits.encoders.embed, "
        "dgsplits.encoders.load",
    )


def test_version_and_defaults(cli):
    assert cli("--version").out == f"dgsplits {dgsplits.__version__}\n"
    for command, model in (("build", DEFAULT_MODEL), ("demo", SIGLIP)):
        assert model in "".join(cli(command, "--help").out.split())


@pytest.mark.parametrize("package", [dgsplits, dgsplits.baselines, dgsplits.analysis])
def test_every_public_name_resolves_and_is_documented(package):
    assert all(getattr(package, name).__doc__ for name in package.__all__)


def test_a_mistake_gives_the_cause_on_standard_error(cli, tmp_path):
    result = cli("verify", tmp_path, fails=True)
    assert (result.out, result.err.startswith("error:"), "no release.json" in result.err) == ("", True, True)


def test_demo_runs_every_stage_and_spares_other_folders(cli, tmp_path, tiny_siglip):
    out = cli("demo", "--out", tmp_path / "demo", "--model", tiny_siglip).out
    assert "ocr: flat/star/3.png (planted)" in out and "load_dataset(" in out
    rows = {
        line.split("|")[1].strip(): line.replace("*", "").split("|")[2:5] for line in out.splitlines() if "|" in line
    }
    assert [cell.strip() for cell in rows["zero-shot"]] == ["99.6", "83.3†", "96.4"]
    # scikit-learn's logistic regression on the same embeddings scores 98.3.
    assert float(rows["erm (frozen)"][2]) == pytest.approx(98.3, abs=0.5)
    assert "clipood (frozen)" in (tmp_path / "demo" / "report.html").read_text()
    assert "image/jpeg" in (tmp_path / "demo" / "shapes.html").read_text()
    assert "not an earlier demo" in cli("demo", "--out", tmp_path, fails=True).err
