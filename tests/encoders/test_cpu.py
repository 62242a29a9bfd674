"""Each kind of CPU gets its own route, and every route gives the plain one's embeddings."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.self_check import TOLERANCES, relative_differences
from tests.support.data import encoded, picture

FILES = [encoded(picture(number)) for number in range(3)]
MODELS = ["tiny_siglip", "tiny_open_clip", "tiny_resnet"]


class Operations(TorchDispatchMode):
    """Records what reaches the kernels, which is after autocast."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append((str(func), args))
        return func(*args, **(kwargs or {}))

    def cast_weights(self, tower):
        """The names of those that were cast, whole or in part. A model casts its embeddings itself."""
        casts = [args[0] for name, args in self.calls if name.startswith(("aten.to.", "aten._to_copy"))]
        storages = {tensor.untyped_storage().data_ptr() for tensor in casts}
        names = {name for name, weight in tower.named_parameters() if weight.untyped_storage().data_ptr() in storages}
        return {name for name in names if not name.endswith(("_embedding", "probe"))}


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def embed(engine):
    return np.concatenate(list(engine.encode([FILES], bytes)))


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="without MKL there is one route")
@pytest.mark.parametrize(
    ("make", "vectors", "through_onednn"),
    [("AuthenticAMD", "AVX512", True), ("AuthenticAMD", "AVX2", False), ("GenuineIntel", "AVX512", False)],
)
def test_fp32_goes_through_onednn_only_on_amd_with_avx512(make, vectors, through_onednn, tiny_siglip, monkeypatch):
    key = Engine(load_model(tiny_siglip)).identity()
    monkeypatch.setattr("dgsplits.encoders.cpu._description", lambda: f"vendor_id\t: {make}\n")
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    engine = Engine(load_model(tiny_siglip))
    with Operations() as operations:
        embedded = embed(engine)
    assert any("mkldnn._linear" in name for name, _ in operations.calls) == through_onednn
    assert relative_differences(embedded, engine.encode_plainly(FILES, bytes)).max() < 1e-5
    assert engine.identity() == key


@pytest.mark.parametrize("model", MODELS)
def test_bf16_casts_each_weight_once_and_leaves_the_model_in_fp32(model, request):
    engine = Engine(load_model(request.getfixturevalue(model)), "bf16")
    with Operations() as first:
        embed(engine)
    with Operations() as second:
        embedded = embed(engine)
    assert first.cast_weights(engine.model.tower)
    assert second.cast_weights(engine.model.tower) == set()
    assert {weight.dtype for weight in engine.model.tower.parameters()} == {torch.float32}
    assert 0 < relative_differences(embedded, engine.encode_plainly(FILES, bytes)).max() < TOLERANCES["bf16"]


@pytest.mark.parametrize("model", MODELS)
def test_bf16_gives_the_bits_of_plain_autocast_so_older_cache_entries_hold(model, request):
    engine = Engine(load_model(request.getfixturevalue(model)), "bf16")
    embedded = embed(engine)
    engine._linear = nullcontext()
    np.testing.assert_array_equal(embedded, embed(engine))


def test_a_large_model_gets_batches_of_16_in_bf16_alone(tiny_siglip, monkeypatch):
    monkeypatch.setattr("dgsplits.encoders.engine._CPU_BATCH_PARAMETERS", 1)
    model = load_model(tiny_siglip)
    assert [Engine(model, precision).batch_size for precision in ("fp32", "bf16", "int8")] == [2, 16, 2]
