"""A run that broke down is marked, and a sound one is not."""

import json

import polars as pl
import pytest
from torch.nn.functional import cross_entropy

import dgsplits
from dgsplits.baselines import Objective, register
from dgsplits.baselines.methods import registry
from dgsplits.metrics.collapse import collapse_caveats
from dgsplits.metrics.rows import score_rows
from dgsplits.runs.record import digest_of_scores

BALANCED = ["cat", "dog"] * 100
SKEWED = ["cat"] * 199 + ["dog"]


@pytest.mark.parametrize(
    ("labels", "predictions", "is_marked"),
    [
        (BALANCED, ["cat"] * 200, True),
        (BALANCED, SKEWED, True),
        (BALANCED, BALANCED[::-1], False),
        (SKEWED, ["cat"] * 200, True),
        (SKEWED, SKEWED, False),
        (["cat"] * 200, ["cat"] * 200, False),
        (BALANCED[:4], ["cat"] * 4, False),
    ],
)
def test_one_answer_for_a_domain_is_marked(labels, predictions, is_marked):
    judged = pl.DataFrame({"label": labels, "prediction": predictions, "domain": "a"})
    sound = pl.DataFrame({"label": BALANCED, "prediction": BALANCED, "domain": "b"})
    caveats = score_rows(pl.concat([judged, sound])).get("caveats", [])
    assert [caveat["code"] for caveat in caveats] == ["one_class"] * is_marked


@pytest.mark.parametrize(
    ("accuracies", "classes", "is_marked"),
    [
        ([0.95, 0.9, 0.52], 2, True),
        ([0.95, 0.2, 0.9], 7, False),
        ([0.95, 0.9, 0.7], 7, False),
        ([0.6, 0.5, 0.45], 2, False),
        ([None, None], 2, False),
        ([], 2, False),
    ],
)
def test_only_a_deep_and_lasting_fall_is_a_collapse(accuracies, classes, is_marked):
    assert len(list(collapse_caveats(dict(enumerate(accuracies)), 0, classes))) == is_marked


@pytest.mark.parametrize(("selection", "code"), [("validation", "validation_collapsed"), ("last", "one_class")])
def test_a_run_that_breaks_down_late_is_marked_in_its_table(selection, code, monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))

    @register
    class Late(Objective):
        name = "late"
        calls = 0

        def loss(self, model, batch):
            self.calls += 1
            return cross_entropy(model(batch.inputs), batch.labels * (self.calls <= 10))

    settings = {"steps": 40, "eval_every": 10, "lr": 0.05, "selection": selection, "frozen": True}
    dgsplits.baselines.train("pacs-siglip", "late", tmp_path, target="photo", settings=settings)
    new = json.loads((tmp_path / "result.json").read_text())
    old = new | {"format_version": 3, "caveats": []}
    for record in (new, old):
        (tmp_path / "result.json").write_text(json.dumps(record | {"scores_digest": digest_of_scores(record)}))
        (cell,) = (cell for cell in dgsplits.baselines.table(tmp_path, only="all").cells if cell.domain == "photo")
        assert {"validation_collapsed", "one_class"} & set(cell.caveats) == {code}
