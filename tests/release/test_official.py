"""`make official`, with a miniature of each dataset on a loopback server."""

import shutil
from types import SimpleNamespace

import pytest

import dgsplits
from builders import official
from builders.common import DOMAINBED_FOLDERS, card
from dgsplits.sources.known import Copy, Download, known_datasets
from dgsplits.splits import thresholds
from tests.support.data import make_tree
from tests.support.downloads import DIGITS, make_mnist, make_traps
from tests.support.mirror import pacs_tree, zip_of
from tests.support.server import serve


def make_miniature(root, known):
    """Its folder, and the number of images in each domain."""
    if known.name.endswith("_mnist"):
        return make_mnist(root), DIGITS // len(known.domains)
    if known.name == "pacs":
        return pacs_tree(root, 1), len(known.classes)
    if known.name == "terra_incognita":
        return make_traps(root, known.domains, known.classes[:2]), 2
    return make_tree(root, known.domains, known.classes[:2], 1), 2


@pytest.fixture
def world(tmp_path, monkeypatch, empty_cache, hub, tiny_siglip):
    """Each dataset has two addresses, `first` and `second`, and only the first has it."""
    monkeypatch.delenv("DGSPLITS_MIRROR", raising=False)
    files, asked = {}, []

    def answer(request):
        asked.append(request.path)
        return (200, files[request.path], {}) if request.path in files else (404, b"", {})

    def run(*flags):
        try:
            official.main(["--model", str(tiny_siglip), "--out", str(tmp_path / "out"), *map(str, flags)])
        except SystemExit as stop:
            return stop.code
        return 0

    with serve(answer) as url:
        for name, folder in official.FOLDERS.items():
            known = known_datasets()[name]
            tree, count = make_miniature(tmp_path / "data" / folder, known)
            files[f"/first/{folder}.zip"] = zip_of(tree)
            copies = [
                Copy(files=[Download(file=f"{folder}.zip", url=f"{url}/{place}/{folder}.zip")])
                for place in ("first", "second")
            ]
            changes = {"copies": copies, "domains": dict.fromkeys(known.domains, count)}
            monkeypatch.setitem(known_datasets(), name, known.model_copy(update=changes))
        yield SimpleNamespace(files=files, asked=asked, run=run, out=tmp_path / "out", data=tmp_path / "data")


def written(world):
    return sorted(folder.name for folder in world.out.glob("*"))


def test_a_failed_dataset_is_named_and_the_next_run_finishes(world, encoded_images, tiny_siglip, monkeypatch, capsys):
    # As the paper's checkpoint has, this model has thresholds for the five datasets and not for MNIST.
    preset = thresholds.Preset((None, 0.0, None), tuple(DOMAINBED_FOLDERS), names=(str(tiny_siglip),))
    monkeypatch.setattr(thresholds, "PAPER_PRESET", preset)
    monkeypatch.setattr(thresholds, "PRESETS", (preset,))
    world.files["/second/PACS.zip"] = world.files.pop("/first/PACS.zip")
    vlcs = world.files.pop("/first/VLCS.zip")

    assert world.run("--version", "2.0.0") == 1
    printed = capsys.readouterr()
    assert "\nvlcs: " in printed.err and "dgsplits push" not in printed.out
    assert written(world) == ["cwdg-partial", "domainbed-ipoop-partial"]
    partial = dgsplits.Release(world.out / "domainbed-ipoop-partial")
    assert partial.configs == ["pacs", "office_home", "terra_incognita", "domain_net"]
    assert partial.version == dgsplits.Release(world.out / "cwdg-partial").version == "0.0.0"
    assert "vlcs" in partial.manifest.description.splitlines()[0]
    assert len(encoded_images) == 28 + 8 + 8 + 12 + 2 * DIGITS

    world.files["/first/VLCS.zip"] = vlcs
    world.asked.clear()
    encoded_images.clear()
    assert world.run("--version", "2.0.0") == 0
    assert "12.41" in capsys.readouterr().out
    assert set(world.asked) == {"/first/VLCS.zip"} and len(encoded_images) == 8
    assert written(world) == ["cwdg", "domainbed-ipoop"]

    dgsplits.push(world.out / "domainbed-ipoop", "my-lab/ipoop", public=True)
    ipoop = dgsplits.load("my-lab/ipoop@2.0.0", "vlcs")
    assert sum(map(len, ipoop.values())) == 8
    ipoop, cwdg = (dgsplits.Release(world.out / name) for name in ("domainbed-ipoop", "cwdg"))
    options = {"model": tiny_siglip, "embeddings": True, "store_images": False, "version": "2.0.0"}
    description = card("domainbed_ipoop").strip()
    at_once = dgsplits.build(list(DOMAINBED_FOLDERS), world.out / "at-once", description=description, **options)
    assert ipoop.manifest == at_once.manifest
    assert (ipoop.manifest.thresholds.origin, cwdg.manifest.thresholds.origin) == ("preset", "matched")
    seeded = [f"{name}{seed}" for name in list(official.FOLDERS)[1:] for seed in ("", "-seed-1", "-seed-2")]
    assert cwdg.configs == ["pacs", *(f"pacs-paper-{n}" for n in range(2, 6)), *seeded]
    assert cwdg.has_embeddings and not cwdg.manifest.images and cwdg.version == "2.0.0"


def test_a_copy_that_lacks_images_is_taken_only_when_accepted(world, capsys):
    shutil.rmtree(world.data / "VLCS" / "VOC2007")
    flags = ("--data", world.data, "--only", "vlcs")
    assert world.run(*flags) == 1
    assert "--accept-counts vlcs" in capsys.readouterr().err and written(world) == []
    assert world.run(*flags, "--accept-counts", "vlcs") == 1
    assert "VOC2007 has 0 images, not 2" in (world.out / "domainbed-ipoop-partial" / "README.md").read_text()
    assert world.asked == []


def test_an_unforeseen_error_stops_one_dataset_and_leaves_an_older_release(world, release, monkeypatch, capsys):
    def run_out_of_memory(*arguments, **options):
        raise MemoryError

    older = shutil.copytree(release.folder, world.out / "domainbed-ipoop")
    monkeypatch.setattr(dgsplits, "build", run_out_of_memory)
    assert world.run() == 1
    printed = capsys.readouterr().err
    assert all(f"\n{name}: MemoryError" in printed for name in official.FOLDERS)
    assert dgsplits.Release(older).manifest == release.manifest


@pytest.mark.parametrize("flags", [("--version", "one"), ("--data", "absent"), ("--model", "./absent")])
def test_a_mistake_is_found_before_anything_is_fetched(world, flags):
    assert world.run(*flags) == 1
    assert world.asked == written(world) == []
