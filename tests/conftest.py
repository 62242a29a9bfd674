import os
import tempfile

# Before any library reads them. Nothing may count downloads, and parallel tests get a core each.
os.environ |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
os.environ.setdefault("OMP_NUM_THREADS", "1")
_CACHES = tempfile.TemporaryDirectory(prefix="dgsplits-tests-")
for _name in ("DGSPLITS_CACHE", "HF_DATASETS_CACHE", "HF_METRICS_CACHE", "HF_MODULES_CACHE", "XDG_STATE_HOME"):
    os.environ[_name] = f"{_CACHES.name}/{_name.lower()}"

import shutil  # noqa: E402
from types import SimpleNamespace  # noqa: E402

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import dgsplits  # noqa: E402
from dgsplits.cli.main import main  # noqa: E402
from tests.support import models  # noqa: E402
from tests.support.data import make_tree  # noqa: E402
from tests.support.slow import is_slow  # noqa: E402

settings.register_profile("quick", max_examples=50, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)  # before -m selects by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.path, item.originalname):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def tiny_siglip(home):
    return models.save_transformers(home / "siglip", "siglip")


@pytest.fixture(scope="session")
def tiny_open_clip(home):
    return models.save_open_clip(home / "open_clip")


@pytest.fixture(scope="session")
def tiny_resnet(home):
    return models.save_timm(home / "resnet")


@pytest.fixture(scope="session")
def tree(home):
    """Three domains, three classes and ten images in each cell. Tests must not change it."""
    return make_tree(home / "toys", count=10)


@pytest.fixture(scope="session")
def release(home, tree, tiny_siglip):
    """An IP/OOP release of `tree` with rows in every subset. Tests must not change it."""
    scores = dgsplits.build(tree, home / "release", model=tiny_siglip).table()["alignment_score"]
    return dgsplits.build(
        tree, home / "release", model=tiny_siglip, thresholds=[scores.quantile(q) for q in (0.05, 0.4, 0.95)]
    )


@pytest.fixture(scope="session")
def cwdg_release(home, release):
    return dgsplits.cwdg(release, home / "cwdg")


@pytest.fixture
def release_copy(release, tmp_path):
    return shutil.copytree(release.folder, tmp_path / "copy")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DGSPLITS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def encoded_images(monkeypatch):
    """Grows by each image that really goes through a model."""
    from dgsplits.encoders.engine import Engine

    seen, forward = [], Engine._forward
    monkeypatch.setattr(
        Engine, "_forward", lambda self, pixels: seen.extend(range(len(pixels))) or forward(self, pixels)
    )
    return seen


@pytest.fixture
def cli(capsys):
    """Run a command in this process. `fails=True` expects a user's mistake."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(getattr(argument, "folder", argument)) for argument in arguments])
        out, err = capsys.readouterr()
        assert bool(ended.value.code) == fails, err
        return SimpleNamespace(out=out, err=err)

    return run


def require_hub_model(name, revision=None):
    from dgsplits.encoders.checkpoint import find_checkpoint

    try:
        return find_checkpoint(name, pretrained=True, revision=revision)
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{name} cannot be downloaded here: {error}")


@pytest.fixture(scope="session")
def real_siglip():
    # The reference scores come from this revision, and a repository's main branch can move.
    revision = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
    return str(require_hub_model("google/siglip-base-patch16-224", revision).folder)


@pytest.fixture(scope="session")
def real_resnet():
    return require_hub_model("timm/resnet18.a1_in1k").name
