import json
import shutil
import time

import faiss
import numpy as np
import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError, analysis
from dgsplits._utils.vectors import unit
from dgsplits.analysis.corpus import service, shards
from dgsplits.analysis.corpus.index_folder import IndexFolder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.images import decode
from tests.support.data import encoded, picture, put
from tests.support.processes import run_python
from tests.support.server import serve


def embed(model, paths):
    return unit(np.concatenate(list(Engine(load_model(model)).encode([paths], lambda path: path.read_bytes()))))


@pytest.fixture(scope="module")
def world(tmp_path_factory, tree, release, tiny_siglip):
    """A corpus with two planted copies, its embeddings, and the release's own."""
    root = tmp_path_factory.mktemp("corpus")
    names = sorted([*(f"{number}.png" for number in range(120)), "exact.png", "padded.bmp"])
    for name in names:
        put(root / name, encoded(picture(name, tint=len(name) % 3)))
    shutil.copy(tree / "art/red/3.png", root / "exact.png")
    put(root / "padded.bmp", encoded(decode((tree / "toon/blue/1.png").read_bytes()), "BMP"))
    return (
        root,
        names,
        embed(tiny_siglip, [root / name for name in names]),
        embed(tiny_siglip, [tree / name for name in release.table()["id"]]),
    )


def write_embeddings(folder, names, vectors):
    for number, rows in enumerate(np.array_split(np.arange(len(names)), 11)):
        for part in ("img_emb", "metadata"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        np.save(folder / "img_emb" / f"img_emb_{number}.npy", vectors[rows])
        pl.DataFrame({"image_path": [names[row] for row in rows]}).write_parquet(
            folder / "metadata" / f"metadata_{number}.parquet"
        )
    return folder


def as_clip_retrieval_reads(folder):
    """Its index numbers the rows through the shards sorted as text: 0, 1, 10, 2."""
    return np.concatenate([np.load(path) for path in sorted(map(str, folder.glob("img_emb/*.npy")))])


def knn_service(names, vectors, calls, fails=lambda count: False):
    def answer(request):
        if request.path == "/indices-list":
            return 200, ["tiny"], {}
        calls.append(asked := json.loads(request.body))
        if fails(len(calls)) or len(asked["embedding_input"]) != vectors.shape[1]:
            return 500, {}, {}
        cosines = vectors @ np.array(asked["embedding_input"], np.float32)
        return (
            200,
            [{"id": int(cosines.argmax()), "similarity": float(cosines.max()), "url": names[cosines.argmax()]}],
            {},
        )

    return serve(answer)


@pytest.mark.parametrize("kind", ["images", "embeddings", "flat index", "our index", "our index of images", "service"])
def test_each_kind_of_corpus_equals_brute_force(kind, world, release, tiny_siglip, tmp_path, monkeypatch, empty_cache):
    monkeypatch.setattr(shards, "_BLOCK_ROWS", 7)
    root, names, vectors, queries = world
    corpus = root if "images" in kind else write_embeddings(tmp_path / "embeddings", names, vectors)
    if kind == "flat index":
        (index := faiss.IndexFlatIP(vectors.shape[1])).add(as_clip_retrieval_reads(corpus))
        faiss.write_index(index, str(corpus / "image.index"))
        shutil.rmtree(corpus / "img_emb")
    if kind.startswith("our index"):
        assert analysis.index_corpus(corpus, tmp_path / "built", model=tiny_siglip, recall=1)["recall"] == 1
        corpus = (tmp_path / "built").rename(tmp_path / "moved")
    with knn_service(names, vectors, []) as url:
        made = analysis.similarity(release, tmp_path / "out", corpus=url if kind == "service" else corpus).release
    table, cosines = dgsplits.verify(made).table(), queries @ vectors.T
    np.testing.assert_allclose(table["perceptual_similarity"], cosines.max(1), atol=1e-5)
    np.testing.assert_allclose(
        cosines[range(90), [names.index(name) for name in table["neighbor_id"]]], cosines.max(1), atol=1e-5
    )
    copies = analysis.near_duplicates(made, threshold=0.99999).table
    assert sorted(copies.select("id", "neighbor_id").rows()) == [
        ("art/red/3.png", "exact.png"),
        ("toon/blue/1.png", "padded.bmp"),
    ]
    recorded = json.loads((made.folder / "release.json").read_text())["methods"]["perceptual_similarity of toys"]
    assert recorded["said_to_be_embedded_by"].startswith("siglip-")  # a folder's name, without its path
    assert ("recall" in recorded) == kind.startswith("our")


def test_sources_resplit_and_the_new_scores(world, release, tmp_path, cli):
    root, _, _, queries = world
    assert "mmd_to_neighbors" in cli("similarity", release, "--out", tmp_path / "a", "--corpus", root, "--sources").out
    table = dgsplits.verify(dgsplits.resplit(tmp_path / "a", tmp_path / "b", by="perceptual_similarity")).table()
    domains = table["domain"].to_numpy()
    np.testing.assert_allclose(
        table["source_similarity"], np.where(domains[:, None] != domains, queries @ queries.T, -1).max(1), atol=1e-5
    )
    similarity = pl.col("perceptual_similarity")
    oop, ip = (similarity.filter(pl.col("subset") == part) for part in ("oop", "ip"))
    cells = table.group_by("domain", "label").agg(count=oop.len(), is_lower=oop.max() <= ip.min())
    assert cells.select("count", "is_lower").unique().rows() == [(2, True)]
    assert "alignment_and_similarity" in analysis.score_auroc(tmp_path / "b").table["score"]
    assert dgsplits.Release(tmp_path / "b").version == "1.2.0"


def test_unfit_embeddings_are_refused(world, release, tmp_path):
    _, names, vectors, _ = world
    narrow, short, pickled = (
        write_embeddings(tmp_path / name, names, vectors[:, : 8 if name == "a" else None]) for name in "abc"
    )
    (short / "metadata" / "metadata_3.parquet").unlink()
    np.save(pickled / "img_emb" / "img_emb_0.npy", np.array([{}], object))
    for corpus, cause in (
        (narrow, "size 8, and the model gives 16"),
        (short, "do not line up"),
        (pickled, "not a whole matrix"),
    ):
        with pytest.raises(DgsplitsError, match=cause):
            analysis.similarity(release, tmp_path / "out", corpus=corpus)


def test_service_calls_time_out_retry_and_resume(world, release, tmp_path, monkeypatch, empty_cache):
    monkeypatch.setattr(service, "_RETRY", service._RETRY.new(backoff_factor=0))
    calls, is_down = [], True

    def fails(count):
        time.sleep(1.5 * (count == 3))
        return count in (5, 9) or (is_down and count > 40)

    with knn_service(*world[1:3], calls, fails) as url:
        with pytest.raises(DgsplitsError, match="again to go on"):
            analysis.similarity(release, tmp_path / "out", corpus=url, timeout=1)
        is_down, before = False, len(calls)
        analysis.similarity(release, tmp_path / "out", corpus=url)
    assert before > 40 and 90 - 40 <= len(calls) - before <= 90 - 35


@pytest.mark.parametrize("fault", ["long vectors", "other embeddings"])
def test_an_index_whose_scores_are_not_its_cosines_is_refused(fault, world, release, tmp_path):
    _, names, vectors, _ = world
    corpus = write_embeddings(tmp_path / "corpus", names, vectors)
    (index := faiss.IndexFlatIP(vectors.shape[1])).add(
        as_clip_retrieval_reads(corpus) * (3 if fault == "long vectors" else -1)
    )
    faiss.write_index(index, str(corpus / "image.index"))
    with pytest.raises(DgsplitsError, match="not the cosines"):
        analysis.similarity(release, tmp_path / "out", corpus=corpus)


def test_index_prints_json_alone(world, tmp_path):
    corpus = write_embeddings(tmp_path / "corpus", *world[1:3])
    assert json.loads(run_python("-m", "dgsplits", "index", corpus, "--out", tmp_path / "index").stdout)["rows"] == 122


@pytest.mark.parametrize("maker", ["clip-retrieval", "clip-retrieval, padded metadata", "older dgsplits"])
def test_a_compressed_index_over_unpadded_shards_finds_the_right_rows(maker, world, tmp_path):
    _, names, vectors, _ = world
    corpus = write_embeddings(tmp_path, names, vectors)
    rows = vectors if maker == "older dgsplits" else as_clip_retrieval_reads(corpus)
    index = faiss.index_factory(vectors.shape[1], "SQfp16", faiss.METRIC_INNER_PRODUCT)
    index.add(rows)
    faiss.write_index(index, str(corpus / "image.index"))
    if maker == "older dgsplits":
        (corpus / "dgsplits_index.json").write_text('{"lists": 1}')
    if "padded" in maker:
        for number in range(10):
            (corpus / f"metadata/metadata_{number}.parquet").rename(corpus / f"metadata/metadata_0{number}.parquet")
    found = IndexFolder(corpus).search(vectors)
    assert found.similarities == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(vectors[[names.index(name) for name in found.ids]], found.vectors, atol=1e-6)
