"""Every file that is made to be shared is searched for a planted path and a planted secret."""

import base64
import json
import re
import shutil
import zlib
from contextlib import suppress

import polars as pl
import pyarrow.parquet as pq
import pytest

import dgsplits
from dgsplits.baselines import table
from dgsplits.baselines.methods.registry import load_plugins
from tests.baselines.conftest import own_methods  # noqa: F401
from tests.importing.logs import lines_of, write_log
from tests.release.conftest import hub  # noqa: F401
from tests.support.data import make_tree, put

FOLDER = "plantedfolder"
SECRET = "plantedsecret"
PLUGIN = """
from dgsplits.baselines import Objective, Options, register

class Tracking(Options):
    key: str = ""
    files: list[str] = []

@register
class Tracked(Objective):
    name = "tracked"
    options_type = Tracking

    def refit(self, model, features):
        return {"logged_with": self.options.key}
"""


def contents(path):
    """A file's bytes, and whatever it holds compressed or encoded."""
    data = path.read_bytes()
    yield data
    if path.suffix == ".parquet":
        yield repr([pq.read_table(path).to_pylist(), pq.read_metadata(path).metadata]).encode()
    yield from map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", data))
    for start in re.finditer(rb"(?<=stream\n)|(?<=\0\0)(?=x)", data) if path.suffix in (".pdf", ".png") else ():
        with suppress(zlib.error):
            stream = zlib.decompressobj().decompress(data[start.end() :])
            yield b"".join(re.findall(rb"\(([^()]*)\)", stream)) + stream  # a PDF cuts its words to kern them


def leaks(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {
        (path.relative_to(folder).as_posix(), word)
        for path in files
        for data in contents(path)
        for word in (FOLDER, SECRET)
        if word.encode() in data.replace(b"\0", b"")
    }


def test_the_search_sees_into_figures_and_parquet(tmp_path):
    from dgsplits._utils.figure_style import panels, save_figure

    figure, (panel,) = panels()
    panel.set_title(f"/home/{FOLDER}/x")
    save_figure(figure, tmp_path, "figure")
    pl.DataFrame({"text": [[f"{SECRET} " * 9]]}).write_parquet(tmp_path / "rows.parquet")
    assert leaks(tmp_path) == {("figure.pdf", FOLDER), ("rows.parquet", SECRET)}


@pytest.fixture(scope="module")
def private(tmp_path_factory, tiny_siglip, tiny_resnet):
    """A folder with a dataset, two models, and the release that was made of them."""
    root = tmp_path_factory.mktemp("privacy") / FOLDER
    images = make_tree(root / "toys", count=6)
    put(images / "art" / "red" / "broken.png", b"no image")
    put(images / "stray.png")
    models = {"model": shutil.copytree(tiny_siglip, root / "m"), "control": shutil.copytree(tiny_resnet, root / "c")}
    dgsplits.build(images, root / "release", thresholds="matched:0.3", embeddings=True, skip_bad=True, **models)
    return root


@pytest.fixture
def shared(private, request):
    """An empty folder for outputs, whose own path is private too."""
    folder = private / request.node.name
    folder.mkdir()
    return folder


def test_releases_and_what_is_made_of_them(private, shared, hub, cli):  # noqa: F811
    release = shutil.copytree(private / "release", shared / "release")
    cli("cwdg", release, "--out", shared / "cwdg")
    cli("export", release, "--out", shared / "export", "--layout", "lists")
    near = ["--corpus", private / "toys" / "photo", "--sources", "--figures", shared]
    cli("similarity", release, "--out", shared / "near", *near)
    cli("shift", release, "--target", "art", "--backbone", private / "c", "--figures", shared)
    cli("analyze", "agreement", release, shared / "near", "--figures", shared)
    cli("push", release, "a-lab/toys")
    for name, data in hub.repositories["datasets/a-lab/toys"].files.items():
        put(shared / "pushed" / name, data)
    assert not leaks(shared)


def test_groups_and_methods_that_are_paths(private, shared, cli):
    files = sorted((private / "toys").glob("*/*/[0-9].png"))
    rows = [(str(file), file.parent.name, file.parts[-3], f"{private}/patient{n // 2}") for n, file in enumerate(files)]
    pl.DataFrame(rows, ["path", "label", "domain", "video"], orient="row").write_csv(private / "videos.csv")
    cli("cwdg", private / "videos.csv", "--group-column", "video", "--out", shared / "release")
    release = dgsplits.Release(shared / "release")
    assert release.table()["group"].n_unique() == len(files) // 2
    answers = release.table().filter(split="test").select("id", prediction="label", seed=0)
    answers.with_columns(method=pl.lit(f"{private}/best.pt")).write_csv(private / "answers.csv")
    log = write_log(private / "fork", lines_of([0], algorithm=f"{private}/mine.py"))
    for source, flags in ((private / "answers.csv", ["--release", release]), (log, [])):
        cli("baselines", "import", source, "--out", shared / source.stem, *flags)
        pack = dgsplits.results.pack(shared / source.stem, shared / f"{source.stem}.parquet")
        assert not any(b"patient" in data for data in contents(pack))
    cli("results", "check", shared / "answers.parquet", "--release", release)
    assert table(shared / "answers.parquet").cells == table(shared / "answers").cells
    assert not [name for name, _ in leaks(shared) if not name.endswith("result.json")]


@pytest.fixture
def runs(private, own_methods):  # noqa: F811
    """Two settings of a plugin, and zero-shot answers."""
    plugin = private / "mine.py"
    plugin.write_text(PLUGIN)
    load_plugins([plugin])
    for steps, name in enumerate("ab", 1):
        own = {"tracked.key": f"{SECRET}{name}", "tracked.files": [f"weights:{private}/{name}"]}
        settings = {"frozen": True, "steps": steps, "backbone": private / "m"} | own
        dgsplits.baselines.train(
            private / "release", "tracked", private / "runs" / name, target="art", settings=settings
        )
    dgsplits.baselines.train(private / "release", "zero-shot", private / "runs" / "z", target="art", prompt="{}")
    return private / "runs"


def test_packs_and_tables(private, shared, runs, cli):
    for name in "ab":
        arguments = {
            "tracking_uri": f"https://me:{SECRET}{name}@example.org",
            "hparams": json.dumps({"w": {f"{private}/w": 1}}),
        }
        write_log(private / "logs" / name, lines_of([0], **arguments))
    dgsplits.baselines.import_runs(private / "logs", private / "imported")
    dgsplits.baselines.combine([runs / "a", runs / "b"], "ensemble", private / "combined")
    for place in (runs, private / "imported", private / "combined"):
        dgsplits.results.pack(place, shared / f"{place.name}.parquet")
        for kind in ("markdown", "csv", "latex", "json"):
            printed = cli("baselines", "table", place, "--format", kind).out
            assert printed == cli("baselines", "table", shared / f"{place.name}.parquet", "--format", kind).out
            put(shared / f"{place.name}.{kind}", printed.encode())
    scores = cli("evaluate", private / "release", runs / "a", "--json").out
    scores += cli("compare", private / "release", runs / "a", runs / "b", "--json").out
    put(shared / "scores.json", scores.encode())
    assert not leaks(shared)


def test_pages_analyses_and_leaderboards(private, shared, runs, cli):
    release = private / "release"
    tables = [private / name / "predictions.csv" for name in ("one", "two")]
    for path in tables:
        put(path, dgsplits.Release(release).table().select("id", prediction="label").write_csv().encode())
    cli("analyze", "curves", release, runs, *tables, "--figures", shared)
    cli("analyze", "controls", release, "--control", private / "c", "--runs", runs, "--figures", shared)
    cli("report", release, "--runs", runs, "--out", shared / "report.html")
    cli("audit", "sample", release, "--out", shared / "audit.html")
    dgsplits.analysis.leaderboard(release, private / "board", methods=["erm"], settings={"steps": 1}).save(shared)
    assert not leaks(shared)
