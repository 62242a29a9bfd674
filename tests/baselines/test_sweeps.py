import json
import shutil
from statistics import mean, stdev

import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.files import file_digest
from dgsplits.baselines import plan, sweep, table, train
from dgsplits.baselines.sweeps.pools import worker_gpus
from dgsplits.baselines.training.selection import Evaluator
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.sources.known import known_datasets
from tests.support.data import make_tree
from tests.support.domainbed import CHECKOUT
from tests.support.models import save_transformers
from tests.support.processes import ROOT, run_python
from tests.support.sweeps import QUICK, sweep_file


def read_result(folder):
    return json.loads((folder / "result.json").read_text())


def test_every_shipped_sweep_plans(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    files = [*(ROOT / "baselines" / "papers").glob("*.yaml"), *(ROOT / "baselines" / "experiments").glob("*.yaml")]
    counts = {
        file.stem: len(cli("baselines", "sweep", file, "--out", "runs", "--dry-run").out.splitlines()) for file in files
    }
    assert len(counts) == 13 and all(counts.values()) and not list(tmp_path.iterdir())
    assert (counts["ipoop_table2"], counts["cwdg_table2"], counts["cwdg_table4"]) == (13 * 22 + 5, 18 * 4 * 5, 72 * 3)


def test_averages_share_a_run_and_equal_separate_ones(release, tmp_path, monkeypatch):
    methods = ["erm", "mpa", "swad", "miro", "miro+mpa", "miro+swad"]
    settings, own = (
        {"steps": 12, "eval_every": 2, "batch_size": 2, "lr": 0.01, "dropout": 0.1},
        {"swad.tolerance": 0, "swad.end_patience": 1},
    )
    steps, tested, step, logits = [], [], MethodTrainer.training_step, Evaluator.logits
    with monkeypatch.context() as patch:
        patch.setattr(MethodTrainer, "training_step", lambda *arguments: steps.append(1) or step(*arguments))
        patch.setattr(
            Evaluator, "logits", lambda self, rows: tested.append("art" in rows["domain"]) or logits(self, rows)
        )
        assert not sweep(
            sweep_file(tmp_path, release, methods=methods, targets=["art"], settings=settings | own), tmp_path / "out"
        ).failed
    assert (len(steps), sum(tested)) == (2 * 12, 6)
    for method in methods:
        alone, shared = (
            train(
                release, method, tmp_path / method, target="art", settings=settings | (own if "swad" in method else {})
            ),
            tmp_path / "out" / "toys" / "art" / method / "seed-0",
        )
        assert file_digest(tmp_path / method / "model.safetensors") == file_digest(shared / "model.safetensors")
        assert all(alone[key] == read_result(shared)[key] for key in ("history", "domains", "averaging"))


def test_a_killed_sweep_gives_the_same_table(release, tmp_path, cli):
    file = sweep_file(tmp_path, release, methods=["zero-shot", "erm", "swad", "oracle"], seeds=[0, 1])
    code = f"""
import itertools, os, dgsplits
from dgsplits.baselines.training.trainer import MethodTrainer
step, count = MethodTrainer.training_step, itertools.count()
MethodTrainer.training_step = lambda *arguments: os.kill(os.getpid(), 9) if next(count) == 31 else step(*arguments)
dgsplits.baselines.sweep({str(file)!r}, {str(tmp_path / "cut")!r})
"""
    assert run_python("-c", code, check=False).returncode == -9
    partial = table(tmp_path / "cut")
    assert "toys/photo/erm/seed-0" in partial.missing and "run(s) are missing" in str(partial)
    assert [
        cell.mean for cell in partial.cells if (cell.table, cell.method, cell.column) == ("all", "erm (frozen)", "mean")
    ] == [None]
    again = cli("baselines", "sweep", file, "--out", tmp_path / "cut")
    assert "Resuming" in again.err and "10 runs finished, 10 were already finished" in again.out
    sweep(file, tmp_path / "whole")
    whole = table(tmp_path / "whole")
    assert table(tmp_path / "cut") == whole

    by_seed = [
        mean(read_result(run)["all_accuracy"] for run in (tmp_path / "whole").glob(f"toys/*/erm/seed-{seed}"))
        for seed in (0, 1)
    ]
    (cell,) = [
        cell for cell in whole.cells if (cell.table, cell.method, cell.column) == ("all", "erm (frozen)", "mean")
    ]
    assert (cell.mean, cell.standard_error) == pytest.approx((mean(by_seed), stdev(by_seed) / 2**0.5))
    formats = {
        "markdown": "not the papers' setting",
        "latex": r"$\pm$",
        "csv": "all,erm (frozen),mean,",
        "json": '"standard_error"',
    }
    assert all(
        mark in cli("baselines", "table", tmp_path / "whole", "--format", name).out for name, mark in formats.items()
    )


def test_a_failed_run_does_not_stop_the_others_in_parallel_processes(release, tmp_path, cli):
    methods = ["attn-tune", "irm", "domainbed:ERM"]
    file = sweep_file(tmp_path, release, methods=methods, targets=["art"], settings=QUICK | {"irm.weight": 1e300})
    flags = ("--out", tmp_path / "out", "--jobs", 2, "--domainbed", CHECKOUT)
    printed = cli("baselines", "sweep", file, *flags, fails=True).out
    assert "1 runs finished" in printed and "not finite" in printed and "--frozen" in printed


def test_each_worker_gets_a_visible_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert (worker_gpus(3, 2), worker_gpus(2, 0)) == (["3", "5", "3"], [None, None])


@pytest.mark.parametrize("rule", ["validation", "oracle"])
def test_a_search_reports_the_draw_that_its_rule_picks(release, tmp_path, rule):
    sweep(sweep_file(tmp_path, release, targets=["art"], draws=4, selection=rule), tmp_path / "out")
    draws = [read_result(run) for run in sorted((tmp_path / "out").rglob("draw-*"))]
    assert len({result["settings"]["lr"] for result in draws}) == 4 and {
        result["settings"]["batch_size"] for result in draws
    } == {4}
    (cell,) = [cell for cell in table(tmp_path / "out").cells if cell.table == "all"]
    assert cell.mean == max(draws, key=lambda result: result["selection_score"])["all_accuracy"]
    assert ("SELECTED ON TEST" in cell.method, draws[0]["all_rows"]) == (
        (True, 24) if rule == "oracle" else (False, 30)
    )


def test_leave_one_domain_out_selection_never_sees_the_target(release, tmp_path):
    file = sweep_file(tmp_path, release, targets=["art"], draws=2, selection="leave-one-domain-out")
    assert len(plan(file)) == len(sweep(file, tmp_path / "out").finished) == 2 * 2 + 1
    inner_runs, totals = [read_result(run) for run in (tmp_path / "out").rglob("without-*")], {}
    for inner in inner_runs:
        assert "art" not in [*inner["data"]["sources"], *inner["domains"]]
        for entry in inner["history"]:
            key = (inner["settings"]["draw"], entry["step"])
            totals[key] = totals.get(key, 0) + entry["test_accuracy"]
    final = read_result(tmp_path / "out" / "toys" / "art" / "erm" / "seed-0")
    assert totals[final["settings"]["draw"], final["selected_step"]] == pytest.approx(max(totals.values()))
    assert len(sweep(file, tmp_path / "out").skipped) == 5


def test_a_table_keeps_other_settings_apart_and_refuses_other_data(release, tmp_path):
    for lr in (0.1, 0.2):
        train(release, "erm", tmp_path / "runs" / str(lr), target="art", lr=lr, **QUICK)
    assert {cell.method for cell in table(tmp_path / "runs").cells} == {"erm (lr=0.1, frozen)", "erm (lr=0.2, frozen)"}
    shutil.copytree(tmp_path / "runs" / "0.1", tmp_path / "runs" / "copy")
    with pytest.raises(DgsplitsError, match="same run twice"):
        table(tmp_path / "runs")
    train(dgsplits.resplit(release, tmp_path / "other"), "erm", tmp_path / "runs" / "other", target="toon", **QUICK)
    with pytest.raises(DgsplitsError, match="differ in content"):
        table(tmp_path / "runs")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"method": ["erm"]}, "Did you mean 'methods'"),
        ({"settings": {"step": 3}}, "Did you mean 'steps'"),
        ({"settings": {"lr": -1}}, "lr=-1"),
        ({"targets": ["x"]}, "art, photo, toon"),
    ],
)
def test_a_faulty_file_is_refused_before_any_run(release, tmp_path, content, cause):
    with pytest.raises(DgsplitsError, match=cause):
        plan(sweep_file(tmp_path, release, **content))


@pytest.fixture(scope="module")
def tiny_official(tmp_path_factory):
    root, known = tmp_path_factory.mktemp("official"), known_datasets()
    sources = {
        name: make_tree(root / name, known[name].domains, known[name].classes, 3) for name in ("pacs", "shortcut_mnist")
    }
    return dgsplits.cwdg(sources, root / "release", assignments=[f"paper-{number}" for number in range(1, 6)])


def run_tiny(file, made, backbone, out, **settings):
    settings = {"backbone": backbone, "frozen": True, "steps": 2, "eval_every": 1} | settings
    assert not sweep(ROOT / "baselines" / f"{file}.yaml", out, release=made.name, settings=settings).failed
    return out


def test_paper_sweeps_run_tiny(tiny_official, tiny_siglip, tmp_path):
    cells = table(run_tiny("papers/cwdg_appendix_table2", tiny_official, tiny_siglip, tmp_path / "2"), paper=True).cells
    assert [cell.paper for cell in cells] == [pytest.approx(0.796), None, None, None, None, None]
    cells = table(run_tiny("papers/cwdg_appendix_table3", tiny_official, tiny_siglip, tmp_path / "3")).cells
    means = {cell.table: cell.mean for cell in cells if cell.column == "mean"}
    assert list(means) == ["all", "lowest", "highest"] and max(means.values()) == means["highest"]


@pytest.mark.parametrize(
    ("name", "rows"), [("transfer", 16), ("added_domains", 12), ("class_prior", 7), ("shortcut", 3)]
)
def test_each_experiment_runs_tiny(name, rows, tiny_official, tiny_siglip, tmp_path, cli):
    settings = {"validation_fraction": 0.3} | ({"max_train_rows": 15} if name == "added_domains" else {})
    out = run_tiny(f"experiments/{name}", tiny_official, tiny_siglip, tmp_path / "out", **settings)
    assert "accuracy" in cli("analyze", "experiment", out, "--figures", tmp_path).out
    assert (tmp_path / f"{name}.png").read_bytes()[:4] == b"\x89PNG" and (tmp_path / f"{name}.pdf").read_bytes()[
        :4
    ] == b"%PDF"
    assert len((tmp_path / f"{name}.csv").read_text().splitlines()) == rows + 1
    assert json.loads((out / "sweep.json").read_text())["format_version"] == 2


def test_a_table_never_averages_over_other_backbone_weights(release, tmp_path):
    for seed in (0, 1):
        model = save_transformers(tmp_path / "model", "siglip", seed)
        train(release, "erm", tmp_path / "runs" / str(seed), target="art", backbone=model, seed=seed, **QUICK)
    seeds = {cell.method: cell.seeds for cell in table(tmp_path / "runs").cells if cell.table == "all"}
    assert list(seeds.values()) == [1, 1]  # a local backbone goes by its weights, so each has a row
