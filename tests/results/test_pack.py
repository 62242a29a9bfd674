"""A pack stands in for its runs."""

import json
import re
import shutil

import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import table
from dgsplits.baselines.methods.registry import load_plugins
from dgsplits.runs.folder import read_record
from dgsplits.runs.gather import gather_runs
from dgsplits.runs.packs.portable import portable_record
from dgsplits.runs.record import RunRecord
from tests.importing.logs import lines_of, write_log
from tests.results.conftest import BRIEF, RUN, swept
from tests.support.processes import ROOT, run_python

FIXTURES = ROOT / "tests" / "fixtures"
PLUGIN = """
from pathlib import Path
from dgsplits.baselines import Objective, Options, register
from torch.nn.functional import cross_entropy

Path(__file__).with_suffix(".ran").touch()

class Files(Options):
    table: str = ""

@register
class Packed(Objective):
    name = "packed"
    options_type = Files

    def loss(self, model, batch):
        return cross_entropy(model(batch.inputs), batch.labels)
"""


def as_json(place, **options):
    return json.loads(table(place, **options).render("json"))


def assert_same_tables_once_deleted(runs, out, *choices, release=None):
    expected = [as_json(runs, **options) for options in choices]
    dgsplits.results.pack(runs, out, release=release)
    shutil.rmtree(runs)
    assert [as_json(out, **options) for options in choices] == expected
    return expected[0]


def all_text(pack):
    return pl.read_parquet(pack).write_json()


def test_its_tables_are_those_of_the_deleted_runs_and_name_the_missing(runs, release, tmp_path):
    copy = shutil.copytree(runs, tmp_path / "runs")
    shutil.rmtree(copy / RUN)
    other = dgsplits.resplit(release, tmp_path / "other", thresholds="quantile")
    choices = [{}, {"metric": "macro_f1"}, {"baseline": "erm"}, {"release": other}]
    assert assert_same_tables_once_deleted(copy, tmp_path / "p.parquet", *choices)["missing"] == [RUN]


@pytest.mark.parametrize(("selection", "count"), [("validation", 2), ("leave-one-domain-out", 5)])
def test_a_search_keeps_its_budget(selection, count, release, tmp_path):
    runs = swept(tmp_path, release, targets=["art"], draws=2, selection=selection)
    assert_same_tables_once_deleted(runs, tmp_path / "p.parquet", {})
    (run,) = gather_runs(tmp_path / "p.parquet").runs
    assert run.search == "2 draws" and dgsplits.results.check(tmp_path / "p.parquet").scored == count


def test_pooled_runs(cwdg_release, tmp_path):
    assert_same_tables_once_deleted(swept(tmp_path, cwdg_release), tmp_path / "p.parquet", {}, {"metric": "macro_f1"})
    assert not dgsplits.results.check(tmp_path / "p.parquet", release=cwdg_release).uncompared


@pytest.mark.parametrize("name", ["format-1/sweep", "format-2/sweep", "format-2/ensemble"])
def test_runs_of_older_formats(name, tmp_path):
    runs = shutil.copytree(FIXTURES / name, tmp_path / "runs")
    release = FIXTURES / ("format-1/ipoop" if "1" in name else "format-2/matched")
    if "1" in name:
        with pytest.raises(DgsplitsError, match=r"format 1.*--release"):
            dgsplits.results.pack(runs, tmp_path / "p.parquet")
    assert_same_tables_once_deleted(runs, tmp_path / "p.parquet", {}, {"release": release}, release=release)
    assert not dgsplits.results.check(tmp_path / "p.parquet", release=release).uncompared
    assert "./" not in all_text(tmp_path / "p.parquet")


def test_a_pack_of_format_1_opens():
    """The fixture is never written again."""
    pack = FIXTURES / "packs-1" / "toys.parquet"
    packed = as_json(pack)
    assert packed["missing"] == ["sweep/toys/art/swad/seed-2"]
    for name in ("sweep", "ensemble"):
        original = table(FIXTURES / "format-2" / name, metric="macro_f1").cells
        means = {(cell.table, cell.method): cell.mean for cell in table(pack, metric="macro_f1").cells}
        assert original and all(means[cell.table, cell.method] == cell.mean for cell in original)
    assert dgsplits.results.check(pack, release=FIXTURES / "format-2" / "matched").predictions == 45


def test_imported_totals_go_in_and_stay_unchecked(pack, release, tmp_path):
    for draw in (0, 1):
        write_log(tmp_path / "logs" / str(draw), lines_of([0], hparams_seed=draw, data_dir=str(tmp_path)))
    dgsplits.baselines.import_runs(tmp_path / "logs", tmp_path / "runs")
    totals = tmp_path / "totals.parquet"
    assert_same_tables_once_deleted(tmp_path / "runs", totals, {}, {"selection": "validation"})
    found = dgsplits.results.check(totals, release=release)
    assert found.scored == 0 and found.unchecked and all("imported totals" in row for row in found.unchecked)
    assert tmp_path.name not in all_text(totals)
    with pytest.raises(DgsplitsError, match="no predictions"):
        dgsplits.compare(release, totals, pack)


def test_it_opens_without_dgsplits(pack, runs):
    rows = pl.read_parquet(pack).filter(run=RUN).select("predictions").explode("predictions").unnest("predictions")
    assert (rows["label"] == rows["prediction"]).mean() == read_record(runs / RUN).all_accuracy


def test_every_command_takes_it_and_none_of_these_needs_torch(pack, pack_of, runs, release, tmp_path):
    methods = {"method_a": "coral", "method_b": "erm"}
    assert dgsplits.compare(release, pack, pack, **methods) == dgsplits.compare(release, runs, runs, **methods)
    assert dgsplits.evaluate(release, pack_of("one", RUN)) == dgsplits.evaluate(release, runs / RUN)
    with pytest.raises(DgsplitsError, match="holds 12 runs"):
        dgsplits.evaluate(release, pack)
    halves = [pack_of("erm", "*/*/erm"), pack_of("coral", "*/*/coral")]
    expected = dgsplits.analysis.score_auroc(release, runs).table.sort("method", "score")
    assert dgsplits.analysis.score_auroc(release, halves).table.sort("method", "score").equals(expected)
    code = f"""
import sys, dgsplits
again = dgsplits.results.pack({str(pack)!r}, {str(tmp_path / "again.parquet")!r})
dgsplits.results.check(again), dgsplits.baselines.table(again), dgsplits.results.push
assert "torch" not in sys.modules"""
    run_python("-c", code)
    assert (tmp_path / "again.parquet").read_bytes() == pack.read_bytes()


def test_an_experiment_keeps_its_points(release, tmp_path):
    variants = {"narrow": {"bottleneck": 2}}
    runs = swept(tmp_path, release, targets=["art"], experiment="transfer", variants=variants)
    findings = map(dgsplits.analysis.experiment, (runs, dgsplits.results.pack(runs, tmp_path / "p.parquet")))
    first, second = (finding.figure.axes[0].collections[0].get_offsets().tolist() for finding in findings)
    assert first == second and len(first) == 30


def test_it_holds_no_local_path_and_a_plugin_only_when_asked(own_methods, release, tiny_siglip, home, tmp_path, cli):
    plugin = tmp_path / "mine.py"
    plugin.write_text(PLUGIN)
    load_plugins([plugin])
    for seed, name in enumerate(("a", "b")):
        settings = BRIEF | {"keep_weights": True, "backbone": str(tiny_siglip), "packed.table": f"{tmp_path}/{name}/t"}
        options = {"target": "art", "seed": seed, "settings": settings}
        dgsplits.baselines.train(release, "packed", tmp_path / "runs" / name, **options)
    members = [tmp_path / "runs" / name for name in "ab"]
    dgsplits.baselines.combine(members, "ensemble", tmp_path / "runs" / "both")
    plugin.with_suffix(".ran").unlink()
    printed = cli("results", "pack", tmp_path / "runs", "--out", tmp_path / "bare.parquet").out
    assert printed.endswith(f"Next: dgsplits results check {tmp_path / 'bare.parquet'}\n")
    cli("results", "pack", tmp_path / "runs", "--out", tmp_path / "full.parquet", "--plugin", plugin)
    assert home.parent.name not in all_text(tmp_path / "full.parquet")
    assert "cross_entropy" not in all_text(tmp_path / "bare.parquet")
    assert json.loads(pl.read_parquet(tmp_path / "full.parquet")["plugin_source"][0]) == {"mine.py": PLUGIN}
    assert len({cell.method for cell in table(tmp_path / "full.parquet").cells}) == 3
    cli("results", "check", tmp_path / "full.parquet")
    assert not plugin.with_suffix(".ran").exists()


@pytest.mark.parametrize(
    "text", ["/home/Jo Jones/x", "~/Jones/x", "../Jones/x", r"C:\Users\Jones\x", "it cannot open '/home/Jones/x' now"]
)
def test_a_path_goes_wherever_it_stands_and_the_datasets_words_stay(text, runs):
    content = read_record(runs / RUN).as_dict()
    content["fitted"] = {"files": [text]}
    content["data"] |= {"release": "Jones/release", "classes": ["/m/01g317"], "scored_by": "google/siglip"}
    portable = portable_record(RunRecord.model_validate(content))
    assert "Jones" not in json.dumps(portable)
    assert (portable["data"]["classes"], portable["data"]["scored_by"]) == (["/m/01g317"], "google/siglip")


def test_it_replaces_only_a_pack_whose_runs_it_holds(pack_of, runs):
    out = pack_of("mine", "*/*/erm")
    before = out.read_bytes()
    for patterns in (["*/*/coral"], [RUN]):
        with pytest.raises(DgsplitsError, match="that the new pack lacks"):
            pack_of("mine", *patterns)
    assert out.read_bytes() == before
    dgsplits.results.pack([out, *runs.glob("*/*/coral")], out)
    assert dgsplits.results.check(dgsplits.results.pack(runs, out)).scored == 12


def test_secrets_in_runs_that_were_imported_earlier_stay_behind(tmp_path):
    for number in range(2):
        write_log(tmp_path / "logs" / str(number), lines_of([0], depth=number))
    dgsplits.baselines.import_runs(tmp_path / "logs", tmp_path / "runs")
    for path in (tmp_path / "runs").rglob("result.json"):
        content = json.loads(path.read_text())
        secrets = {"key": f"hunter{content['settings']['depth']}", "backbone": "hunter", "hparams.w": {"/hunter": 1}}
        content["settings"] |= secrets
        content["labels"]["requested"] |= secrets
        content["labels"]["nominal"] |= secrets
        path.write_text(json.dumps(content))
    out = dgsplits.results.pack(tmp_path / "runs", tmp_path / "p.parquet")
    assert table([tmp_path / "runs", out]).cells == table(out).cells
    packed = assert_same_tables_once_deleted(tmp_path / "runs", out, {})
    assert "hunter" not in all_text(out) + json.dumps(packed)
    assert len({cell.method for cell in table(out, selection="validation").cells}) == 2


def test_mistakes_lose_nothing(runs, tmp_path, cli):
    own = tmp_path / "own.parquet"
    pl.DataFrame({"id": ["a"]}).write_parquet(own)
    (tmp_path / "empty").mkdir()
    out = tmp_path / "p.parquet"
    for arguments, cause in [
        ((runs, "--out", own), "exists and is not a pack"),
        ((runs, "--out", tmp_path / "p.zip"), "must end in .parquet"),
        ((tmp_path / "empty", "--out", out), "holds no runs"),
        ((tmp_path / "typo", "--out", out), "There is no file or folder"),
        ((runs, "--out", out, "--plugin", __file__), "nothing to go with"),
    ]:
        assert cause in cli("results", "pack", *arguments, fails=True).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "own.parquet"]


def test_the_command_says_how_many_runs_and_methods_it_packed(runs, tmp_path, cli):
    copy = shutil.copytree(runs, tmp_path / "runs")
    shutil.rmtree(copy / RUN)
    methods = [read_record(path.parent).method for path in copy.rglob("result.json")]
    printed = cli("results", "pack", copy, "--out", tmp_path / "mine.parquet").out
    runs_methods_and_missing = re.findall(r"\d+", printed.partition("mine.parquet")[2])[:3]
    assert list(map(int, runs_methods_and_missing)) == [len(methods), len(set(methods)), 1]
