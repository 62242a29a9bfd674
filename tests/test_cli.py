import re
import shlex

import pytest

import dgsplits
from dgsplits.cli.help import FLAGS_BY_TASK
from dgsplits.encoders.load import DEFAULT_MODEL, SIGLIP
from tests.support.manual import CLI, leaf_commands, parse
from tests.support.processes import run_python


def test_help_loads_no_heavy_library():
    code = (
        "import sys\nfrom dgsplits.cli.main import main\ntry: main(['build', '--help'])\nfinally: print(*sys.modules)"
    )
    heavy = {"torch", "polars", "datasets", "numpy", "transformers", "rich"}
    assert not heavy & set(run_python("-c", code).stdout.split())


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
    assert [cell.split()[0] for cell in rows["zero-shot"]] == ["99.6", "83.3", "96.4"]
    # scikit-learn's logistic regression on the same embeddings scores 98.3.
    assert float(rows["erm (frozen)"][2]) == pytest.approx(98.3, abs=0.5)
    assert "clipood (frozen)" in (tmp_path / "demo" / "report.html").read_text()
    assert "image/webp" in (tmp_path / "demo" / "shapes.html").read_text()
    assert "not an earlier demo" in cli("demo", "--out", tmp_path, fails=True).err


@pytest.mark.parametrize("words", leaf_commands(), ids=" ".join)
def test_each_command_shows_an_example_that_parses(cli, words):
    lines = cli(*words, "--help").out.splitlines()
    examples = [shlex.split(line)[1:] for line in lines if line.startswith("    dgsplits ")]
    assert examples
    for example in examples:
        assert tuple(example[: len(words)]) == words
        parse(example)


def test_help_groups_commands_and_long_lists_of_flags_and_loses_none(cli):
    assert re.search(r"Make a split:\n  build .*\n  resplit ", cli("--help").out)
    assert set(CLI.commands) <= set(re.findall(r"^  (\S+)", cli("--help").out, re.MULTILINE))
    assert "Choosing the split:\n  --thresholds" in cli("build", "--help").out
    assert "The network:\n  --backbone" in cli("baselines", "train", "--help").out
    assert "Choosing the split" not in cli("evaluate", "--help").out
    every_flag = set()
    for words, command in leaf_commands().items():
        flags = {parameter.opts[0] for parameter in command.params if parameter.param_type_name == "option"}
        assert flags <= set(re.findall(r"^  (--\S+)", cli(*words, "--help").out, re.MULTILINE))
        every_flag |= flags
    assert set(" ".join(FLAGS_BY_TASK.values()).split()) <= every_flag
