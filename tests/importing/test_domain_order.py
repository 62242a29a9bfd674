"""A log's numbers get the names that its own code gave them, or none."""

import random

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import import_runs
from dgsplits.runs.folder import read_record
from dgsplits.sources.known import known_by_name
from tests.importing.logs import flat, lines_of, write_log

VLCS = known_by_name("vlcs").domains


def counted(sizes, seed=0):
    """Accuracies as a trainer works them out, on domains of these sizes."""
    generator = random.Random(seed)

    def accuracy(step, environment, part):
        out = int(sizes[environment] * 0.2)
        rows = out if part == "out" else sizes[environment] - out
        return generator.randrange(rows) / rows

    return accuracy


def named(tmp_path, dataset, count, accuracy, **options):
    for target in range(count):
        write_log(tmp_path / "sweep" / str(target), lines_of([target], accuracy, environments=count, dataset=dataset))
    records = map(read_record, import_runs(tmp_path / "sweep", tmp_path / "runs", **options))
    return [record.settings.target for record in records if record.selection == "validation"]


@pytest.mark.parametrize("seed", range(5))
def test_the_accuracies_tell_the_order_of_any_copy_of_vlcs(tmp_path, seed):
    order = random.Random(seed).sample(list(VLCS), 4)
    assert named(tmp_path, "VLCS", 4, counted([VLCS[domain] for domain in order], seed)) == order


def test_vlcs_keeps_its_numbers_until_something_tells_its_order(tmp_path):
    assert named(tmp_path / "a", "VLCS", 4, flat(0.123)) == ["env0", "env1", "env2", "env3"]
    stated = named(tmp_path / "b", "VLCS", 4, flat(0.123), domains="CALTECH, LABELME, PASCAL, SUN")
    assert stated == ["Caltech101", "LabelMe", "VOC2007", "SUN09"]


@pytest.mark.parametrize(
    ("domains", "message"), [("CALTECH,LABELME,PASCAL,SUN", "contradicts"), ("CALTECH,LABELME,SUN,SUN09", "once")]
)
def test_a_wrong_order_is_refused(tmp_path, domains, message):
    with pytest.raises(DgsplitsError, match=message):
        named(tmp_path, "VLCS", 4, counted(list(VLCS.values())), domains=domains)


@pytest.mark.parametrize(
    ("dataset", "order"),
    [
        ("PACS", ["art_painting", "cartoon", "photo", "sketch"]),
        ("OfficeHome", ["Art", "Clipart", "Product", "Real World"]),
        ("TerraIncognita", ["location_100", "location_38", "location_43", "location_46"]),
        ("DomainNet", ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"]),
        ("RotatedMNIST", ["0", "15", "30", "45", "60", "75"]),
        ("WILDSCamelyon", [f"hospital_{place}" for place in range(5)]),
        ("SpawriousM2M_hard", ["Test", "SC_group_1", "SC_group_2"]),
        ("shortcut_mnist", ["env0", "env1", "env2"]),  # known here, but no loader of DomainBed's numbers it
    ],
)
def test_domainbeds_datasets_have_the_order_of_its_code(tmp_path, dataset, order):
    assert named(tmp_path, dataset, len(order), flat(0.123)) == order


def test_a_release_alone_does_not_tell_the_order(tmp_path, release):
    with pytest.raises(DgsplitsError, match="--domains"):
        named(tmp_path / "a", "Toys", 3, flat(0.5), release=release)
    order = ["toon", "art", "photo"]
    assert named(tmp_path / "b", "Toys", 3, flat(0.5), release=release, domains=order) == order


def test_a_fork_prints_its_folders(tmp_path):
    lines = lines_of([2], flat(0.123), environments=4, suffix="", real_test_envs=[2], dataset="VLCS")
    text = "".join(f"\tenv{place}: {name} (#9)\n" for place, name in enumerate(["CALTECH", "LABELME", "PASCAL", "SUN"]))
    (write_log(tmp_path / "run", lines) / "log.txt").write_text(text + "I | Test envs = [2]\nI | iid = 12.3%\n")
    (run,) = import_runs(tmp_path / "run", tmp_path / "runs")
    assert read_record(run).settings.target == "VOC2007"
