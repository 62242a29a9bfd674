"""DomainBed's logs become totals, selected as it selects them, and never merged in silence."""

import subprocess
import sys
from itertools import combinations

import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs, table
from dgsplits.runs.folder import read_record
from tests.importing.logs import cells, codes, flat, lines_of, write_log

TOTALS = "ERM (imported totals)"


def scripted(held_out, draw):
    """The target's "in" accuracy spells the draw and the step, and each rule has a peak of its own."""

    def accuracy(step, environment, part):
        if len(held_out) == 2:
            return 0.9 if (draw, step, part) == (2, 0, "in") else 0.4
        if environment in held_out:
            return draw / 10 + step / 1000 if part == "in" else {(0, 20): 0.8, (1, 10): 0.99}.get((draw, step), 0.3)
        return 0.9 if (draw, step, part) == (1, 10, "out") else 0.4

    return accuracy


@pytest.fixture
def sweep(tmp_path):
    for held_out in map(list, [*combinations(range(3), 1), *combinations(range(3), 2)]):
        for draw in range(3):
            folder = tmp_path / "sweep" / f"{''.join(map(str, held_out))}-{draw}"
            write_log(folder, lines_of(held_out, scripted(held_out, draw), hparams_seed=draw))
    return tmp_path / "sweep"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs"


def test_each_rule_selects_its_own_draw_and_step(sweep, out, cli):
    assert "baselines import" in cli("baselines", "table", sweep, fails=True).err
    said = cli("baselines", "import", sweep, "--out", out).err
    assert "18 job folder(s) give 9 run(s)" in said and "3 target(s), 1 seed(s) and 3 selection rule(s)" in said
    assert "9 new" in said
    for rule, expected in {"validation": 0.11, "leave-one-domain-out": 0.2, "oracle": 0.02}.items():
        tables = table(out, selection=rule)
        assert list(cells(tables).values()) == pytest.approx([expected] * 4)
        assert {cell.table for cell in tables.cells} == {"all"}
        assert ("selected_on_test" in codes(tables)) == (rule == "oracle")
        assert "80% of the target" in str(tables)
        assert "3 draws" in str(tables)
    assert table(out, selection="validation").winning_draws[0].settings == {"hparams.lr": 0.05}
    assert "9 already there" in cli("baselines", "import", sweep, "--out", out).err


def test_ties_go_to_the_earliest_step_and_the_last_draw(tmp_path, out):
    for draw in range(2):
        write_log(tmp_path / "sweep" / str(draw), lines_of([0], hparams_seed=draw))
    record = read_record(import_runs(tmp_path / "sweep", out)[0])
    assert (record.selection, record.selected_step, record.settings.draw) == ("validation", 0, 1)


def test_an_unfinished_run_has_no_say_until_it_finishes(sweep, out, caplog):
    (sweep / "0-1" / "done").unlink()
    import_runs(sweep, out)
    assert "1 run(s) that are unfinished" in caplog.text
    tables = table(out, selection="validation")
    assert cells(tables)[TOTALS, "env0"] == pytest.approx(0.2)
    assert {cell.column for cell in tables.cells if "incomplete_search" in cell.caveats} == {"env0", "mean"}
    (sweep / "0-1" / "done").touch()
    import_runs(sweep, out)
    assert cells(table(out, selection="validation"))[TOTALS, "env0"] == pytest.approx(0.11)
    assert "incomplete_search" not in codes(table(out))


def test_a_log_that_was_cut_never_passes_for_whole(tmp_path, out, caplog):
    write_log(tmp_path / "sweep" / "whole", lines_of([0], steps=(0, 10, 20)))
    lines = lines_of([1], steps=(0, 10))
    log = write_log(tmp_path / "sweep" / "cut", [line | {"args": line["args"] | {"steps": 21}} for line in lines])
    import_runs(tmp_path / "sweep", out)
    assert "1 run(s) that are unfinished" in caplog.text
    assert {column for _, column in cells(table(out))} == {"env0"}
    with open(log / "results.jsonl", "a") as file:
        file.write('{"step": 20, "ar')
    with pytest.raises(DgsplitsError, match="middle of a line"):
        import_runs(tmp_path / "sweep", out)


def test_jobs_that_died_at_once_mark_their_algorithm(sweep, out):
    write_log(sweep / "other", lines_of([0], algorithm="IRM"))
    (sweep / "dead").mkdir()
    (sweep / "dead" / "out.txt").write_text("Args:\n\talgorithm: ERM\n\tdataset: Toys\n")
    (sweep / "dead" / "err.txt").write_text("CUDA out of memory")
    import_runs(sweep, out)
    assert {cell.method.split()[0] for cell in table(out).cells if "lost_jobs" in cell.caveats} == {"ERM"}


def test_only_the_last_finished_attempt_counts(tmp_path, out, caplog):
    attempts = [*lines_of([0], flat(0.9)), *lines_of([0], flat(0.6)), *lines_of([0], flat(0.99), steps=[0, 10])]
    folder = write_log(tmp_path / "run", attempts)
    with open(folder / "results.jsonl", "a") as file:
        file.write('{"args": {"algori')
    import_runs(folder, out)
    assert cells(table(out))[TOTALS, "env0"] == 0.6
    assert "repeats its steps" in caplog.text


def test_one_folder_may_hold_several_targets_and_seeds(tmp_path, out):
    for target in range(3):
        for seed in (1, 2):
            write_log(tmp_path / "train_output", lines_of([target], flat(target / 10 + seed / 100), seed=seed))
    import_runs(tmp_path / "train_output", out)
    (mean,) = (cell for cell in table(out, selection="validation").cells if cell.column == "mean")
    assert (mean.mean, mean.seeds) == (pytest.approx(0.115), 2)


def test_sweeps_that_differ_in_their_arguments_are_rows_of_their_own(tmp_path, out):
    write_log(tmp_path / "sweep" / "a", lines_of([0], flat(0.1)))
    write_log(tmp_path / "sweep" / "b", lines_of([0], flat(0.2), hparams='{"batch_size": 8}', trial_seed=1))
    write_log(tmp_path / "sweep" / "c", lines_of([0], flat(0.3), task="domain_adaptation", trial_seed=2))
    import_runs(tmp_path / "sweep", out)
    assert cells(table(out, selection="validation")) == {
        (TOTALS, "env0"): 0.1,
        ("ERM (hparams.batch_size=8, imported totals)", "env0"): 0.2,
        ("ERM (domain_adaptation, imported totals)", "env0"): 0.3,
    }


def test_an_edited_registry_makes_no_second_seed(tmp_path, out):
    first = write_log(tmp_path / "a", lines_of([0]))
    second = write_log(tmp_path / "b", lines_of([0], resolved={"batch_size": 8}, trial_seed=1))
    with pytest.raises(DgsplitsError, match="differ in the hyperparameter 'batch_size'"):
        import_runs([first, second], out)
    import_runs(first, out)
    import_runs(second, out)
    assert {method for method, _ in cells(table(out, selection="validation"))} == {
        f"ERM (hparams.batch_size={size}, imported totals)" for size in (4, 8)
    }


def test_the_same_run_with_other_results_is_refused(tmp_path, out):
    folders = [write_log(tmp_path / str(value), lines_of([0], flat(value))) for value in (0.1, 0.2)]
    with pytest.raises(DgsplitsError, match="but other results"):
        import_runs(folders, out)
    import_runs(folders[0], out)
    with pytest.raises(DgsplitsError, match="from other logs"):
        import_runs(folders[1], out)
    assert cells(table(out))[TOTALS, "env0"] == 0.1


def test_unequal_searches_show(sweep, out):
    write_log(sweep / "mine", lines_of([0], algorithm="Mine"))
    import_runs(sweep, out)
    tables = table(out, selection="validation")
    assert "unequal_search" in codes(tables)
    assert {cell.method for cell in tables.cells} == {"ERM (search=3 draws, imported totals)", "Mine (imported totals)"}


def test_known_datasets_name_their_domains_in_domainbeds_order(tmp_path, out):
    import_runs(write_log(tmp_path / "run", lines_of([0], dataset="ColoredMNIST")), out)
    assert {column for _, column in cells(table(out))} == {"+90%"}


def test_totals_may_be_imported_again_with_a_release(tmp_path, out, release):
    sweep = write_log(tmp_path / "sweep", lines_of([0], dataset="toys"))
    import_runs(sweep, out)
    import_runs(sweep, out, release=release, domains="art,photo,toon")
    assert cells(table(out, selection="validation")) == {(TOTALS, "art"): 0.5}


def test_totals_are_refused_by_what_needs_predictions(sweep, out, release):
    with pytest.raises(DgsplitsError, match="baselines import"):
        dgsplits.compare(release, sweep, sweep)
    run = import_runs(sweep, out, release=release, domains="art,photo,toon")[0]
    assert read_record(run).all_rows == 24
    for needs_predictions in (
        lambda: dgsplits.evaluate(release, run),
        lambda: dgsplits.compare(release, out, out, method_a=TOTALS, method_b=TOTALS),
        lambda: dgsplits.analysis.accuracy_by_score(release, out),
        lambda: table(out, metric="macro_f1"),
        lambda: table(out, baseline=TOTALS),
    ):
        with pytest.raises(DgsplitsError, match="imported totals, and no predictions"):
            needs_predictions()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (lines_of([0], flat(57.0)), "Line 1 .* no fraction for the accuracy of env0_in at step 0"),
        (lines_of([0], flat(float("nan"))), "no fraction"),
        (lines_of([3]), "env3_in"),
        (lines_of([0], auto_lr=True), "train_autolr"),
        (lines_of([0, 1]), "holds out one domain"),
        ([{"args": {}, "step": 0}], "Line 1 .* at hparams"),
        (lines_of([0], algorithm=None), "Line 1 .* at algorithm"),
        (lines_of([0], lambda step, *_: 57 if step else 0.5), r"Line 2 of .*results\.jsonl has no fraction"),
        ([*lines_of([0], steps=[0, 10]), *lines_of([0], steps=[20], seed=-1)], "Line 3 of .* line 2.* 'seed'"),
        ([*lines_of([0], steps=[0], resolved={"lr": 1}), *lines_of([0], steps=[10])], "Line 2 of .* line 1.* 'lr'"),
    ],
)
def test_a_bad_log_is_named(tmp_path, out, lines, message):
    with pytest.raises(DgsplitsError, match=message):
        import_runs(write_log(tmp_path / "run", lines), out)
    assert not out.exists()


@pytest.mark.parametrize(("swad", "method", "expected"), [("LossValley", "ERM+SWAD", 0.87125), (False, "ERM", 0.5)])
def test_the_forks_hold_every_target_in_one_file(tmp_path, out, swad, method, expected):
    text = ""
    for target in range(3):
        lines = lines_of([target], resolved={"swad": swad}, suffix="", real_test_envs=[target], test_envs=[[0]], seed=0)
        write_log(tmp_path / "run", lines, done=False)
        text += f"INFO 01/02 03:04:05 | Test envs = [{target}], name = te\n"
        for name, value in {"iid": 50, "SWAD": 87.125, "SWAD (inD)": 99}.items():
            if target < 2 and (swad or name == "iid"):
                text += f"INFO 01/02 03:04:05 | {name} = {value:.3f}%\n"
    with pytest.raises(DgsplitsError, match=r"log\.txt is missing"):
        import_runs(tmp_path / "run", out)
    (tmp_path / "run" / "log.txt").write_text(text)
    import_runs(tmp_path / "run", out)
    row = f"{method} (imported totals)"
    assert cells(table(out)) == {(row, "env0"): expected, (row, "env1"): expected}


def test_importing_and_tabulating_need_no_torch(sweep, out):
    script = "import sys; from dgsplits.baselines import import_runs, table; import_runs(*sys.argv[1:]); "
    script += "table(sys.argv[2]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, sweep, out], check=True)
