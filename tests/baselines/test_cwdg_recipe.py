"""The CWDG paper's Appendix B, and the runs from before the settings that it needs."""

import json
import math

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from dgsplits import DgsplitsError
from dgsplits.analysis.ranking.terms import terms_of
from dgsplits.baselines import load_run, table, train
from dgsplits.baselines.config.facts import DatasetFacts, facts_of
from dgsplits.baselines.config.resolving import resolve, resolve_settings
from dgsplits.baselines.methods.objectives.grl import Grl
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.runs.migrate import identity_in_effect, upgraded_record
from tests.support.toy import toy_batch, toy_model, toy_part

LATER_KEYS = ("batch_norm", "jitter_strength", "grl.adversary")
OLD_VALUES = {"batch_norm": "frozen", "jitter_strength": 0.3, "grl.adversary": "reversal"}
PACS = DatasetFacts("pacs", "pacs", list("abcd"), kind="cwdg", scorer="some/scorer")


def test_fine_tuning_follows_the_paper_and_a_frozen_run_does_not():
    keys = ("backbone", "normalization", "batch_size", "jitter_strength", "batch_norm")
    tuned, frozen = (resolve_settings(PACS, "erm", {"frozen": frozen}).model_dump() for frozen in (False, True))
    assert [tuned[key] for key in keys] == ["timm/inception_resnet_v2.tf_in1k", "imagenet", 8, 0.4, "live"]
    assert [frozen[key] for key in keys] == ["some/scorer", "checkpoint", 32, 0.3, "frozen"]
    assert resolve_settings(PACS, "erm", {"backbone": "some/scorer"}).normalization == "checkpoint"
    assert resolve_settings(PACS, "clipood", {}).backbone == "some/scorer"


@pytest.mark.parametrize(
    ("given", "batch_size"),
    [({}, 16), ({"sources": "toon"}, 32), ({"sampling": "rows"}, 32), ({"domains_per_step": 1}, 32)],
)
def test_a_step_has_32_images_in_all(release, given, batch_size):
    given = {"recipe": "cwdg", "target": "art"} | given
    assert resolve(release, None, "erm", given).settings.batch_size == batch_size
    assert resolve_settings(facts_of(release, release.config_name(None)), "erm", given).batch_size == batch_size
    assert resolve(release, None, "erm", given | {"batch_size": 5}).settings.batch_size == 5


@pytest.mark.parametrize(
    ("method", "given", "batch_norm"),
    [
        ("erm", {}, "frozen"),
        ("erm", {"init": "random"}, "live"),
        ("erm++", {}, "live"),
        ("erm++", {"frozen": True}, "frozen"),
        ("erm++", {"batch_norm": "frozen"}, "frozen"),
    ],
)
def test_what_batch_norm_defaults_to(method, given, batch_norm):
    assert resolve_settings(PACS, method, {"recipe": "domainbed"} | given).batch_norm == batch_norm


@pytest.mark.parametrize(
    "given",
    [
        {"frozen": True, "batch_norm": "live"},
        {"frozen": True, "jitter_strength": 0.4},
        {"init": "random", "batch_norm": "frozen"},
    ],
)
def test_a_setting_that_cannot_act_is_refused(given):
    with pytest.raises(DgsplitsError, match=list(given)[1]):
        resolve_settings(PACS, "erm", given)


@pytest.mark.parametrize(
    ("stored", "batch_norm"),
    [
        ({"recipe": "cwdg"}, "frozen"),
        ({"recipe": "wilds"}, "live"),
        ({"recipe": "wilds", "frozen": True}, "frozen"),
        ({"init": "random"}, "live"),
        ({"domainbed.freeze_bn": False}, "live"),
        ({"domainbed.freeze_bn": True}, "frozen"),
        ({"erm++.live_batch_norm": True}, "live"),
        ({"erm++.live_batch_norm": False}, "frozen"),
    ],
)
def test_an_older_run_has_the_batch_norm_that_it_trained_with(stored, batch_norm):
    assert identity_in_effect(stored)["batch_norm"] == batch_norm


def test_an_older_run_resumes_under_its_values_and_is_named_beside_new_ones(cwdg_release, tiny_resnet, tmp_path):
    quick = {"backbone": tiny_resnet, "steps": 2, "eval_every": 2, "batch_size": 2}
    old = tmp_path / "old"
    train(cwdg_release, "grl", old, settings=OLD_VALUES, **quick)
    assert not json.loads((old / "settings.json").read_text()).keys() & set(LATER_KEYS)
    record = json.loads((old / "result.json").read_text())
    for key in LATER_KEYS:
        del record["settings"][key], record["labels"]["requested"][key]
    (old / "result.json").write_text(json.dumps(record))
    assert train(cwdg_release, "grl", old, settings=OLD_VALUES, **quick)["settings"] == record["settings"]
    for key in LATER_KEYS:
        with pytest.raises(DgsplitsError, match=f"{key} was {OLD_VALUES[key]}"):
            train(cwdg_release, "grl", old, settings={k: v for k, v in OLD_VALUES.items() if k != key}, **quick)

    facts = facts_of(cwdg_release, cwdg_release.config_name(None))
    followed = terms_of([upgraded_record(record)], facts, {}).request(parse_method("erm"), facts, {})
    assert (followed["batch_norm"], followed["jitter_strength"]) == ("frozen", 0.3)

    train(cwdg_release, "erm", tmp_path / "new", **quick)
    assert {cell.method for cell in table(tmp_path).cells} == {
        "erm (batch_norm=live, jitter_strength=0.4)",
        "grl (batch_norm=frozen, jitter_strength=0.3)",
    }
    old_means, new_means = (running_means(folder) for folder in (old, tmp_path / "new"))
    assert not torch.equal(old_means, new_means)
    assert load_run(old).classes == record["data"]["classes"]

    train(cwdg_release, "grl", tmp_path / "again", settings=OLD_VALUES, seed=1, **quick)
    assert len({cell.method for cell in table(tmp_path).cells}) == 2
    assert torch.equal(old_means, running_means(tmp_path / "again"))


def running_means(folder):
    weights = load_file(folder / "model.safetensors")
    return torch.cat([weights[name] for name in sorted(weights) if name.endswith("running_mean")])


def test_under_confusion_the_domain_head_and_the_backbone_each_have_a_loss_of_their_own():
    model, batch = toy_model(), toy_batch(3)
    grl = toy_part(Grl, model, adversary="confusion", weight=0.1)
    first, head = model.backbone.network[0].weight, grl.domain_head.weight
    logits = grl.domain_head(model.features(batch.inputs))
    confusion = cross_entropy(logits, torch.full_like(logits, 1 / 3))
    of_backbone = cross_entropy(model(batch.inputs), batch.labels) + 0.1 * math.tanh(2.5) * confusion
    expected = [
        *torch.autograd.grad(of_backbone, first, retain_graph=True),
        *torch.autograd.grad(cross_entropy(logits, batch.domains), head),
    ]
    torch.testing.assert_close(list(torch.autograd.grad(grl.loss(model, batch), [first, head])), expected)


def test_swad_trains_on_domain_net_for_as_long_as_its_authors():
    facts = DatasetFacts("domain_net", "domain_net", list("abcdef"))
    runs = [resolve_settings(facts, "swad", {"recipe": "domainbed", "frozen": frozen}) for frozen in (False, True)]
    assert [(run.steps, run.eval_every) for run in runs] == [(15_000, 500), (5000, 500)]
