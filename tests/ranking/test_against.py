"""`leaderboard --against` trains a method as someone's results were trained, and ranks it among them."""

import json
import shutil

import polars as pl
import pytest
import transformers

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.analysis.ranking import backbone, display
from dgsplits.analysis.ranking.board import present
from dgsplits.analysis.ranking.folder import RankedRuns
from dgsplits.analysis.ranking.rivals import find_rivals
from dgsplits.analysis.ranking.standings import rank
from dgsplits.analysis.ranking.terms import terms_of
from dgsplits.baselines.config.facts import facts_of
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.methods import registry
from dgsplits.runs.folder import read_records
from dgsplits.runs.record import digest_of_scores
from tests.baselines.test_backbone_inputs import PROCESSORS, SHORT, VISION, saved, vit_with
from tests.support.domainbed import SWAD_CHECKOUT
from tests.support.mirror import mirror_of, pacs_tree
from tests.support.sweeps import BRIEF, sweep_file

PLUGIN = """
from dgsplits.baselines import Objective, register
from torch.nn.functional import cross_entropy

@register
class Mine(Objective):
    name = "mine"

    def loss(self, model, batch):
        return cross_entropy(model(batch.inputs), batch.labels, label_smoothing=0.1)
"""
TUNED = {"recipe": "domainbed", "steps": 3, "eval_every": 3, "batch_size": 2, "image_size": 32, "workers": 0}


@pytest.fixture(scope="module")
def pacs():
    return dgsplits.Release("pacs-siglip")


@pytest.fixture(scope="module")
def tuned_records(pacs, tmp_path_factory):
    return find_rivals("pacs-siglip-tuned-results", pacs, None, None, tmp_path_factory.mktemp("out")).records


@pytest.fixture(scope="module")
def lab(release, tiny_resnet, tmp_path_factory):
    """A pack of two fine-tuned methods on one target, whose backbone is a folder."""
    folder = tmp_path_factory.mktemp("lab")
    settings = TUNED | {"backbone": str(tiny_resnet)}
    target = release.dataset("toys").domains[0]
    file = sweep_file(folder, release, methods=["erm", "coral"], targets=[target], seeds=[4], settings=settings)
    dgsplits.baselines.sweep(file, folder / "runs")
    return dgsplits.results.pack(folder / "runs", folder / "lab.parquet")


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_PARTS", dict(registry._PARTS))
    (tmp_path / "mine.py").write_text(PLUGIN)
    return tmp_path / "mine.py"


def changed(record, requested=None, **settings):
    labels = record.labels.model_copy(update={"requested": record.labels.requested | (requested or {})})
    return record.model_copy(update={"settings": record.settings.model_copy(update=settings), "labels": labels})


def joining(release, records, method, **given):
    facts = facts_of(release, "pacs")
    request = terms_of(records, facts, given).request(registry.parse_method(method), facts, given)
    return resolve(release, "pacs", method, request | {"target": "sketch"})


def test_each_built_in_method_would_be_trained_as_its_stored_run_was(pacs, tuned_records):
    for record in (r for r in tuned_records if r.settings.target == "sketch" and r.method != "zero-shot"):
        stored = record.settings.model_dump(exclude={"compile", "keep_weights"})
        assert joining(pacs, tuned_records, record.method).flat_settings().items() >= stored.items()


def test_an_old_default_is_followed_unless_the_method_has_its_own(pacs, tuned_records):
    old = [changed(record, lr=3e-4, dropout=0.25) for record in tuned_records if record.method == "erm"]
    coral, clipood = (joining(pacs, old, method).settings for method in ("coral", "clipood"))
    assert (coral.lr, coral.dropout, coral.precision, coral.overlap) == (3e-4, 0.25, "bf16", "keep")
    assert (clipood.lr, clipood.dropout) == (5e-6, 0.25)
    asked = [changed(record, {"lr": 3e-4}) for record in old]
    assert joining(pacs, asked, "clipood").settings.lr == 3e-4


def test_a_length_binds_a_method_that_has_its_own(pacs, tuned_records):
    unasked = [r.model_copy(update={"labels": r.labels.model_copy(update={"requested": {}})}) for r in tuned_records]
    assert joining(pacs, unasked, "clipood").settings.steps == 600


@pytest.mark.parametrize(("method", "given"), [("clip-adapter", {}), ("coral", {"frozen": "true"})])
def test_a_frozen_run_follows_the_length_but_not_the_rate(pacs, tuned_records, method, given):
    settings = joining(pacs, tuned_records, method, **given).settings
    assert (settings.frozen, settings.steps, settings.lr, settings.precision) == (True, 600, 1e-3, "fp32")


def test_without_erm_no_methods_own_defaults_pass_for_the_benchmarks(pacs, tuned_records):
    settings = joining(pacs, [r for r in tuned_records if r.method in ("clipood", "zero-shot")], "coral").settings
    assert (settings.lr, settings.optimizer, settings.head, settings.batch_size) == (5e-5, "adam", "random", 32)
    assert (settings.steps, settings.frozen) == (600, False)


def test_results_that_disagree_need_a_choice(pacs, tuned_records):
    erm = [record for record in tuned_records if record.method == "erm"]
    both = [*erm, *(changed(record, steps=900, lr=1e-4) for record in erm)]
    with pytest.raises(DgsplitsError, match="--set lr=VALUE"):
        joining(pacs, both, "coral")
    assert joining(pacs, both, "coral", lr="0.0001").settings.steps == 900
    terms = terms_of(erm, facts_of(pacs, "pacs"), {})
    assert list(terms.departures(changed(erm[0], {"steps": 900}, steps=900))) == ["steps=900"]


def test_the_estimate_counts_every_image_of_every_run(pacs, tuned_records, monkeypatch):
    monkeypatch.setattr(backbone, "_seconds_an_image", lambda model, settings: 0.5)
    spec = joining(pacs, tuned_records, "coral")
    evaluated = 12 * len(spec.rows.validation) + 3929
    assert backbone.cpu_seconds(None, [spec, spec]) == pytest.approx(600 * 96 + evaluated / 3)


def test_a_plugin_is_ranked_among_a_pack(release, lab, tiny_resnet, plugin, tmp_path, cli):
    copy = shutil.copytree(tiny_resnet, tmp_path / "my-copy")
    command = ["leaderboard", release, "--against", lab, "--method", "mine", "--plugin", plugin, "--out", tmp_path]
    assert "--set backbone=FOLDER" in cli(*command, fails=True).err
    said = cli(*command, "--set", f"backbone={copy}")
    (record,) = read_records(tmp_path / "against-lab" / "runs").values()
    settings = record.settings.model_dump()
    assert (record.method, settings["seed"], settings["target"]) == ("mine", 4, release.dataset("toys").domains[0])
    assert [settings[key] for key in ("recipe", "steps", "batch_size", "image_size")] == ["domainbed", 3, 2, 32]
    rows = {line.split("|")[1].strip() for line in said.out.splitlines()[2:5]}
    assert rows == {"erm", "coral", "mine"}
    assert "of 3 on All" in said.out and "one seed" in said.out
    assert "the 1 run(s) need about" in said.err
    again = cli(*command, "--set", f"backbone={copy}")
    assert again.out == said.out and "need about" not in again.err


def test_the_images_of_a_known_dataset_are_fetched(tiny_siglip, plugin, tmp_path, empty_cache):
    tree = pacs_tree(tmp_path / "pacs")
    bare = dgsplits.build(tree, tmp_path / "bare", model=tiny_siglip, thresholds="matched", store_images=False)
    settings = {"steps": 2, "batch_size": 2, "selection": "last", "backbone": tiny_siglip}
    dgsplits.baselines.train(bare, "erm", tmp_path / "erm", images=tree, target="sketch", settings=settings)
    pack = dgsplits.results.pack(tmp_path / "erm", tmp_path / "small.parquet")
    asked = {"against": pack, "methods": ["mine"], "plugins": [plugin], "settings": {"backbone": tiny_siglip}}
    with mirror_of(tree) as fetched:
        board = dgsplits.analysis.leaderboard(bare, tmp_path / "out", **asked)
    assert fetched == ["/PACS.zip"] and not board.failed
    assert set(board.table["method"]) == {"erm (last step)", "mine (last step)"}


def test_a_method_of_the_results_is_trained_again_to_the_same_predictions(release, lab, tmp_path):
    runs = lab.with_name("runs")
    board = dgsplits.analysis.leaderboard(release, tmp_path, against=runs, methods=["coral"])
    (new,) = read_records(tmp_path / "against-runs" / "runs").values()
    (old,) = (record for record in read_records(runs).values() if record.method == "coral")
    assert (new.history, new.domains) == (old.history, old.domains)
    assert set(board.table["method"]) == {"erm", "coral", "coral (new)"}
    assert [line.split(" ranks")[0] for line in board.verdicts] == ["coral (new)"]


def test_a_hosted_algorithm_on_its_own_network_is_followed(release, tmp_path):
    settings = {"target": "art", "steps": 2, "eval_every": 2, "image_size": 16, "workers": 0}
    old = dgsplits.baselines.train(release, "domainbed:ERM", tmp_path / "a", domainbed=SWAD_CHECKOUT, settings=settings)
    asked = {"against": tmp_path / "a", "methods": ["domainbed:ERM"], "domainbed": SWAD_CHECKOUT}
    board = dgsplits.analysis.leaderboard(release, tmp_path / "out", **asked)
    (new,) = read_records(tmp_path / "out").values()
    assert new.as_dict()["history"] == old["history"] and board.table["method"].n_unique() == 2


def test_other_results_of_the_same_name_share_no_runs(release, tiny_siglip, tmp_path):
    for owner, lr in (("alice", 3e-3), ("bob", 1e-4)):
        settings = BRIEF | {"backbone": tiny_siglip, "lr": lr}
        dgsplits.baselines.train(release, "erm", tmp_path / owner / "results", target="art", settings=settings)
    out = tmp_path / "out"
    dgsplits.analysis.leaderboard(release, out, against=tmp_path / "alice" / "results", methods=["sd"])
    with pytest.raises(DgsplitsError, match="other results"):
        dgsplits.analysis.leaderboard(release, out, against=tmp_path / "bob" / "results", methods=["coral"])
    moved = (tmp_path / "alice").rename(tmp_path / "moved")
    dgsplits.analysis.leaderboard(release, out, against=moved / "results", methods=["sd"])
    assert [record.method for record in read_records(out).values()] == ["sd"]


def test_a_row_names_the_setting_that_departs(release, lab, tmp_path):
    runs = lab.with_name("runs")
    board = dgsplits.analysis.leaderboard(release, tmp_path, against=runs, methods=["sd"], settings={"steps": 2})
    assert set(board.table["method"]) == {"erm", "coral", "sd (steps=2)"}


def test_what_cannot_be_compared_is_refused_before_anything_is_written(release, lab, tiny_siglip, tmp_path):
    for arguments, message in [
        ({"settings": {"backbone": tiny_siglip}}, "does not have the weights"),
        ({"settings": {"seed": 1}}, "takes seed from the results"),
        ({"methods": []}, "Add --method"),
        ({"against": "pacs-resnet50-results"}, "None of the results is on the rows"),
    ]:
        with pytest.raises(DgsplitsError, match=message):
            dgsplits.analysis.leaderboard(release, tmp_path / "out", **{"against": lab, "methods": ["sd"]} | arguments)
    assert not (tmp_path / "out").exists()


def test_a_search_on_cwdg_gives_the_new_method_the_same_draws(cwdg_release, tiny_siglip, tmp_path):
    file = sweep_file(tmp_path, cwdg_release, draws=2, settings=BRIEF | {"backbone": str(tiny_siglip)})
    dgsplits.baselines.sweep(file, tmp_path / "theirs")
    rates = lambda folder: sorted(record.settings.lr for record in read_records(folder).values())  # noqa: E731
    theirs = rates(tmp_path / "theirs")
    for _ in range(2):  # the second time, its own runs lie among the results
        board = dgsplits.analysis.leaderboard(
            cwdg_release, tmp_path / "theirs", against=tmp_path / "theirs", methods=["sd"]
        )
        assert set(board.table.filter(split="all")["method"]) == {"erm", "sd"}
    assert rates(tmp_path / "theirs" / "against-theirs") == theirs and len(set(theirs)) == 2


def test_imported_runs_alone_need_the_settings_to_be_given(release, lab, tiny_resnet, tmp_path):
    target = release.dataset("toys").domains[0]
    rows = release.table().filter(domain=target).select("id", prediction="label", method=pl.lit("perfect"), seed=0)
    rows.write_csv(tmp_path / "perfect.csv")
    dgsplits.baselines.import_runs(tmp_path / "perfect.csv", tmp_path / "theirs", release=release)
    asked = {"against": tmp_path / "theirs", "methods": ["erm"]}
    with pytest.raises(DgsplitsError, match="--set recipe=VALUE --set backbone=VALUE --set steps=VALUE"):
        dgsplits.analysis.leaderboard(release, tmp_path, **asked)
    board = dgsplits.analysis.leaderboard(release, tmp_path, settings=TUNED | {"backbone": tiny_resnet}, **asked)
    assert board.verdicts[0].startswith("erm ranks 2 of 2")


@pytest.mark.parametrize("pack", ["pacs-siglip-tuned-results", "pacs-resnet50-results"])
def test_a_built_in_pack_of_one_seed_gives_a_table_and_a_figure(pack, pacs, tmp_path):
    if "siglip" in pack:
        board = dgsplits.analysis.leaderboard(pacs, tmp_path, against=pack, methods=["zero-shot"])
        assert len(board.verdicts) == 1
    else:  # a new run would need its weights
        rivals = find_rivals(pack, pacs, None, None, tmp_path)
        board = present(rank(RankedRuns(rivals.runs, [], [], rivals.protocol), pacs, None), {})
    assert board.table["difference"].is_null().all()
    drawn = sorted(line.get_xdata()[0] for line in board.figure.axes[0].lines)
    assert drawn == pytest.approx(sorted(100 * board.table.filter(split="all")["accuracy"]))


def test_a_figure_that_fails_leaves_the_table(release, lab, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(display, "panels", lambda *_, **__: [][0])
    dgsplits.analysis.leaderboard(release, tmp_path, against=lab.with_name("runs"), methods=["erm"])
    assert pl.read_csv(tmp_path / "against-runs" / "leaderboard.csv")["method"].n_unique() == 3
    assert "could not be drawn" in caplog.text


@pytest.mark.parametrize("selection", ["validation", "test"])
def test_a_plain_cwdg_release_is_ranked_and_ties_share_a_place(selection, tree, tiny_siglip, tmp_path):
    plain = dgsplits.cwdg(tree, tmp_path / "plain")
    settings = BRIEF | {"backbone": str(tiny_siglip)}
    file = sweep_file(tmp_path, plain, methods=["erm"], seeds=[0, 1], selection=selection, settings=settings)
    dgsplits.baselines.sweep(file, tmp_path / "theirs")
    board = dgsplits.analysis.leaderboard(plain, tmp_path / "out", against=tmp_path / "theirs", methods=["erm"])
    assert board.table["split"].to_list() == ["all", "all"] and board.figure.axes
    assert ("1 of 2 on All, tied with erm." in board.verdicts[0]) == (selection == "validation")


@pytest.mark.parametrize("change", ["pixel scaling", "channel order", "masking"])
def test_old_results_whose_backbone_saw_other_inputs_are_refused(change, release, tmp_path):
    if change == "masking":
        model = saved(tmp_path / "model", transformers.ViTMAEModel(transformers.ViTMAEConfig(**VISION)))
    else:
        model = vit_with(PROCESSORS["bgr"](), tmp_path / "model")
    dgsplits.baselines.train(release, "erm", tmp_path / "old", backbone=model, **SHORT)
    record = json.loads((tmp_path / "old" / "result.json").read_text()) | {"format_version": 3}
    record["model"] |= {"pixel scaling": {"std": [0.5] * 3}, "channel order": {"channel_order": "rgb"}}.get(change, {})
    (tmp_path / "old" / "result.json").write_text(json.dumps(record | {"scores_digest": digest_of_scores(record)}))
    with pytest.raises(DgsplitsError, match=change):
        dgsplits.analysis.leaderboard(release, tmp_path / "out", against=tmp_path / "old", methods=["sd"])
    assert not (tmp_path / "out").exists()
