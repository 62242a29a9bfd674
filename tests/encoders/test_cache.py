import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dgsplits
from dgsplits._utils.cache import Cache
from dgsplits._utils.files import bytes_digest
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from tests.support.data import encoded, make_tree, picture
from tests.support.models import save_transformers
from tests.support.processes import run_python

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_only_new_content_weights_or_precision_are_encoded(tree, tiny_siglip, tmp_path, encoded_images):
    def count(source=tree, model=tiny_siglip, **options):
        encoded_images.clear()
        dgsplits.build(source, tmp_path / "out", model=model, **options)
        return len(encoded_images)

    assert count() == 90
    moved = shutil.copytree(tree, tmp_path / "renamed")
    assert (
        count(moved, shutil.copytree(tiny_siglip, tmp_path / "moved"), prompt="the {}", thresholds="none,0,none") == 0
    )
    assert count(make_tree(moved, ["new"], count=1)) == 3
    assert count(precision="int8") == 90
    assert count(model=save_transformers(tmp_path / "moved", "siglip", seed=1)) == 90


def test_damage_is_computed_again(tree, tiny_siglip, tmp_path, empty_cache, encoded_images):
    expected = dgsplits.build(tree, tmp_path / "out", model=tiny_siglip).table()
    (path,) = empty_cache.glob("embeddings/*.sqlite")
    with sqlite3.connect(path) as database:
        database.execute("UPDATE entries SET value = zeroblob(length(value)) WHERE rowid <= 2")
    database.close()
    for lost in (2, 90):
        encoded_images.clear()
        table = dgsplits.build(tree, tmp_path / "out", model=tiny_siglip).table()
        assert len(encoded_images) == lost
        np.testing.assert_allclose(table["alignment_score"], expected["alignment_score"], atol=1e-6)
        path.write_bytes(b"garbage" * 2000)


def test_a_killed_build_goes_on_where_it_stopped(tmp_path, tiny_siglip, encoded_images):
    root = make_tree(tmp_path / "data", count=20)
    code = f"""
import os, dgsplits
from dgsplits.encoders.embed import Embedder
store = Embedder.store
Embedder.store = lambda *arguments: (store(*arguments), os.kill(os.getpid(), 9))
dgsplits.build({str(root)!r}, {str(tmp_path / "out")!r}, model={str(tiny_siglip)!r})
"""
    assert run_python("-c", code, check=False).returncode == -9
    assert len(dgsplits.build(root, tmp_path / "out", model=tiny_siglip).table()) == 180
    assert len(encoded_images) == 180 - 128
    assert not list(tmp_path.glob("cache/scratch/*"))


def test_two_processes_share_a_cache():
    code = "import sys; from dgsplits._utils.cache import Cache\n"
    code += "for n in range(200): Cache('x', 1).put({sys.argv[1] + str(n): b'v', str(n): b'v'})"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: run_python("-c", code, name), "ab"))
    assert len(Cache("x", 1).get([f"{name}{n}" for name in ("a", "b", "") for n in range(200)])) == 600


def test_a_misstated_digest_cannot_poison_the_cache(tiny_siglip):
    embedder, honest = Embedder(Engine(load_model(tiny_siglip))), bytes_digest(encoded(picture("honest")))
    embedder.all([honest], lambda digest: encoded(picture("impostor")))
    assert embedder.missing([honest]) == [honest]


def test_embeddings_come_back_in_order_across_chunks(tiny_siglip, monkeypatch):
    monkeypatch.setattr("dgsplits.encoders.embed._CHUNK_ROWS", 3)
    files = {bytes_digest(data): data for data in (encoded(picture(n)) for n in range(5))}
    digests, engine = [*files, *reversed(files)], Engine(load_model(tiny_siglip))
    expected = engine.encode_plainly(digests, files.get)
    np.testing.assert_allclose(Embedder(engine).all(digests, files.get), expected, atol=1e-5)
