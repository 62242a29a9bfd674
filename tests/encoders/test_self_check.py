"""A corrupted fast path is refused, and leaves nothing in the cache."""

import json
from itertools import count

import numpy as np
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits._utils.files import bytes_digest
from dgsplits.encoders import self_check
from dgsplits.encoders.cpu_linear import OneDnnLinear, _PackedWeight
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.on_ray import BlockEncoder, read_block
from dgsplits.encoders.pixel_feed import ByteFeed
from dgsplits.encoders.self_check import SelfCheckError
from tests.support.data import encoded, picture, put

pytestmark = pytest.mark.usefixtures("empty_cache")
FILES = {bytes_digest(data): data for data in (encoded(picture(n, tint=n % 3)) for n in range(40))}
DIGESTS = list(FILES)


def corrupt(monkeypatch, owner, name, damage, first_call=0):
    sound, calls = getattr(owner, name), count()

    def corrupted(*arguments):
        result = sound(*arguments)
        return damage(result) if next(calls) >= first_call else result

    monkeypatch.setattr(owner, name, corrupted)


@pytest.fixture
def embedder(tiny_siglip, monkeypatch):
    """Checks after 4, 16, 28 and 40 images."""
    monkeypatch.setattr(self_check, "STRETCH_ROWS", {"cpu": 12, "cuda": 12})
    engine = Engine(load_model(tiny_siglip))
    engine.batch_size = 4
    return Embedder(engine)


@pytest.mark.parametrize(
    ("precision", "owner", "name", "damage"),
    [
        ("fp32", Engine, "_forward", lambda vectors: vectors.roll(1, 0)),
        ("fp32", OneDnnLinear, "linear", lambda outputs: outputs.bfloat16().float()),
        ("bf16", ByteFeed, "on_device", lambda pixels: pixels.flip(1)),
        ("int8", _PackedWeight, "multiply", lambda outputs: outputs.clamp(max=0)),
    ],
    ids=["rows mixed up", "too few bits", "channels swapped", "overflow"],
)
def test_a_corrupted_path_is_refused(precision, owner, name, damage, tree, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.setattr("dgsplits.encoders.engine.mkl_is_slow", lambda: True)
    with monkeypatch.context() as patch:
        corrupt(patch, owner, name, damage)
        with pytest.raises(DgsplitsError, match=f"self-check failed: an embedding in {precision}"):
            dgsplits.build(tree, tmp_path / "out", model=tiny_siglip, precision=precision)
    assert not (tmp_path / "out").exists()
    digests = [bytes_digest(path.read_bytes()) for path in tree.glob("*/*/*")]
    assert Embedder(Engine(load_model(tiny_siglip), precision)).missing(digests) == digests


@pytest.mark.parametrize("first_bad_batch", range(8))
@pytest.mark.parametrize("factor", [-1, np.nan])
def test_a_fault_that_starts_late_takes_back_all_of_this_command(embedder, first_bad_batch, factor, monkeypatch):
    Embedder(embedder.engine).all(DIGESTS[:8], FILES.get)
    corrupt(monkeypatch, Engine, "_forward", lambda vectors: vectors * factor, first_bad_batch)
    with pytest.raises(DgsplitsError, match="Nothing that this command encoded is kept"):
        next(embedder.stream(DIGESTS, FILES.get))
    assert embedder.missing(DIGESTS) == DIGESTS[8:]


def test_an_interruption_between_checks_keeps_only_what_was_checked(embedder, monkeypatch):
    def interrupt(vectors):
        raise KeyboardInterrupt

    corrupt(monkeypatch, Engine, "_forward", interrupt, first_call=7)
    with pytest.raises(KeyboardInterrupt):
        embedder.all(DIGESTS, FILES.get)
    assert embedder.missing(DIGESTS) == DIGESTS[16:]


def test_the_release_records_the_check_even_when_built_from_the_cache(tree, tiny_siglip, tmp_path):
    def record():
        release = dgsplits.build(tree, tmp_path / "out", model=tiny_siglip, precision="int8")
        return json.loads((release.folder / "release.json").read_text())["self_check"]

    first = record()
    assert first["images"] == 2 and 0.001 < first["largest_difference"] < first["tolerance"]
    assert record() == first
    assert f"{first['largest_difference']:.2g} of its length" in (tmp_path / "out" / "README.md").read_text()


def test_cached_embeddings_that_no_check_saw_are_checked(embedder):
    (vector,) = embedder.engine.encode_plainly(DIGESTS[:1], FILES.get)
    embedder.cache.put({DIGESTS[0]: vector.tobytes(), DIGESTS[1]: vector.tobytes()})
    assert embedder.differences(DIGESTS[:1], FILES.get) == [0]
    with pytest.raises(DgsplitsError, match="Delete that file"):
        embedder.differences(DIGESTS[1:2], FILES.get)


def test_a_ray_worker_checks_each_block(embedder, tiny_siglip, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.set_num_threads", int)
    worker = BlockEncoder(str(tiny_siglip), None, embedder.engine.identity(), False, 1)
    block = {"sha256": DIGESTS, "path": [put(tmp_path / digest, data) for digest, data in FILES.items()]}
    assert DIGESTS[-1] in read_block(worker(block)).differences
    corrupt(monkeypatch, Engine, "_forward", lambda vectors: -vectors)
    with pytest.raises(SelfCheckError, match=r"Ray worker cannot encode\. The self-check failed"):
        read_block(worker(block))


def test_verify_warns_of_a_release_that_was_decoded_on_a_gpu(release_copy, caplog):
    manifest = json.loads((release_copy / "release.json").read_text())
    manifest["preprocessing"]["decoded_and_resized_on"] = "cuda"
    (release_copy / "release.json").write_text(json.dumps(manifest))
    dgsplits.verify(release_copy)
    assert "Build it again" in caplog.text
