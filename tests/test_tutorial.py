"""The commands of docs/tutorial.md run as they are written, on tiny stand-ins for the data, the model and the Hub."""

import re
from pathlib import Path

import pytest

import dgsplits
from dgsplits.encoders.load import SIGLIP
from tests.baselines.conftest import own_methods  # noqa: F401
from tests.release.conftest import hub  # noqa: F401
from tests.support.data import make_tree
from tests.support.manual import fences, shell_steps
from tests.support.processes import ROOT

# .ci/check-wheel tests installing, and the stand-in Hub's token is in the environment.
NOT_RUN = {"python3 -m venv .venv", "source .venv/bin/activate", "pip install .", "hf auth login"}
SHORTER = {"steps: 500": "steps: 2", "eval_every: 100": "eval_every: 2", "[0, 1, 2]": "[0, 1]"}


def wording(line):
    """What a line of output has in common with the same line on other data."""
    return re.findall(r"[A-Za-z]{2,}", line)


@pytest.mark.usefixtures("own_methods", "hub")
def test_the_tutorial_runs_and_prints_what_it_shows(cli, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_tree(Path("data/mine"), ["cartoon", "photo", "sketch"], ["dog", "elephant", "horse"], count=12)
    # A folder of that name wins over the built-in release.
    pacs = make_tree(Path("tiny"), ["art_painting", "cartoon", "photo", "sketch"], count=7)
    dgsplits.build({"pacs": pacs}, "pacs-siglip", model=tiny_siglip, thresholds="matched", embeddings=True)

    def run(program, *words):
        if program == "dgsplits":
            return cli(*(tiny_siglip if word == SIGLIP else word for word in words)).out
        if program == "cat":
            file, content = words
            for full, short in SHORTER.items():
                content = content.replace(full, short)
            Path(file).write_text(content)
        else:
            assert " ".join([program, *words]) in NOT_RUN
        return ""

    printed = ""
    for language, text in fences(ROOT / "docs" / "tutorial.md"):
        if language == "sh":
            printed = "".join(run(*step) for step in shell_steps(text))
        else:
            real = [wording(line) for line in printed.splitlines()]
            assert [line for line in text.splitlines() if "..." not in line and wording(line) not in real] == []

    assert "smooth (frozen)" in str(dgsplits.baselines.table("runs/first"))
    assert "erm (frozen)" in Path("report.html").read_text()
    assert set(dgsplits.Release("my-lab/mine@1.1.0").table()["split"]) == {"ip", "oop"}
