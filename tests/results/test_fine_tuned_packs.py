"""The fine-tuned results that come with dgsplits."""

from types import SimpleNamespace

import pytest

import dgsplits
from dgsplits.release.builtin import BUILTIN_FOLDER
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.packs.builtin import FINE_TUNED, results_of
from dgsplits.runs.places import open_places
from dgsplits.runs.versions import are_of_this_code


@pytest.mark.parametrize(("name", "count"), [("pacs-resnet50-results", 8), ("pacs-siglip-tuned-results", 32)])
def test_they_are_on_the_built_in_release_with_one_seed_from_a_gpu(name, count):
    assert f"{count} run(s) have the rows of pacs-siglip" in str(dgsplits.results.check(name))
    trained = [run.record for run in gather_runs(name).runs if run.record.method != "zero-shot"]
    assert {(record.frozen, record.settings.seed, record.code.device) for record in trained} == {(False, 0, "cuda")}


@pytest.mark.parametrize("name", FINE_TUNED)
def test_they_are_never_taken_for_frozen_results(name):
    namesake = SimpleNamespace(folder=BUILTIN_FOLDER / name.removesuffix("-results"))
    assert results_of(namesake) is None
    assert not any(are_of_this_code(open_places(name)[0].records.values()))
