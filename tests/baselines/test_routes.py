"""`compile=auto`: its decision, its self-check and its way back. A planted route stands in for the compiler."""

from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from dgsplits import DgsplitsError
from dgsplits.baselines import list_methods, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods.base import Need, Objective
from dgsplits.baselines.methods.objectives.erm_plus_plus import ErmPlusPlus
from dgsplits.baselines.methods.objectives.miro import Miro
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.modeling import compiling
from dgsplits.baselines.modeling.compiling import Compiler
from dgsplits.baselines.modeling.tapping import recorded
from dgsplits.baselines.training import routes
from dgsplits.baselines.training.route_check import RouteCheckError
from dgsplits.baselines.training.trainer import MethodTrainer
from tests.support.toy import fit, toy_model, toy_part

SETTINGS = {"target": "art", "steps": 6, "eval_every": 2, "batch_size": 2, "lr": 0.01, "dropout": 0.1}
SETTINGS |= {"selection": "last", "checkpoint_seconds": 0}
TRIAL_PASSES = 4
OBJECTIVES = {parse_method(entry["name"]).objective for entry in list_methods()}
COMPILED = [kind for kind in OBJECTIVES if kind.safe_route() != "plain" and Need.EMBEDDINGS not in kind.needs]


@pytest.fixture
def plant(monkeypatch):
    """Makes `fault(features, passes so far)` the fast route, and returns the list of its passes."""

    def planted(fault=lambda features, count: features):
        passes = []

        def route(backbone, inputs):
            passes.append(inputs)
            return fault(backbone(inputs), len(passes))

        monkeypatch.setattr(compiling, "_compiled", lambda *_: route)
        return passes

    monkeypatch.setattr(routes, "_failed", {})
    monkeypatch.setattr(compiling, "_uncaptured", set())
    monkeypatch.setattr(routes, "forget_compilations", lambda: None)
    return planted


@pytest.fixture
def as_on_gpu(monkeypatch):
    planned = routes.planned_route
    monkeypatch.setattr(routes, "planned_route", lambda spec, *_: planned(spec, "cuda"))
    monkeypatch.setattr(routes, "_STEPS_THAT_REPAY", {"graphs": 1, "compiled": 1})


@pytest.fixture(scope="module")
def plain_weights(release, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    train(release, "groupdro", out, compile=False, **SETTINGS)
    return load_file(out / "model.safetensors")


def assert_weights(out, expected):
    torch.testing.assert_close(load_file(out / "model.safetensors"), expected, rtol=0, atol=0)


def doubled_gradient(features, count):
    return 2 * features - features.detach()


def failing_at(number):
    def fault(features, count):
        if count == number:
            raise torch.OutOfMemoryError("planted")
        return features

    return fault


@pytest.mark.parametrize(
    ("method", "settings", "device", "processes", "route"),
    [
        ("erm", {}, "cuda", 1, "graphs"),
        ("miro+swad", {}, "cuda", 1, "graphs"),
        ("lora", {}, "cuda", 1, "graphs"),
        ("mixup", {}, "cuda", 1, "compiled"),
        ("sagm", {}, "cuda", 1, "compiled"),
        ("lp-ft", {}, "cuda", 1, "compiled"),
        ("iga", {"compile": True}, "cuda", 1, "plain"),
        ("zero-shot", {}, "cuda", 1, "plain"),
        ("erm", {"steps": 600}, "cuda", 1, "plain"),
        ("erm", {"steps": 600, "compile": True}, "cuda", 1, "graphs"),
        ("erm", {"compile": False}, "cuda", 1, "plain"),
        ("erm", {"frozen": True, "compile": True}, "cuda", 1, "plain"),
        ("erm", {}, "cuda", 2, "plain"),
        ("erm", {"compile": True}, "cuda", 2, "compiled"),
        ("erm", {}, "cpu", 1, "plain"),
        ("erm", {"compile": True}, "cpu", 1, "compiled"),
    ],
)
def test_the_plan_decides(release, method, settings, device, processes, route):
    spec = resolve(release, None, method, {"target": "art", "steps": 5000} | settings)
    assert routes.planned_route(spec, device, processes) == route


def test_a_sound_route_is_used_and_its_check_leaves_no_trace(release, plant, as_on_gpu, plain_weights, tmp_path):
    passes = plant()
    cost = train(release, "groupdro", tmp_path, **SETTINGS)["cost"]
    assert (cost["route"], cost["fell_back"], len(passes)) == ("graphs", None, TRIAL_PASSES + 6)
    assert_weights(tmp_path, plain_weights)


@pytest.mark.parametrize(
    ("fault", "why", "first_route"),
    [
        (doubled_gradient, "self-check", "plain"),
        (failing_at(1), "error", "plain"),
        (failing_at(TRIAL_PASSES + 4), "error", "graphs + plain"),  # between two checkpoints
        (lambda features, count: features * (torch.nan if count > TRIAL_PASSES + 2 else 1), "error", "graphs + plain"),
    ],
)
def test_auto_falls_back_once_and_ends_with_the_plain_weights(
    fault, why, first_route, release, plant, as_on_gpu, plain_weights, tmp_path, caplog
):
    plant(fault)
    for out, route in ((tmp_path / "first", first_route), (tmp_path / "second", "plain")):
        cost = train(release, "groupdro", out, **SETTINGS)["cost"]
        assert (cost["route"], cost["fell_back"]) == (route, why)
        assert_weights(out, plain_weights)
        assert not (out / "checkpoints").exists()
    assert sum(record.name == routes.__name__ for record in caplog.records) == 1


def test_a_process_that_the_fault_ended_resumes_plainly(release, plant, as_on_gpu, tmp_path, monkeypatch):
    passes = plant(failing_at(1))
    take_step = MethodTrainer.training_step

    def poisoned(*arguments):
        if passes:
            raise RuntimeError("an illegal memory access")
        return take_step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="illegal"):
        patch.setattr(MethodTrainer, "training_step", poisoned)
        train(release, "erm", tmp_path, **SETTINGS)
    assert train(release, "erm", tmp_path, **SETTINGS)["cost"]["fell_back"] == "error"
    assert len(passes) == 1


def test_a_fast_run_resumes_exactly_even_where_a_phase_begins(release, plant, as_on_gpu, tmp_path):
    settings = SETTINGS | {"erm++.probe_steps": 2, "erm++.retrain": False}
    plant(lambda features, count: features * 1.0001)
    assert train(release, "erm++", tmp_path / "whole", settings=settings)["cost"]["route"] == "graphs"

    def interrupting(features, count):
        raise KeyboardInterrupt

    plant(interrupting)
    with pytest.raises(KeyboardInterrupt):
        train(release, "erm++", tmp_path / "cut", settings=settings)
    plant(lambda features, count: features * 1.0001)
    train(release, "erm++", tmp_path / "cut", settings=settings)
    assert_weights(tmp_path / "cut", load_file(tmp_path / "whole" / "model.safetensors"))


def test_only_true_stops(release, plant, tmp_path):
    plant(doubled_gradient)
    with pytest.raises(DgsplitsError, match="gradients differ"):
        train(release, "erm", tmp_path, compile=True, **SETTINGS)


def test_compiling_is_timed_apart(release, plant, tmp_path, monkeypatch):
    passes = plant()
    monkeypatch.setattr("dgsplits.baselines.training.cost.time", SimpleNamespace(monotonic=lambda: len(passes)))
    cost = train(release, "erm", tmp_path, compile=True, **SETTINGS)["cost"]
    assert (cost["seconds"], cost["compile_seconds"]) == (SETTINGS["steps"], TRIAL_PASSES)


def test_a_skipped_capture_is_no_graph_for_any_run_that_shares_it(release, plant, as_on_gpu, tmp_path):
    def skipping(features, count):
        compiling.counters["inductor"]["cudagraph_skips"] += count == 1
        return features

    plant(skipping)
    for name in ("first", "second"):
        assert train(release, "erm", tmp_path / name, **SETTINGS)["cost"]["route"] == "compiled"


@pytest.mark.parametrize(("method", "frozen"), [("iga", False), ("erm", True), ("erm", False)])
def test_true_says_once_that_a_run_cannot_compile(method, frozen, release, plant, tmp_path, caplog):
    plant()
    routes._warn_uncompiled.cache_clear()
    settings = {"target": "art", "steps": 1, "batch_size": 2, "compile": True, "frozen": frozen}
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):  # which only a step can show
        for name in ("first", "second"):
            assert train(release, method, tmp_path / name, **settings)["cost"]["route"] == "plain"
    assert sum(record.name == routes.__name__ for record in caplog.records) == 1


def test_a_bad_value_is_told_every_choice(release):
    with pytest.raises(DgsplitsError, match="true or false, or 'auto'"):
        resolve(release, None, "erm", {"target": "art", "compile": "Auto"})


def fit_toy(kind, folder, compiler=None, **options):
    model = toy_model(dropout=0.1)
    model.compiler = compiler
    torch.manual_seed(0)
    return fit(model, toy_part(kind, model, texts=torch.eye(4, 9), **options), folder).state_dict()


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda features, count: features.flip(0), "features"),
        (lambda features, count: features * torch.nan, "features"),
        (lambda features, count: features.detach() + 0 * features, "gradients"),
        (lambda features, count: doubled_gradient(features, count) if count > 2 else features, "gradients"),  # a replay
    ],
)
def test_each_kind_of_wrong_route_is_noticed(fault, named, plant, tmp_path):
    plant(fault)
    with pytest.raises(RouteCheckError, match=named):
        fit_toy(Objective, tmp_path, Compiler(has_graphs=True))


@pytest.mark.parametrize("kind", sorted(COMPILED, key=lambda kind: kind.name), ids=lambda kind: kind.name)
def test_every_objective_is_checked_without_a_trace_and_declares_its_passes(kind, plant, tmp_path):
    plant()
    options = dict.fromkeys(kind.options_type.scaled, 2)
    has_graphs = kind.safe_route() == "graphs"
    compiler = Compiler(has_graphs)
    checked = fit_toy(kind, tmp_path, compiler, **options)
    torch.testing.assert_close(checked, fit_toy(kind, tmp_path, **options), rtol=0, atol=0)
    assert compiler.was_used and compiler.has_graphs == has_graphs


def test_a_sharp_loss_does_not_turn_rounding_into_a_fault(plant, tmp_path):
    class Sharp(Objective):
        def loss(self, model, batch):
            return (1e4 * model.features(batch.inputs)).sin().mean()

    plant(lambda features, count: features * 1.0005)
    compiler = Compiler(has_graphs=True)
    fit_toy(Sharp, tmp_path, compiler)
    assert compiler.was_used


def test_a_wrong_stage_is_noticed(plant, tmp_path):
    model = toy_model()
    model.compiler = Compiler(has_graphs=True)

    def spoiled(features, count):
        recorded(model.modules())[0].mul_(1.1)
        return features

    plant(spoiled)
    with pytest.raises(RouteCheckError, match="stages"):
        fit(model, toy_part(Miro, model), tmp_path)


def test_a_later_phase_is_checked_too(plant, tmp_path):
    plant(doubled_gradient)
    with pytest.raises(RouteCheckError):
        fit_toy(ErmPlusPlus, tmp_path, Compiler(has_graphs=True), probe_steps=5)


def test_a_plugin_with_two_passes_loses_its_graphs_and_keeps_its_own_state(plant, tmp_path):
    class Twice(Objective):
        calls = 0

        def loss(self, model, batch):
            self.calls += 1
            return super().loss(model, batch) + super().loss(model, batch) / self.calls

    plant()
    compiler = Compiler(has_graphs=True)
    torch.testing.assert_close(fit_toy(Twice, tmp_path, compiler), fit_toy(Twice, tmp_path), rtol=0, atol=0)
    assert compiler.was_used and not compiler.has_graphs


def test_a_hook_keeps_a_pass_plain(plant, tmp_path):
    passes = plant()
    model = toy_model()
    model.compiler = Compiler(has_graphs=True)
    model.backbone.network[1].register_forward_hook(lambda *_: None)
    fit(model, toy_part(Objective, model), tmp_path)
    assert not passes


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_cudnn_searches_unless_results_must_repeat(is_deterministic):
    torch.use_deterministic_algorithms(is_deterministic)
    try:
        with routes.searching_convolutions():
            assert torch.backends.cudnn.benchmark != is_deterministic
    finally:
        torch.use_deterministic_algorithms(False)
    assert not torch.backends.cudnn.benchmark


def test_a_halved_gradient_is_found_in_bf16_too(release, plant, as_on_gpu, tmp_path):
    plant(lambda features, count: (features + features.detach()) / 2)
    cost = train(release, "erm", tmp_path, precision="bf16", **SETTINGS)["cost"]
    assert (cost["route"], cost["fell_back"]) == ("plain", "self-check")
