"""The expected values are those that the code of WILDS and of NICO++ gives on the same miniatures."""

import re
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import polars as pl
import pytest
import torch
from torchvision import transforms

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import table, train
from dgsplits.baselines.config.facts import DatasetFacts
from dgsplits.baselines.config.resolving import resolve, resolve_settings
from dgsplits.baselines.methods.base import Batch
from dgsplits.baselines.methods.objectives.groupdro import GroupDro, GroupDroOptions
from dgsplits.baselines.modeling.batches import StepBatches
from dgsplits.baselines.modeling.image_sources import ImageFiles
from dgsplits.baselines.modeling.inputs import FeatureInputs, PixelInputs
from dgsplits.baselines.training.caveats import foreseen_caveats
from dgsplits.metrics.caveats import Kind
from dgsplits.metrics.display import format_scores
from dgsplits.metrics.rows import score_rows
from dgsplits.runs.folder import read_record
from tests.support.data import picture
from tests.support.miniatures import imagined
from tests.support.sweeps import BRIEF
from tests.support.toy import toy_model, toy_part

SOURCES = ("dim", "grass", "outdoor", "water")


def lists(rows):
    return Counter(name.rpartition("/")[2].rpartition("_")[0] for name in rows["id"])


def codes(result):
    return {caveat["code"] for caveat in result["caveats"]}


def test_nico_holds_a_pair_out_of_its_lists(nico):
    given = {"protocol": "given", "target": ["autumn", "rock"]}
    rows = resolve(nico, None, "erm", given).rows
    assert lists(rows.train) == {f"{domain}_train": 6 for domain in SOURCES}
    assert lists(rows.validation) == {f"{domain}_val": 2 for domain in SOURCES}
    assert lists(rows.test) == {"autumn_test": 2, "rock_test": 10}
    result = score_rows(imagined(rows.test), "given")
    assert result["given"]["accuracy"] == 9 / 12
    assert [own["all"]["accuracy"] for own in result["domains"].values()] == [0.5, 0.8]
    fewer = resolve(nico, None, "erm", given | {"sources": "dim,grass"}).rows
    assert lists(fewer.validation) == {"dim_val": 2, "grass_val": 2}
    with pytest.raises(DgsplitsError, match="rock is a target"):
        resolve(nico, None, "erm", given | {"sources": "dim,rock"})
    with pytest.raises(DgsplitsError, match="no official test rows"):
        resolve(nico, None, "erm", given | {"target": "all"})


@pytest.mark.parametrize(
    ("pair", "accuracies"),
    [(["autumn", "rock"], [0.5, 0.75]), (["dim", "grass"], [0.5, 0.7]), (["outdoor", "water"], [0.75, 0.65])],
)
def test_nico_pools_its_validation_and_test_rows(nico, pair, accuracies):
    rows = resolve(nico, None, "erm", {"protocol": "given", "target": pair}).rows
    assert [
        score_rows(imagined(own), "given")["given"]["accuracy"] for own in (rows.validation, rows.test)
    ] == accuracies


def test_choosing_the_sources_holds_nothing_out_and_says_so(nico, tmp_path, caplog):
    result = train(nico, "erm", tmp_path, protocol="given", sources=list(SOURCES), **BRIEF)
    assert "not_held_out" in codes(result)
    assert caplog.text.count("--target holds a domain out") == 1
    assert not foreseen_caveats(resolve(nico, None, "erm", {"protocol": "given", "target": "rock", "sources": "dim"}))


@pytest.mark.parametrize(
    ("method", "shares", "departures"),
    [
        ("erm", [0.70, 0.08, 0.02, 0.20], []),
        ("groupdro", [0.25] * 4, []),
        ("coral", [0.25] * 4, [("the method compares domains, not cells",)]),
    ],
)
def test_waterbirds_batches_have_the_shares_of_wilds(birds, method, shares, departures):
    spec = resolve(birds, None, method, {"recipe": "wilds"})
    rows = spec.rows
    assert (len(rows.train), len(rows.validation), len(rows.test)) == (50, 8, 25)
    labels, domains = (rows.train[name].rank("dense").to_numpy().astype(int) - 1 for name in ("label", "domain"))
    ids = rows.train["id"].to_list()
    batches = StepBatches(FeatureInputs(ids, 2 * labels + domains), ids, labels, domains, spec.settings)
    drawn = torch.stack([batches[step]["inputs"] for step in range(100)])
    assert drawn.shape == (100, 128)
    assert (drawn.flatten().bincount() / drawn.numel()).tolist() == pytest.approx(shares, abs=0.012)
    assert (spec.settings.steps, spec.labels["nominal"]["steps"]) == (round(300 * 50 / 128), "300 epochs")
    assert [caveat.names for caveat in foreseen_caveats(spec) if caveat.kind is Kind.UNLIKE_WILDS] == departures


def test_waterbirds_has_the_metrics_of_wilds(birds, tmp_path):
    rows = imagined(resolve(birds, None, "erm", {"recipe": "wilds"}).rows.test).select("id", "label", "prediction")
    result = dgsplits.evaluate(birds, rows.drop("label"))
    assert result["given"]["reweighted_accuracy"] == pytest.approx(0.7726238)
    assert (result["given"]["worst_group_accuracy"], result["given"]["accuracy"]) == (0.6, 0.76)
    assert re.search(r"reweighted.* 77\.3 †\d\n", format_scores(result))
    perfect = rows.select("id", prediction="label")
    lead = dgsplits.compare(birds, perfect, rows.drop("label"), metric="reweighted_accuracy")["all"]
    assert lead["difference"] == pytest.approx(1 - 0.7726238)

    trained = train(birds, "erm", tmp_path, recipe="wilds", **BRIEF)
    (cell,) = [cell for cell in table(tmp_path, metric="reweighted_accuracy").cells if cell.table == "given"]
    assert cell.mean == trained["given"]["reweighted_accuracy"]


def test_the_reweighted_accuracy_varies_as_its_cells_do():
    """WILDS gives no interval, so the variance is that of a stratified mean."""
    cells = {("land", "landbird"): (3498, 0.9), ("water", "landbird"): (184, 0.6)}
    cells |= {("land", "waterbird"): (56, 0.3), ("water", "waterbird"): (1057, 0.8)}
    answers = [
        (*cell, cell[1] if row < 1000 * rate else "") for cell, (_, rate) in cells.items() for row in range(1000)
    ]
    rows = pl.DataFrame(answers, ["domain", "label", "prediction"], orient="row")
    low, high = score_rows(rows, "given")["pooled"]["intervals"]["all_reweighted_accuracy"]
    variance = sum((count / 4795) ** 2 * rate * (1 - rate) / 1000 for count, rate in cells.values())
    assert (high - low) / 2 == pytest.approx(1.96 * variance**0.5, rel=0.01)
    without_a_cell = score_rows(rows.head(3000), "given")
    assert without_a_cell["given"]["reweighted_accuracy"] is None


def test_other_datasets_have_no_reweighted_accuracy(nico, tmp_path):
    result = train(nico, "erm", tmp_path, protocol="given", target=["autumn", "rock"], **BRIEF)
    assert "reweighted" not in str(result["given"]) + str(result["pooled"])
    with pytest.raises(DgsplitsError, match="needs Waterbirds' official test rows"):
        table(tmp_path, metric="reweighted_accuracy")
    with pytest.raises(DgsplitsError, match="needs Waterbirds' official test rows"):
        dgsplits.compare(nico, tmp_path, tmp_path, metric="reweighted_accuracy")


@pytest.mark.parametrize(
    ("steps", "losses", "weights"),
    [
        (["001233", "033300", "122013"], [1.422054, 0.541065, 1.437561], [0.280861, 0.092222, 0.181780, 0.445137]),
        (["001333", "033300", "110013"], [0.961105, 0.725306, 1.419914], [0.305973, 0.144807, 0, 0.549219]),
    ],
)
def test_groupdro_over_cells_takes_the_steps_of_wilds(steps, losses, weights):
    context = replace(
        toy_part(GroupDro, toy_model()).context, domain_count=2, cell_shares=torch.tensor(weights).view(2, 2).sign()
    )
    objective = GroupDro(GroupDroOptions(eta=0.5, over="cells"), context)
    for step, digits, expected in zip(count(), steps, losses, strict=False):
        cells = torch.tensor([int(digit) for digit in digits])
        logits = 2 * torch.arange(12.0 * step, 12 * step + 12).sin().view(6, 2)
        batch = Batch(logits, cells % 2, 1, step, row_domains=cells // 2)
        assert objective.loss(lambda inputs: inputs, batch).item() == pytest.approx(expected, abs=1e-5)
    assert objective.log_weights.exp().tolist() == pytest.approx(weights, abs=1e-5)


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ("camelyon17", ("torchvision:densenet121", "random", 96, "sgd", 1e-3, 0.01, 32)),
        ("iwildcam", ("torchvision:resnet50", "pretrained", 448, "adam", 3e-5, 0, 16)),
        ("waterbirds", ("torchvision:resnet50", "pretrained", 224, "sgd", 1e-5, 1, 128)),
    ],
)
def test_the_recipe_has_each_datasets_own_settings(dataset, expected):
    facts = DatasetFacts(dataset, dataset, ["a", "b"], scorer="a scorer")
    keys = ("backbone", "init", "image_size", "optimizer", "lr", "weight_decay", "batch_size")
    erm = resolve_settings(facts, "erm", {"recipe": "wilds"})
    assert tuple(getattr(erm, key) for key in keys) == expected
    assert (erm.protocol, erm.sampling, erm.augment, erm.freezes_batch_norm) == ("given", "rows", False, False)
    coral = resolve_settings(facts, "coral", {"recipe": "wilds"})
    assert (coral.sampling, coral.batch_size * coral.domains_in_batch(2)) == ("domains", erm.batch_size)
    frozen = resolve_settings(facts, "erm", {"recipe": "wilds", "frozen": True})
    assert (frozen.backbone, frozen.optimizer, frozen.lr, frozen.weight_decay) == ("a scorer", "adam", 1e-3, 0)


def test_a_run_under_the_recipe_crops_as_wilds_does(birds, tiny_resnet, tmp_path):
    settings = {"recipe": "wilds", "backbone": str(tiny_resnet), "image_size": 28, "batch_size": 4, "steps": 2}
    result = train(birds, "groupdro", tmp_path, **settings)
    assert [caveat["names"] for caveat in result["caveats"] if caveat["code"] == "unlike_wilds"] == [
        ["backbone", "image_size"]
    ]
    assert len(dgsplits.baselines.load_run(tmp_path).predict([picture("bird")])) == 1
    image = picture("bird", size=(50, 37))
    expected = transforms.CenterCrop(28)(transforms.Resize((32, 32))(image))
    inputs = PixelInputs(
        ImageFiles(None, torch.device("cpu")),
        read_record(tmp_path).model,
        resolve(birds, None, "erm", settings).settings,
    )
    assert np.array_equal(inputs.resized(image).permute(1, 2, 0), expected)


def test_the_released_defaults_say_where_they_differ_from_wilds(birds):
    (caveat,) = foreseen_caveats(resolve(birds, None, "groupdro", {"protocol": "given", "frozen": True}))
    assert (caveat.kind, caveat.names) == (Kind.UNLIKE_WILDS, ("sampling", "groupdro.over", "backbone"))


@pytest.mark.parametrize(
    ("settings", "departures"),
    [
        ({"backbone": "torchvision:resnet18"}, ("backbone",)),
        ({"frozen": True}, ("backbone",)),
        ({"init": "random"}, ("init",)),
    ],
)
def test_another_network_departs_from_wilds(birds, settings, departures):
    (caveat,) = foreseen_caveats(resolve(birds, None, "erm", {"recipe": "wilds"} | settings))
    assert (caveat.kind, caveat.names) == (Kind.UNLIKE_WILDS, departures)
