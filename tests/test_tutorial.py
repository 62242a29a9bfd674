"""The commands of docs/tutorial.md run as they are written, and print what it shows.

The runs on PACS are the real ones. The images, their model, DomainBed's sweep and the Hub are tiny stand-ins, so the
tutorial shows no number that depends on those.
"""

import re
from pathlib import Path

import pytest

import dgsplits
from dgsplits.encoders.load import SIGLIP
from tests.baselines.conftest import own_methods  # noqa: F401
from tests.importing.logs import flat, lines_of, write_log
from tests.release.conftest import hub  # noqa: F401
from tests.support.data import make_tree
from tests.support.manual import fences, shell_steps
from tests.support.processes import ROOT

NOT_RUN = (
    "python3 -m venv .venv",  # .ci/check-wheel tests installing
    "source .venv/bin/activate",
    "pip install .",
    "git clone",
    "dgsplits leaderboard --method",  # the same command runs on the tutorial's own release
    "hf auth login",  # the stand-in Hub's token is in the environment
)
TOLERANCE = 0.6  # points. One of photo's 17 OOP images, in one seed, moves a mean by 0.5.
MEASURED = re.compile(r"(?<![\w.])-?\d+\.\d(?![\d.])")  # unlike a count or a version


def parts(line):
    """A line's text, whatever its padding and bold, and its measured numbers."""
    text = re.sub(r"-{2,}", "-", MEASURED.sub("#", line).replace("*", ""))
    return " ".join(text.split()), [float(number) for number in MEASURED.findall(line)]


def is_shown_as(printed, shown):
    text, numbers = parts(printed)
    shown_text, shown_numbers = parts(shown.removesuffix("..."))
    is_same_text = f"{text} ".startswith(f"{shown_text} ") if shown.endswith("...") else text == shown_text
    return is_same_text and numbers[: len(shown_numbers)] == pytest.approx(shown_numbers, abs=TOLERANCE)


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("| **85.6** | 24 | 1.0.0", True),
        ("| 85.9 | 24 | 1.0.0", False),
        ("| 85.2 | 25 | 1.0.0", False),
        ("| 85.2 | 24 | 1.1.0", False),
    ],
)
def test_only_measured_numbers_may_differ_and_only_a_little(printed, is_same):
    assert is_shown_as(printed, "|   85.2 | 24 | 1.0.0") == is_same


@pytest.mark.usefixtures("own_methods", "hub")
def test_the_tutorial_runs_and_prints_what_it_shows(cli, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_tree(Path("data/animals"), ["cartoon", "photo", "sketch"], ["dog", "elephant", "horse"], count=20)
    for target in range(3):
        write_log(Path(f"DomainBed/domainbed/misc/test_sweep_data/{target}"), lines_of([target], flat(0.75)))
    transcript = []

    def run(program, *words):
        if " ".join([program, *words]).startswith(NOT_RUN):
            return ""
        if program == "cat":
            file, content = words
            Path(file).write_text(content)
            return ""
        assert program == "dgsplits"
        shorter = ["--set", "steps=2"] if words[0] == "leaderboard" else []
        transcript.append(cli(*(tiny_siglip if word == SIGLIP else word for word in words), *shorter).out)
        return transcript[-1]

    printed = ""
    for language, text in fences(ROOT / "docs" / "tutorial.md"):
        if language == "sh":
            printed = "".join(run(*step) for step in shell_steps(text))
            continue
        later_lines = iter(printed.splitlines())
        for shown in text.splitlines():
            assert shown == "..." or any(is_shown_as(line, shown) for line in later_lines), f"{shown}\n\n{printed}"

    assert re.search(r"\| ERM \(imported totals\) +\| +75\.0", "".join(transcript))
    assert re.search(r"\| mine +\|", "".join(transcript))
    assert "mine (frozen)" in Path("report.html").read_text()
    assert set(dgsplits.Release("my-lab/animals@1.1.0").table()["split"]) == {"ip", "oop"}
