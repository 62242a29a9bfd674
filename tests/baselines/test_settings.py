"""Each method's resolved settings, under each recipe."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import list_methods, load_run, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.modeling.assembly import Memo, assemble
from dgsplits.sources.known import known_datasets
from tests.support.data import encoded, make_tree, picture, put

KEYS = ("optimizer", "lr", "weight_decay", "beta1", "beta2", "batch_size", "lr_schedule", "steps", "eval_every")
RECIPES = {
    "ipoop": dict(zip(KEYS, ("adam", 5e-5, 0, 0.9, 0.999, 32, "constant", 5000, 200), strict=True)),
    "domainbed": dict(zip(KEYS, ("adam", 5e-5, 0, 0.9, 0.999, 32, "constant", 5000, 300), strict=True)),
    # 30 epochs of 54 rows, at 16 from each of two sources.
    "cwdg": dict(zip(KEYS, ("sgd", 0.01, 5e-4, 0.9, 0.999, 16, "constant", 51, 2), strict=True)),
}
CLIPOOD = dict(zip(KEYS, ("adamw", 5e-6, 0.1, 0.9, 0.999, 12, "cosine", 5000, 500), strict=True))
FROZEN = {"optimizer": "adam", "lr": 1e-3, "weight_decay": 0}
FROZEN_CWDG = {"batch_size": 32, "steps": 25, "eval_every": 1}


def declared_departures(method, recipe):
    if method == "clipood":
        return CLIPOOD
    if method in ("dann", "cdann") and recipe != "cwdg":
        return {"beta1": 0.5, "beta2": 0.9}
    if method in ("swad", "vl2v-sd") and recipe == "domainbed":
        return {"eval_every": 100}
    if method == "lora" and recipe != "cwdg":
        return {"lr": 5e-4}
    if method in ("clip-adapter", "tip-adapter"):  # which are always frozen
        frozen = FROZEN | (FROZEN_CWDG if recipe == "cwdg" else {})
        return frozen | ({"steps": 1, "eval_every": 1} if method == "tip-adapter" else {})
    if method == "coop":
        frozen = FROZEN_CWDG if recipe == "cwdg" else {}
        return frozen | {"optimizer": "sgd", "lr": 2e-3, "weight_decay": 5e-4, "lr_schedule": "cosine"}
    if method == "rdm" and recipe == "domainbed":
        return {"batch_size": 88}
    if method == "l2-sp":
        return {"weight_decay": 0}
    if method == "oracle" and recipe == "cwdg":
        return {"batch_size": 11, "steps": 69, "eval_every": 3}  # 76 rows, from three sources
    return {}


def settings(release, method="erm", **given):
    return resolve(release, None, method, {"target": "art"} | given).flat_settings()


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_method_changes_only_what_it_declares(release, recipe):
    for method in [entry["name"] for entry in list_methods() if entry["name"] != "zero-shot"]:
        resolved = settings(release, method, recipe=recipe)
        assert {key: resolved[key] for key in KEYS} == RECIPES[recipe] | declared_departures(method, recipe), method


@pytest.mark.parametrize("recipe", RECIPES)
def test_what_suits_one_optimizer_follows_the_optimizer(release, recipe):
    for optimizer, rate, beta1 in (("sgd", 0.01, 0.9), ("adam", 5e-5, 0.5)):
        dann = settings(release, "dann", recipe=recipe, optimizer=optimizer)
        assert (dann["lr"], dann["beta1"]) == (rate, beta1)
        assert settings(release, "irm", recipe=recipe, optimizer=optimizer)["irm.rescale"] == (optimizer == "sgd")
    assert settings(release, "clipood", recipe=recipe, optimizer="sgd")["lr"] == 0.01


@pytest.mark.parametrize("recipe", RECIPES)
def test_frozen_runs_take_adam_under_every_recipe(release, recipe):
    resolved = settings(release, recipe=recipe, frozen=True)
    assert {key: resolved[key] for key in FROZEN} == FROZEN


def test_asking_for_sgd_gives_a_frozen_run_the_cwdg_recipes_optimizer(release):
    resolved = settings(release, recipe="cwdg", frozen=True, optimizer="sgd")
    assert {key: resolved[key] for key in KEYS} == RECIPES["cwdg"] | FROZEN_CWDG


def test_a_table_tells_frozen_runs_under_sgd_from_those_under_adam(cwdg_release, tmp_path):
    train(cwdg_release, "erm", tmp_path / "old", frozen=True, steps=2, optimizer="sgd")
    train(cwdg_release, "erm", tmp_path / "new", frozen=True, steps=2, seed=1)
    rows = sorted({cell.method for cell in dgsplits.baselines.table(tmp_path).cells})
    assert ["optimizer=sgd" in row for row in rows].count(True) == 1
    assert len(rows) == 2


def test_a_search_keeps_to_the_optimizers_rates_and_spares_what_a_method_fixes(release):
    for draw in range(1, 6):
        assert 10**-3.5 <= settings(release, "dann", optimizer="sgd", draw=draw)["dann.lr"] <= 10**-1.5
        assert settings(release, "l2-sp", draw=draw)["weight_decay"] == 0


def test_rates_chosen_for_fine_tuning_with_adam_stay_out_of_other_runs(release):
    for method, rate in (("eqrm", 1e-6), ("rdm", 1.5e-5), ("urm", 5e-5)):
        key = f"{method}.lr"
        assert settings(release, method)[key] == rate != settings(release, method, draw=1)[key]
        for other in ({"frozen": True}, {"optimizer": "sgd"}):
            own = 1e-3 if (method, other.get("optimizer")) == ("urm", "sgd") else None
            assert [settings(release, method, draw=draw, **other)[key] for draw in (0, 1)] == [own, own]


def test_weights_that_diverge_outside_fine_tuning_with_adam_are_lower_there(release):
    cases = ({}, {"frozen": True}, {"optimizer": "sgd"})
    assert [settings(release, "ib-irm", **case)["ib-irm.weight"] for case in cases] == [100, 10, 10]
    assert [settings(release, "ib-irm", **case)["ib-irm.irm_weight"] for case in cases] == [100, 3, 100]
    assert [settings(release, "irm", **case)["irm.weight"] for case in cases] == [100, 10, 100]
    assert [settings(release, "iga", **case)["iga.weight"] for case in cases] == [1000, 1000, 0.01]
    assert [settings(release, "urm", **case)["urm.lr"] for case in cases] == [5e-5, None, 1e-3]


def test_grl_confuses_gently_wherever_the_backbone_trains(release):
    cases = ({"frozen": True}, {"optimizer": "sgd"}, {"optimizer": "adam"}, {"optimizer": "adamw"})
    assert [settings(release, "grl", **case)["grl.weight"] for case in cases] == [1, 0.1, 0.1, 0.1]
    assert [settings(release, "grl", **case)["grl.adversary"] for case in cases] == ["reversal", *["confusion"] * 3]


def test_the_authors_settings_on_vlcs(tmp_path, tiny_siglip):
    vlcs = known_datasets()["vlcs"]
    made = dgsplits.build(
        make_tree(tmp_path / "vlcs", vlcs.domains, vlcs.classes, 1), tmp_path / "r", model=tiny_siglip
    )
    swad = settings(made, "swad", target="SUN09", recipe="domainbed")
    assert (swad["eval_every"], swad["swad.tolerance"]) == (50, 0.2)
    assert settings(made, "vl2v-sd", target="SUN09")["swad.tolerance"] == 0.3


def test_clipood_crops_and_flips_alone_and_evaluates_on_the_middle(tmp_path, tiny_siglip):
    root = make_tree(tmp_path / "data", count=5)
    put(root / "toon" / "red" / "flat.png", encoded(Image.new("RGB", (30, 20), (200, 40, 90))))
    made = dgsplits.build(root, tmp_path / "release", model=tiny_siglip)
    (flat,) = made.table().filter(id="toon/red/flat.png")["sha256"]
    for method, keeps_colours in (("clipood", True), ("erm", False)):
        inputs = assemble(resolve(made, None, method, {"target": "art"}), None, torch.device("cpu"), Memo()).inputs
        draws = np.random.default_rng(0).random((20, inputs.draw_count))
        images = inputs.finish(inputs.training(inputs.keys([flat] * 20), draws))
        assert torch.equal(images, images[:1].expand_as(images)) == keeps_colours
    train(made, "clipood", tmp_path / "run", target="art", steps=2)
    wide = picture("wide", size=(60, 20))
    middle = transforms.CenterCrop(16)(transforms.Resize(16)(wide))
    np.testing.assert_allclose(*load_run(tmp_path / "run").probabilities([wide, middle]), atol=1e-6)


def test_a_setting_in_two_spellings_is_refused(release):
    with pytest.raises(DgsplitsError, match="weight_decay is given twice"):
        settings(release, **{"weight-decay": 0, "weight_decay": 0.5})


def test_compiling_does_not_make_another_experiment(release):
    plain, compiled = (resolve(release, None, "erm", {"target": "art"} | own) for own in ({}, {"compile": True}))
    assert (compiled.settings.compile, plain.settings.compile) == (True, "auto")
    assert (compiled.identity(), compiled.labels) == (plain.identity(), plain.labels)
