"""Batches that mix the domains, and Group DRO over cells."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgsplits import DgsplitsError
from dgsplits.baselines import table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods.base import Batch
from dgsplits.baselines.modeling.batches import StepBatches, cell_shares
from dgsplits.baselines.modeling.inputs import FeatureInputs
from dgsplits.runs.folder import read_record
from dgsplits.runs.likeness import comparable_settings
from dgsplits.runs.record import RunRecord
from tests.support.sweeps import QUICK
from tests.support.toy import toy_settings

CELLS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=30)
WAYS = [("domains", False), ("domains", True), ("rows", False), ("rows", True), ("cells", False)]


@given(CELLS, st.sampled_from(WAYS))
def test_batches_hold_the_shares_that_methods_are_told(cells, way):
    names, labels = np.array(cells).T
    domains = np.unique(names, return_inverse=True)[1]
    settings = toy_settings(batch_size=4000, sampling=way[0], class_balanced=way[1])
    digests = [str(row) for row in range(len(cells))]
    item = StepBatches(FeatureInputs(digests, domains), digests, labels, names, settings)[0]
    batch = Batch(
        item["inputs"],
        item["labels"],
        settings.domains_in_batch(len(set(names))),
        0,
        row_domains=item.get("row_domains"),
    )
    assert torch.equal(batch.domains, batch.inputs)
    counts, drawn = np.zeros((2, domains.max() + 1, 3))
    np.add.at(counts, (domains, labels), 1)
    np.add.at(drawn, (batch.domains.numpy(), batch.labels.numpy()), 1 / len(batch.labels))
    assert drawn == pytest.approx(cell_shares(counts, settings), abs=0.04)


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("coral", {"sampling": "rows"}, "only sampling=domains gives"),
        ("ib-erm", {"sampling": "cells"}, "only sampling=domains gives"),
        ("erm", {"sampling": "rows", "domains_per_step": 1}, "domains_per_step does not apply"),
        ("erm", {"sampling": "cells", "class_balanced": True}, "class_balanced does not apply"),
        ("erm", {"recipe": "wilds"}, "only for camelyon17"),
    ],
)
def test_what_cannot_mix_its_domains_is_refused(release, method, settings, cause):
    with pytest.raises(DgsplitsError, match=cause):
        resolve(release, None, method, {"target": "art"} | settings)


def test_a_mixed_batch_cannot_be_cut_by_domain():
    batch = Batch(torch.zeros(2, 2), torch.tensor([0, 1]), 1, 0, row_domains=torch.tensor([1, 0]))
    with pytest.raises(DgsplitsError, match="sampling=domains"):
        batch.domain_losses(batch.inputs)


def test_the_defaults_are_those_of_runs_that_predate_the_settings(release, tmp_path):
    new = ("sampling", "resize_scale", "groupdro.over")
    train(release, "groupdro", tmp_path / "0", target="art", **QUICK)
    assert not set(new) & set(json.loads((tmp_path / "0" / "settings.json").read_text()))
    record = read_record(tmp_path / "0")
    older = record.as_dict()
    older["settings"] = {key: value for key, value in older["settings"].items() if key not in new}
    alike = comparable_settings({"new": record, "old": RunRecord.model_validate(older)})
    assert alike["new"] == alike["old"]

    over_cells = QUICK | {"groupdro.over": "cells", "domains_per_step": 2, "protocol": "leave-one-domain-out"}
    with pytest.raises(DgsplitsError, match="sampling was domains, is now rows"):
        train(release, "groupdro", tmp_path / "0", target="art", sampling="rows", **QUICK)
    train(release, "groupdro", tmp_path / "1", target="art", seed=1, settings=over_cells)
    assert len({cell.method for cell in table(tmp_path).cells}) == 2
    with pytest.raises(DgsplitsError, match="over was cells, is now domains"):
        train(release, "groupdro", tmp_path / "1", target="art", seed=1, domains_per_step=2, **QUICK)
