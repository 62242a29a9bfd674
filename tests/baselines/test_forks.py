"""The shapes that DomainBed's forks have: their own networks, SWAD's interface, and trainers that do more."""

import json
import sys
from copy import deepcopy
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import polars as pl
import pytest
import torch
from safetensors.torch import load_file

from dgsplits import DgsplitsError
from dgsplits.baselines import load_run, table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.hosting.checkout import close_checkout, open_checkout
from dgsplits.baselines.hosting.objective import Hosted
from dgsplits.baselines.hosting.watching import LISTED, Watched, watched
from dgsplits.baselines.sweeps.dry_run import dry_run
from dgsplits.baselines.training.caveats import foreseen_caveats
from tests.baselines.test_hosting import cut_off
from tests.support.domainbed import SWAD_CHECKOUT, checkout_with, flat_checkout
from tests.support.sweeps import sweep_file

SHORT = {"target": "art", "steps": 3, "eval_every": 3, "image_size": 16, "workers": 0}


@pytest.fixture
def run(release, tmp_path):
    """On its own network, unless it is given a backbone. `source` is added to the stand-in's algorithms."""

    def train_fork(name, out="run", source="", **settings):
        checkout = checkout_with(tmp_path / "checkout", source, SWAD_CHECKOUT) if source else SWAD_CHECKOUT
        return train(release, f"domainbed:{name}", tmp_path / out, domainbed=checkout, settings=SHORT | settings)

    return train_fork


def test_its_own_network_ends_as_in_its_own_loop_and_reloads(run, tree, tmp_path, monkeypatch):
    batches, copies, take_steps = [], [], Hosted.take_steps

    def keeping(self, model, batch, step_optimizer):
        copies.append(deepcopy(self.context.model.algorithm))
        batches.append({"x": list(batch.inputs.chunk(2)), "y": list(batch.labels.chunk(2))})
        return take_steps(self, model, batch, step_optimizer)

    monkeypatch.setattr(Hosted, "take_steps", keeping)
    result = run("Late")
    own = copies[0]
    assert (own.hparams.pull, own.hparams.smoothing, own.hparams.total_steps) == (0.01, 0.125, 3)
    assert own.hparams.class_names == result["data"]["classes"] and own.hparams.swad_kwargs.n_converge == 3
    for step, batch in enumerate(batches):
        own.update(**batch, step=step)
    saved = load_file(tmp_path / "run" / "model.safetensors")
    torch.testing.assert_close(saved, {f"algorithm.{name}": value for name, value in own.state_dict().items()})
    assert result["model"]["name"] == result["settings"]["backbone"] == "domainbed:own"
    assert "domainbed.swad" not in result["settings"] and "wandb" not in sys.modules

    close_checkout()
    rows = pl.read_parquet(tmp_path / "run" / "predictions.parquet")
    loaded = load_run(tmp_path / "run", domainbed=SWAD_CHECKOUT)
    confidences = loaded.probabilities([tree / row for row in rows["id"]]).max(1)
    assert confidences == pytest.approx(rows["confidence"].to_numpy(), abs=1e-3)


def test_a_run_records_its_pretrained_weights_and_a_table_says_whose_network_it_is(run, tiny_resnet, tmp_path):
    first, reseeded = (run("ERM", f"runs/{seed}", seed=seed)["model"]["weights_digest"] for seed in (0, 1))
    assert first == reseeded != run("ERM", **{"domainbed.release": 2})["model"]["weights_digest"]

    run("ERM", "runs/ours", backbone=tiny_resnet)
    run("ERM", "runs/older", backbone=tiny_resnet, seed=1)
    older = tmp_path / "runs" / "older" / "result.json"
    record = json.loads(older.read_text())
    record["settings"]["domainbed.freeze_bn"] = False
    del record["settings"]["batch_norm"]
    older.write_text(json.dumps(record))
    names = {cell.method for cell in table(tmp_path / "runs").cells}
    marks = sorted(("own network" in name, "batch_norm=live" in name) for name in names)
    assert marks == [(False, False), (False, True), (True, False)]
    assert load_run(older.parent).classes == record["data"]["classes"]


def test_a_setting_changes_the_weights_or_is_refused(run, tiny_resnet, tmp_path):
    assert run("ERM", "a")["files"] != run("ERM", "b", **{"domainbed.gain": 0.5})["files"]
    unread = [{"backbone": tiny_resnet, "domainbed.gain": 0.5}, {"domainbed.late_weight": 2}, {"dropout": 0.5}]
    for settings in unread:
        with pytest.raises(DgsplitsError, match=f"never reads {[*settings][-1]}"):
            run("ERM", **settings)
        assert not (tmp_path / "run").exists()


def test_a_setting_that_is_read_late_is_judged_when_training_ends(run, tmp_path, monkeypatch, caplog):
    late = {"domainbed.late_weight": 2}
    with pytest.raises(DgsplitsError, match=r"never reads domainbed\.late_weight"):
        run("Late", "short", steps=2, **late)
    assert not (tmp_path / "short" / "result.json").exists()

    resumable = late | {"steps": 6, "eval_every": 2, "checkpoint_seconds": 0}
    cut_off(monkeypatch, lambda: run("Late", **resumable))
    with caplog.at_level("INFO", "dgsplits"):
        assert len(run("Late", **resumable)["history"]) == 3 and "Resuming" in caplog.text


def attributes_of(hparams):
    module = torch.nn.Module()
    for key, value in hparams.items():
        setattr(module, key, value)
    return module


@pytest.mark.parametrize(
    ("read", "keys"),
    [
        (lambda given: given.a, {"a"}),
        (lambda given: deepcopy(given).get("a"), {"a"}),
        (lambda given: given.copy().pop("b"), {"b"}),
        (lambda given: dict(**given)["a"], {"a"}),
        (lambda given: (lambda b, **_: b)(**given), {"b"}),
        (lambda given: SimpleNamespace(**given).b, {"b"}),
        (lambda given: attributes_of(given).a, {"a"}),
        (lambda given: [value for key, value in given.items() if key.startswith("a")], {"a"}),
        (lambda given: json.dumps(given, sort_keys=True) and [given[key] for key in given], set()),
        (lambda given: given.update(a=3) or deepcopy(given).a + dict(given)["a"] + given.b, {"b"}),
        (lambda given: "a" in given and repr(given), set()),
    ],
)
def test_each_way_to_read_a_hyperparameter_is_seen(read, keys, monkeypatch):
    monkeypatch.setattr(Watched, "reads", set())
    read(watched({"a": 1, "b": 2}))
    assert Watched.reads - {LISTED} == keys


@pytest.mark.parametrize("freezes", [True, False])
def test_the_run_decides_the_batch_norm_of_its_own_network(freezes, run, tmp_path, monkeypatch):
    """Each network here would do the opposite. The BatchNorm that a method adds always learns."""
    source = f"""
class Normed(ERM):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.classifier = nn.Sequential(nn.BatchNorm1d(12), self.classifier)

    def train(self, mode=True):
        super().train(mode)
        self.featurizer.network[1].train(mode and {freezes})
"""
    monkeypatch.setattr(Settings, "freezes_batch_norm", freezes)
    run("Normed", source=source)
    saved = load_file(tmp_path / "run" / "model.safetensors")
    assert saved["algorithm.featurizer.network.1.num_batches_tracked"] == (0 if freezes else 3)
    assert saved["algorithm.classifier.0.num_batches_tracked"] == 3


SCHEDULED = """
class Mine(ERM):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.scheduler = self.hparams.anneals
"""


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        (
            "Phased",
            {"source": "class Phased(ERM):\n def begin_phase(self): pass"},
            r"`begin_phase` at \S+trainer.py:\d",
        ),
        ("Mine", {"source": "class Mine(ERM):\n def summarize(self): pass"}, "`summarize`"),
        ("Mine", {"source": SCHEDULED, "domainbed.anneals": True}, "`scheduler.step`"),
        ("Mine", {"source": "class Mine(ERM):\n transforms = {'x_strong': abs}"}, "x_strong"),
        ("Mine", {"source": SCHEDULED}, "--set domainbed.anneals=VALUE"),
        ("ERM", {"domainbed.model": "clip"}, "No module named 'absent_clip'"),
        ("ERM", {"domainbed.model": "transformer"}, r"transformer.py:\d+ .*RetiredLayer"),
        ("ERM", {"init": "random"}, "builds its own network"),
        ("ERM", {"backbone": "domainbed:own", "frozen": True}, "without --frozen"),
    ],
)
def test_what_would_run_in_part_or_not_at_all_is_refused_with_its_reason(name, settings, cause, run):
    with pytest.raises(DgsplitsError, match=cause):
        run(name, **settings)


def test_what_its_trainer_does_only_at_times_is_a_caveat(release, tmp_path):
    source = "class Mine(ERM):\n def begin_phase(self): pass\n def plot(self): pass"
    trainer = checkout_with(tmp_path, source, SWAD_CHECKOUT) / "domainbed" / "trainer.py"
    trainer.write_text(f"{trainer.read_text()}    schedule = Cosine(algorithm.optimizer)\n")
    open_checkout(tmp_path)
    (caveat,) = foreseen_caveats(resolve(release, None, "domainbed:Mine", SHORT))
    plot, optimizer, swad = caveat.names
    assert "`plot`" in plot and "optimizer" in optimizer and "+swad" in swad
    (averaged,) = foreseen_caveats(resolve(release, None, "domainbed:ERM+swad", SHORT | {"steps": 9}))
    assert averaged.names == (optimizer,)


@pytest.fixture
def weights_server(tmp_path, monkeypatch):
    """The address of a file of weights, and the requests for it."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({}, tmp_path / "weights.pt")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/weights.pt", requests
        server.shutdown()


def test_nothing_is_fetched_for_a_refusal_or_a_dry_run(run, release, weights_server, tiny_resnet, tmp_path):
    address, requests = weights_server
    source = f"""
class Mine(ERM):
    def __init__(self, *arguments):
        torch.hub.load_state_dict_from_url({address!r})
        super().__init__(*arguments)
"""
    with pytest.raises(DgsplitsError, match="Leave out --backbone and --frozen"):
        run("Mine", source=source, backbone=tiny_resnet)
    methods = ["domainbed:Mine", "domainbed:ERM"]
    file = sweep_file(tmp_path, release, methods=methods, targets=["art"], settings={"dropout": 0.5})
    (refused,) = dry_run(file, tmp_path / "out").refused
    assert "domainbed-ERM" in refused and not requests
    run("Mine", source=source)
    assert requests == ["/weights.pt"]


def test_a_checkout_without_a_domainbed_folder_takes_our_featurizer(release, tmp_path):
    checkout = flat_checkout(tmp_path / "fork", has_bare_imports=True)
    result = train(release, "domainbed:Pull", tmp_path / "run", domainbed=checkout, frozen=True, target="art", steps=3)
    assert result["model"]["probe_outputs"] and not result["model"].get("reload_fault")
