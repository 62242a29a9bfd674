"""The fast paths agree with the checkpoint's own. On a machine with CUDA, these run there."""

import numpy as np
import pytest
import torch
from PIL import Image

from dgsplits._utils.vectors import unit
from dgsplits.encoders.cpu_linear import Int8Linear
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import default_device
from dgsplits.encoders.on_device import DevicePreprocessor, Uploader
from dgsplits.images import decode
from tests.support.data import encoded, picture
from tests.support.models import save_transformers


def mixed_files():
    exif = Image.Exif()
    exif[0x0112] = 6
    smooth = [
        picture(n, size=(5, 4)).resize(size, Image.Resampling.BICUBIC)
        for n, size in enumerate([(64, 48), (40, 77), (64, 48), (31, 31)])
    ]
    plain = [encoded(image, "JPEG", subsampling=0) for image in (*smooth, smooth[0].convert("L"))]
    return [
        encoded(smooth[0]),
        *plain,
        encoded(smooth[1], "JPEG", exif=exif),
        encoded(smooth[2].convert("CMYK"), "JPEG"),
    ]


def embed(engine):
    files = dict(enumerate(mixed_files()))
    return unit(np.concatenate(list(engine.encode([[0, 1, 2], [3, 4, 5, 6], [7]], files.get))))


@pytest.mark.parametrize("kind", ["open_clip", "clip", "siglip"])
def test_preprocessing_on_the_device(kind, tmp_path, tiny_open_clip):
    model = load_model(tiny_open_clip if kind == "open_clip" else save_transformers(tmp_path, kind))
    preprocessor = DevicePreprocessor(model, default_device())
    items = preprocessor.on_host(mixed_files())
    assert [item.dim() for item in items] == [3, 1, 1, 1, 1, 1, 3, 3]
    expected = torch.stack([model.preprocess(decode(data)) for data in mixed_files()])
    torch.testing.assert_close(
        preprocessor.on_device(items, Uploader(default_device())).cpu(), expected, atol=0.06, rtol=0
    )


@pytest.mark.parametrize("options", [{"precision": "bf16"}, {"precision": "int8"}, {"on_device": True}], ids=str)
def test_a_fast_path_is_close_and_has_its_own_cache_key(options, tiny_siglip):
    exact, fast = Engine(load_model(tiny_siglip)), Engine(load_model(tiny_siglip), **options)
    bound = 0.06 if fast.precision == "int8" else 0.03  # its weights have seven bits
    assert 0 < np.abs(embed(exact) - embed(fast)).max() < bound
    assert exact.identity() != fast.identity()


def test_a_compiled_model_gets_whole_batches_and_gives_the_same(tiny_siglip, monkeypatch):
    sizes, real_compile = [], torch.compile

    def record(graph, inputs):
        sizes.append(max(len(tensor) for tensor in inputs if getattr(tensor, "ndim", 0) == 4))
        return graph.forward

    monkeypatch.setattr(torch, "compile", lambda module: real_compile(module, backend=record))
    engine = Engine(load_model(tiny_siglip), compile=True)
    np.testing.assert_allclose(embed(engine), embed(Engine(load_model(tiny_siglip))), atol=1e-5)
    assert sizes == [engine.batch_size]


def test_int8_keeps_small_channels_beside_a_huge_one():
    torch.manual_seed(0)
    layer, tokens = torch.nn.Linear(256, 64), torch.randn(2, 5, 256)
    tokens[..., 7], layer.weight.data[:, 7] = 60, 0
    with torch.inference_mode():
        exact = layer(tokens)
        with Int8Linear():
            error = (layer(tokens) - exact).norm() / exact.norm()
    assert 0 < error < 0.08  # without the rotation, 0.12
