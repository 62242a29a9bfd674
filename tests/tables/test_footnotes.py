"""Each table numbers its own footnotes, and the manual lists every caveat."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from dgsplits.baselines import table, train
from dgsplits.metrics.caveats import Caveat, Footnotes, Kind
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.predictions import result_of
from dgsplits.tables.training_notes import training_notes

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def tables():
    return table("pacs-siglip-results")


@pytest.mark.parametrize("name", ["summary", "oop", "cwdg"])
def test_a_table_numbers_from_one_just_the_footnotes_that_it_uses(tables, name):
    alone = tables.only(name)
    (grid,) = alone.laid_out()
    marked = [caveat.code for caveat in alone.footnotes.caveats if caveat.is_marked]
    explained = [note.split()[0] for note in alone.notes([grid]) if note.startswith("†")]
    assert explained == [f"†{number + 1}" for number in range(len(marked))] != []
    used = set()
    for entry in (entry for row in grid.rows for entry in row if entry.statistic):
        codes = {marked[int(number) - 1] for number in re.findall(r"\d+", entry.text.partition(" †")[2])}
        assert codes == set(entry.statistic.caveats) & set(marked)
        used |= codes
    assert used == set(marked)
    assert len(alone.notes([grid])) <= 3 + len(alone.caveats)


def test_latex_sets_a_footnote_on_the_line_and_apart_from_its_number(tables):
    latex = tables.only("summary").render("latex")
    assert re.search(r"\d \\dag\{\}\d", latex)
    assert "†" not in latex and "^" not in latex and "superscript" not in latex


def test_a_caveat_that_was_stored_with_its_sign_is_still_marked():
    stored = [{"code": "frozen", "text": ""}, {"code": "few_rows", "text": "", "mark": "†"}]
    footnotes = Footnotes(map(Caveat.from_dict, stored))
    assert (footnotes.marks(["frozen"]), footnotes.marks(["frozen", "few_rows"])) == ("", " †1")
    assert Caveat.from_dict(footnotes.caveats[1].as_dict()).is_marked


def test_each_backbone_is_given_with_the_length_of_its_own_runs(release, tmp_path):
    train(release, "erm", tmp_path, target="art", frozen=True, steps=2)
    (run,) = gather_runs(tmp_path).runs

    def result(row, backbone, steps):
        changes = {"model": {"name": backbone}, "settings": {"steps": steps}}
        parts = {key: getattr(run.record, key).model_copy(update=own) for key, own in changes.items()}
        return replace(result_of(replace(run, record=run.record.model_copy(update=parts))), method=row)

    results = [result("a", "org/one", 600), result("b", "org/one", 600), result("c", "org/two", 50)]
    note = next(training_notes([*results, result("d", "org/one", 70)]))
    assert re.findall(r"\d+|org/\w+|'d'", note) == ["600", "70", "'d'", "org/one", "50", "org/two"]


def test_the_manual_lists_every_caveat_once_with_what_to_do():
    rows = re.findall(r"(?m)^\| `(\w+)` \| .+ \| .+ \|$", (ROOT / "docs" / "caveats.md").read_text("utf-8"))
    assert sorted(rows) == sorted(kind.code for kind in Kind)


def test_rows_on_two_backbones_are_each_named_by_theirs_first(release, tiny_resnet, tmp_path):
    brief = {"target": "art", "frozen": True, "steps": 2}
    train(release, "erm", tmp_path / "own", eval_every=1, **brief)
    train(release, "erm", tmp_path / "other", eval_every=2, backbone=str(tiny_resnet), **brief)
    names = [run.name.notes for run in gather_runs(tmp_path).runs]
    assert [[note.partition("=")[0] for note in notes] for notes in names] == [["backbone", "eval_every", "frozen"]] * 2
