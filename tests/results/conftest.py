import pytest

import dgsplits
from tests.baselines.conftest import own_methods  # noqa: F401
from tests.release.conftest import hub  # noqa: F401
from tests.support.sweeps import QUICK, sweep_file

BRIEF = QUICK | {"steps": 2, "eval_every": 1, "keep_weights": False}
RUN = "toys/art/erm/seed-1"


def swept(folder, release, plugins=(), **content):
    folder.mkdir(exist_ok=True)
    dgsplits.baselines.sweep(sweep_file(folder, release, settings=BRIEF, **content), folder / "runs", plugins=plugins)
    return folder / "runs"


@pytest.fixture(scope="session")
def runs(home, release):
    """Two methods, three targets and two seeds. Tests must not change it."""
    return swept(home / "packed", release, methods=["erm", "coral"], seeds=[0, 1])


@pytest.fixture(scope="session")
def pack(runs):
    return dgsplits.results.pack(runs, runs.parent / "ours.parquet")


@pytest.fixture
def pack_of(runs, tmp_path):
    """Pack the runs that some patterns match, as someone who has only those."""

    def make(name, *patterns):
        folders = [folder for pattern in patterns for folder in sorted(runs.glob(pattern))]
        return dgsplits.results.pack(folders, tmp_path / f"{name}.parquet")

    return make
