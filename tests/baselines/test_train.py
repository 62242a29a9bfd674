import json
import shutil

import polars as pl
import pytest
import torch
from safetensors.torch import load_file

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.files import file_digest
from dgsplits.baselines import list_methods, load_run, train
from dgsplits.baselines.methods.averaging.base import Averager
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.data import make_tree, put
from tests.support.models import save_transformers
from tests.support.processes import run_python
from tests.support.results import without_cost

METHODS = [method["name"] for method in list_methods() if method["part"] != "adaptation"]
SHORT = {"target": "art", "steps": 8, "eval_every": 2, "batch_size": 4, "lr": 1e-3, "checkpoint_seconds": 0}


def weights(folder):
    return file_digest(folder / "model.safetensors")


def test_the_list_has_every_method_of_the_design(cli):
    names = "zero-shot erm oracle coral mmd irm vrex groupdro mixup mldg dann cdann grl idfm rsc sagm lp-ft attn-tune "
    listed = json.loads(cli("baselines", "list", "--json").out)
    assert [method["name"] for method in listed][:25] == (names + "mpa swad miro vl2v-sd clipood l2-sp wise-ft").split()
    assert "Deep CORAL" in cli("baselines", "list").out


def own_weights(release, methods, folder, **shared):
    """Train each method briefly, and name those whose weights no earlier one has."""
    found = {}
    for method in methods:
        settings = {"steps": 4, "eval_every": 4, "batch_size": 4, "selection": "last", "lr": 0.003} | shared
        if method.endswith(("swad", "vl2v-sd")):  # with its start at once, the average spans the run
            settings["swad.start_patience"] = 1
        if method == "erm++":
            settings["erm++.probe_steps"] = 1
        if method == "coop":  # the tiny model reads 12 tokens
            settings["coop.tokens"] = 4
        if method == "sandmask":  # at its default sharpness, gradients this small get andmask's hard mask
            settings["sandmask.sharpness"] = 1e-4
        result = train(release, method, folder / method, settings=settings)
        assert result["method"] == method
        found.setdefault(weights(folder / method), method)
    return list(found.values())


def test_every_method_fine_tunes_to_weights_of_its_own(release, tmp_path):
    methods = [*METHODS, "miro+swad", "miro+mpa"]
    assert own_weights(release, methods, tmp_path, target="art") == methods


def test_every_frozen_method_trains_to_weights_of_its_own_under_cwdg(cwdg_release, tmp_path):
    methods = [method for method in METHODS if method not in ("attn-tune", "lora", "mixstyle", "dsu")]
    assert own_weights(cwdg_release, methods, tmp_path, frozen=True) == methods
    for method in methods:
        adapter = load_file(tmp_path / method / "model.safetensors").get("backbone.network.2.weight")
        assert method in ("zero-shot", "tip-adapter", "coop") if adapter is None else adapter.any(), method


@pytest.mark.parametrize("protocol", ["release", "cwdg_release"])
def test_evaluate_gives_the_score_that_training_printed(protocol, request, tiny_siglip, tmp_path, cli):
    made = request.getfixturevalue(protocol)
    key, target = ("cwdg_accuracy", []) if made.kind == "cwdg" else ("all_accuracy", ["--target", "art"])
    for method in ("zero-shot", "erm", "oracle"):
        flags = ["--method", method, "--out", tmp_path / method, "--steps", 2, "--batch-size", 4, "--json", *target]
        result = json.loads(cli("baselines", "train", made, "--backbone", tiny_siglip, *flags).out)
        assert result[key] == dgsplits.evaluate(made, tmp_path / method, partial=method == "oracle")[key]


def test_the_target_has_no_say_in_the_weights(tree, tiny_siglip, release, tmp_path):
    changed = shutil.copytree(tree, tmp_path / "data", ignore=shutil.ignore_patterns("art"))
    make_tree(tmp_path / "new", ["elsewhere"], ["red", "blue"], 7).joinpath("elsewhere").rename(changed / "art")
    other = dgsplits.build(changed, tmp_path / "other", model=tiny_siglip)
    for method in ("erm", "miro+swad", "logit-adjust", "dfr", "tip-adapter", "erm++"):
        for made, out in ((release, "a"), (other, "b")):
            train(made, method, tmp_path / method / out, **SHORT)
        assert weights(tmp_path / method / "a") == weights(tmp_path / method / "b")


@pytest.mark.parametrize("method", ["dann+swad", "irm+lp-ft+mpa", "groupdro+wise-ft", "clipood", "miro"])
def test_a_run_cut_off_at_any_step_resumes_to_the_same_weights(release, method, tmp_path, monkeypatch):
    settings = (
        SHORT
        | {"steps": 7, "dropout": 0.1}
        | ({"irm.switch_step": 3, "lp-ft.probe_steps": 5} if "irm" in method else {})
    )
    whole, step, steps_run = (
        train(release, method, tmp_path / "whole", settings=settings),
        MethodTrainer.training_step,
        [],
    )
    for cut in (1, 3, 4, 6):

        def cut_off(self, *arguments, cut=cut):
            steps_run.append(self.state.global_step)
            return 1 / 0 if self.state.global_step == cut else step(self, *arguments)

        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(MethodTrainer, "training_step", cut_off)
            train(release, method, tmp_path / "cut", settings=settings)
    assert steps_run == [0, 1, 0, 1, 2, 3, 2, 3, 4, 4, 5, 6]
    assert without_cost(train(release, method, tmp_path / "cut", settings=settings)) == without_cost(whole)
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    assert not (tmp_path / "cut" / "checkpoints").exists()


def test_a_half_written_checkpoint_is_passed_over(release, tiny_resnet, tmp_path, monkeypatch):
    settings, save = SHORT | {"backbone": tiny_resnet, "image_size": 32, "init": "random"}, Averager.on_save
    train(release, "swad", tmp_path / "whole", **settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Averager,
            "on_save",
            lambda self, args, state, *a, **k: 1 / 0 if state.global_step == 4 else save(self, args, state, *a, **k),
        )
        train(release, "swad", tmp_path / "cut", **settings)
    with pytest.raises(DgsplitsError, match=r"lr was 0\.001, is now 0\.1"):
        train(release, "swad", tmp_path / "cut", **settings | {"lr": 0.1})
    train(release, "swad", tmp_path / "cut", **settings, workers=1)
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")


@pytest.mark.parametrize(
    "backbone", ["open_clip", "resnet", "clip", "dinov2", "mnist-cnn", "torchvision:alexnet", "frozen"]
)
def test_a_finished_run_predicts_what_it_scored(backbone, release, tree, tiny_open_clip, tiny_resnet, tmp_path):
    folders = {"open_clip": tiny_open_clip, "resnet": tiny_resnet}
    if backbone in ("clip", "dinov2"):
        folders[backbone] = save_transformers(tmp_path / "model", backbone)
    method, settings = (
        ("miro+mpa", {"backbone": folders[backbone], "image_size": 24}) if backbone in folders else ("erm", {})
    )
    if backbone.startswith(("mnist", "torchvision")):
        settings = {
            "backbone": backbone,
            "init": "random",
            "image_size": 64 if "alexnet" in backbone else 28,
            "optimizer": "sgd",
        }
    train(release, method, tmp_path / "run", **SHORT | {"steps": 2, "frozen": backbone == "frozen"} | settings)
    scored, predictor = pl.read_parquet(tmp_path / "run" / "predictions.parquet"), load_run(tmp_path / "run")
    files = [tree / name for name in scored["id"]]
    assert predictor.probabilities(files).max(1) == pytest.approx(scored["confidence"].to_numpy(), abs=1e-4)
    assert predictor.predict(files) == scored["prediction"].to_list()


def test_what_each_kind_of_run_leaves_untouched(release, tiny_siglip, tiny_resnet, tmp_path):
    def changed(method, pretrained, prefix, **settings):
        train(release, method, tmp_path / method / str(len(settings)), **SHORT, **settings)
        start = {key.removeprefix(prefix): value for key, value in load_file(pretrained / "model.safetensors").items()}
        end = load_file(tmp_path / method / str(len(settings)) / "model.safetensors")
        own = {key.removeprefix("backbone.network."): value for key, value in end.items() if key.startswith("backbone")}
        return {key for key, value in own.items() if not torch.equal(value, start[key])}

    tuned = changed("attn-tune", tiny_siglip, "vision_model.")
    assert len(tuned) >= 14 and all(".self_attn." in key for key in tuned)
    small = {"backbone": tiny_resnet, "image_size": 32}
    frozen_statistics = changed("sagm", tiny_resnet, "", **small)
    assert "bn1.weight" in frozen_statistics and "bn1.running_mean" not in frozen_statistics
    assert "bn1.running_mean" in changed("sagm", tiny_resnet, "", **small, init="random")


def test_zero_shot_is_the_releases_own_and_the_fixed_point_of_the_text_methods(release, tmp_path):
    expected = release.table().filter(domain="art")["zero_shot_label"].to_list()
    train(release, "zero-shot", tmp_path / "zero", target="art")
    train(release, "wise-ft", tmp_path / "wise", **SHORT, frozen=True, settings={"wise-ft.alpha": 0})
    train(release, "vl2v-sd", tmp_path / "vl2v", **SHORT)
    assert pl.read_parquet(tmp_path / "zero" / "predictions.parquet")["prediction"].to_list() == expected
    heads = [load_file(tmp_path / name / "model.safetensors")["head.weight"] for name in ("zero", "wise", "vl2v")]
    assert torch.equal(heads[0], heads[1]) and torch.equal(heads[0], heads[2])


def test_selection_follows_validation_unless_test_is_asked_for_and_labelled(release, tmp_path, cli):
    settings = SHORT | {"frozen": True, "lr": 0.3, "steps": 30, "track_test": True}
    for rule, key in (("validation", "validation_accuracy"), ("test", "test_accuracy")):
        result = train(release, "erm", tmp_path / rule, **settings, selection=rule)
        best = max(result["history"], key=lambda entry: (entry[key], entry["step"]))
        assert (result["selected_step"], result["all_accuracy"]) == (best["step"], pytest.approx(best["test_accuracy"]))
        for command in (("evaluate", release), ("baselines", "table")):
            assert ("SELECTED ON T" in cli(*command, tmp_path / rule).out.split("**Highest")[0]) == (rule == "test")


def test_refusals_that_need_the_model_leave_no_folder(release, tiny_resnet, tmp_path):
    for method, cause in (("clipood", "text tower"), ("attn-tune", "attention layers")):
        with pytest.raises(DgsplitsError, match=cause):
            train(release, method, tmp_path / "run", backbone=tiny_resnet, **SHORT)
    assert not (tmp_path / "run").exists()
    with pytest.raises(DgsplitsError, match="not empty and not a run"):
        train(release, "erm", put(tmp_path / "mine" / "notes.txt", b"x").parent, **SHORT)


def test_a_plugin_a_logger_and_a_loss_that_is_not_finite(release, tmp_path, cli, monkeypatch, own_methods):
    from transformers import TrainerCallback, integrations

    logs = []
    recorder = type("Recorder", (TrainerCallback,), {"on_log": lambda self, *a, **k: logs.append(k["logs"])})
    monkeypatch.setitem(integrations.INTEGRATION_TO_CALLBACK, "recorder", recorder)
    source = """
from dgsplits.baselines import Objective, Options, register
class ScaledOptions(Options):
    divisor: float = 2.0
@register
class Scaled(Objective):
    name, options_type = "scaled", ScaledOptions
    def loss(self, model, batch):
        return super().loss(model, batch) / self.options.divisor
"""
    command = [
        "baselines",
        "train",
        release,
        "--plugin",
        put(tmp_path / "mine.py", source.encode()),
        "--method",
        "scaled+mpa",
        "--target",
        "art",
        "--steps",
        4,
        "--frozen",
    ]
    assert "scaled+mpa" in cli(*command, "--out", tmp_path / "a", "--set", "report_to=recorder").out
    assert {"loss", "eval_accuracy"} <= {key for entry in logs for key in entry}
    assert (
        "not finite (inf) at step 1"
        in cli(*command, "--out", tmp_path / "b", "--set", "scaled.divisor=0", fails=True).err
    )


@pytest.mark.parametrize(("method", "sources"), [("erm", ["photo"]), ("fish", None)])
def test_a_batch_of_one_for_live_batch_norm_is_explained(method, sources, release, tmp_path):
    settings = SHORT | {"backbone": "torchvision:resnet18", "init": "random", "image_size": 32, "batch_size": 1}
    with pytest.raises(DgsplitsError, match="Raise --set batch_size"):
        train(release, method, tmp_path, settings=settings | {"sources": sources})


def test_two_torchrun_processes_equal_one(release, tmp_path):
    settings = SHORT | {"optimizer": "sgd", "lr": 0.05, "precision": "fp32"}
    methods = ("groupdro+swad", "sagm+lp-ft", "grl", "fish", "erm++")
    script = f"""
import dgsplits
for method in {methods!r}:
    dgsplits.baselines.train({release.name!r}, method, {str(tmp_path)!r} + "/two/" + method, **{settings!r})
"""
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    run_python(*launch, put(tmp_path / "script.py", script.encode()), CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo")
    for method in methods:
        train(release, method, tmp_path / "one" / method, **settings)
        one, two = (load_file(tmp_path / count / method / "model.safetensors") for count in ("one", "two"))
        torch.testing.assert_close(two, one, atol=1e-4, rtol=1e-3)
        assert json.loads((tmp_path / "two" / method / "result.json").read_text())["code"]["processes"] == 2
