"""Every command gives the same number, and the same caveats, for the same predictions."""

import html
import json
import re
from statistics import fmean

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dgsplits
from dgsplits._utils.text import percent
from dgsplits.analysis.ranking.standings import standings
from dgsplits.baselines import sweep, table, train
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.training.saving import write_run
from dgsplits.metrics.caveats import Caveat, Kind, of_support
from dgsplits.metrics.ipoop.counts import GAPS, METRICS, PARTS
from dgsplits.metrics.score_caveats import OF_NUMBERS
from dgsplits.tables.measurements import table_name
from tests.support.data import CLASSES, make_tree
from tests.support.sweeps import QUICK, sweep_file

pytestmark = pytest.mark.xdist_group("one number")
DOMAINS = {"big": 14, "mid": 8, "tiny": 4}  # so that pooling and a mean over domains differ
LEAKING = QUICK | {"overlap": "keep"}
PROTOCOLS = ("leave-one-domain-out", "cwdg", "given")


@pytest.fixture(scope="module")
def releases(tiny_siglip, tmp_path_factory):
    """Its patients span the domains, and it has official splits."""
    folder = tmp_path_factory.mktemp("uneven")
    for domain, count in DOMAINS.items():
        make_tree(folder / "images", [domain], count=count)
    rows = [
        (str(path), path.parent.name, path.parts[-3], f"p{path.stem}", "test" if int(path.stem) % 2 else "train")
        for path in sorted(folder.glob("images/*/*/*.png"))
    ]
    pl.DataFrame(rows, ["path", "label", "domain", "patient", "split"], orient="row").write_csv(folder / "uneven.csv")
    options = {"thresholds": "matched:0.4", "source_options": dgsplits.SourceOptions(group_column="patient")}
    built = dgsplits.build(folder / "uneven.csv", folder / "release", model=tiny_siglip, embeddings=True, **options)
    return dict(zip(PROTOCOLS, (built, dgsplits.cwdg(built, folder / "cwdg"), built), strict=True))


@pytest.fixture(scope="module")
def outcome(releases, tmp_path_factory):
    """What a real training adds to a record."""
    result = train(releases["cwdg"], "erm", tmp_path_factory.mktemp("trained"), **LEAKING)
    return {key: result[key] for key in ("selected_step", "selection_score", "history", "averaging", "model", "code")}


def write_random_runs(release, protocol, folder, outcome, generator):
    """Two seeds of two methods. Returns each method's predictions, by seed."""
    targets = [{"target": domain} for domain in DOMAINS] if protocol == PROTOCOLS[0] else [{"protocol": protocol}]
    predictions = {"erm": [[], []], "sd": [[], []]}
    for method, seeds in predictions.items():
        for seed, tables in enumerate(seeds):
            for place, target in enumerate(targets):
                spec = resolve(release, None, method, LEAKING | target | {"seed": seed})
                guesses = pl.Series(generator.choice(CLASSES, len(spec.rows.test)))
                is_right = pl.Series(generator.random(len(guesses)) < generator.random())
                rows = spec.rows.test.with_columns(prediction=spec.rows.test["label"].zip_with(is_right, guesses))
                (run := folder / f"{method}-{seed}-{place}").mkdir(parents=True)
                write_run(run, spec, rows.with_columns(confidence=1.0), outcome, [])
                tables.append(rows.select("id", "prediction"))
    return {method: [pl.concat(tables) for tables in seeds] for method, seeds in predictions.items()}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32))
def test_all_commands_agree(releases, outcome, tmp_path_factory, protocol, seed):
    release = releases[protocol]
    root = tmp_path_factory.mktemp("board")
    runs = root / "runs" / protocol
    predictions = write_random_runs(release, protocol, runs, outcome, np.random.default_rng(seed))
    scored = [dgsplits.evaluate(release, rows.with_columns(protocol=pl.lit(protocol))) for rows in predictions["sd"]]
    expected = {
        key: fmean(result.get("pooled", result)[key] for result in scored)
        for key in (*GAPS, *(f"{part}_{metric}" for part in PARTS for metric in METRICS if metric not in GAPS))
    }

    for metric in METRICS:
        compared = dgsplits.compare(release, runs, runs, method_a="sd", method_b="erm", metric=metric)
        cells = table(runs, metric=metric, baseline="erm", by="dataset").cells
        for part in ["gap"] if metric in GAPS else PARTS:
            (cell,) = [own for own in cells if (own.method, own.table) == ("sd (frozen)", table_name(protocol, part))]
            entry = compared["all" if metric in GAPS else part]
            of_number = {caveat.code for caveat in of_support(entry)}
            assert of_number == set(cell.caveats) & {kind.code for kind in OF_NUMBERS}
            assert [cell.mean, cell.low, cell.high] == pytest.approx([entry["a"], *entry["interval"]])
            # A table averages each held-out domain's worst cell, where `evaluate` gives the worst of them all.
            if (metric, protocol) != ("worst_group_accuracy", PROTOCOLS[0]):
                assert cell.mean == pytest.approx(expected[metric if metric in GAPS else f"{part}_{metric}"])

    shown = ("ip_accuracy", "oop_accuracy", "all_accuracy", "gap", "matched_gap")
    moving = dgsplits.analysis.gap_by_threshold(release, runs).table
    at_own_share = moving.filter(pl.col("method").str.starts_with("sd"), threshold=0.4).row(0, named=True)
    assert all(at_own_share[key] == pytest.approx(expected[key]) for key in shown if key != "all_accuracy")
    page = dgsplits.analysis.report(release, root / "report.html", runs=runs).read_text()
    in_report = re.findall(r"<td>(?:<strong>)?(-?[\d.]+)", page[page.index(">sd (frozen)</th>") :])[:5]
    assert [float(text) for text in in_report] == pytest.approx(
        [float(percent(expected[key])) for key in shown], abs=0.11
    )
    if protocol != "given":
        ranked = dict(standings(root, release, None).table.filter(method="sd").select("split", "accuracy").rows())
        assert ranked == pytest.approx({part: expected[f"{part}_accuracy"] for part in PARTS})


def test_a_runs_caveats_reach_every_output_once(releases, tmp_path, cli):
    release = releases[PROTOCOLS[0]]
    runs = tmp_path / "runs" / PROTOCOLS[0]
    file = sweep_file(tmp_path, release, methods=["erm", "swad"], settings=LEAKING | {"steps": 6, "eval_every": 1})
    while_sweeping = cli("baselines", "sweep", file, "--out", runs).err
    run = next(runs.glob("*/big/swad/seed-0"))
    stored = {caveat["code"] for caveat in json.loads((run / "result.json").read_text())["caveats"]}
    assert {"groups_shared", "no_valley", "frozen"} <= stored
    sides = (release, runs, runs, "--method-a", "swad", "--method-b", "erm")
    commands = [
        ("evaluate", release, run),
        ("compare", *sides),
        *(("baselines", "table", runs, "--format", form) for form in ("markdown", "csv")),
        ("baselines", "table", runs, "--format", "latex", "--only", "all"),
        *(("analyze", name, release, runs) for name in ("curves", "auroc", "gap")),
    ]
    texts = [printed.out + printed.err for printed in (cli(*command) for command in commands)]
    texts.append(html.unescape(dgsplits.analysis.report(release, tmp_path / "r.html", runs=runs).read_text()))
    texts.append("\n".join(caveat.text for caveat in standings(tmp_path, release, None).caveats))
    texts.append(" ".join(dgsplits.analysis.gap_by_threshold(release, runs).figure.get_supxlabel().split()))
    for text in (*texts, while_sweeping):
        assert (text.count("share a group"), text.count("no valley")) == (1, 1)
        assert text.index("share a group") < text.index("no valley")
    for command in (("evaluate", release, run, "--json"), ("compare", *sides, "--json"), (*commands[2][:-1], "json")):
        caveats = json.loads(cli(*command).out)["caveats"]
        assert {"groups_shared", "no_valley", "frozen"} <= {caveat["code"] for caveat in caveats}


def test_an_unequal_search_shows_in_names_and_caveats_and_old_names_still_choose(release, tmp_path, cli):
    for method, draws in (("sd", 3), ("erm", 1)):
        (tmp_path / method).mkdir()
        sweep(sweep_file(tmp_path / method, release, methods=[method], targets=["art"], draws=draws), tmp_path / method)
    tables = table(tmp_path)
    assert {cell.method for cell in tables.cells} == {"sd (search=3 draws, frozen)", "erm (frozen)"}
    together = cli("compare", release, tmp_path, tmp_path, "--method-a", "sd (frozen)", "--method-b", "erm").out
    apart = cli("compare", release, tmp_path / "sd", tmp_path / "erm").out
    assert all("'sd: 3 draws', 'erm: no search'" in text for text in (str(tables), together, apart))


def test_a_head_fitted_on_official_validation_rows_is_marked(tiny_siglip, tmp_path):
    splits = {"art": "train", "photo": "val", "toon": "test"}
    paths = sorted(make_tree(tmp_path / "images", count=4).glob("*/*/*.png"))
    rows = [(str(path), path.parent.name, path.parts[-3], splits[path.parts[-3]]) for path in paths]
    pl.DataFrame(rows, ["path", "label", "domain", "split"], orient="row").write_csv(tmp_path / "all.csv")
    release = dgsplits.build(tmp_path / "all.csv", tmp_path / "release", model=tiny_siglip, thresholds="matched")
    for method in ("dfr", "erm"):
        train(release, method, tmp_path / "runs" / method, protocol="given", **LEAKING)
    tables = table(tmp_path / "runs")
    assert tables.footnotes.marks(["fitted_on_validation"])
    marked = {cell.method for cell in tables.cells if "fitted_on_validation" in cell.caveats}
    assert marked == {"dfr (frozen)"}


def test_each_caveat_has_its_own_sentence_and_survives_being_stored():
    assert len(Kind) == len(Kind.__members__)
    for kind in Kind:
        caveat = Caveat(kind, 3, ("a", "b"))
        assert Caveat.from_dict(json.loads(json.dumps(caveat.as_dict()))) == caveat
