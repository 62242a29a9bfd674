"""The fast paths agree with the checkpoint's own. On a machine with CUDA, these run there."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from dgsplits._utils.image_workers import bytes_from_worker
from dgsplits._utils.vectors import unit
from dgsplits.encoders.cpu_linear import Int8Linear
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_model
from dgsplits.encoders.model import default_device
from dgsplits.encoders.pixel_feed import ByteFeed
from dgsplits.encoders.precision import PRECISIONS
from dgsplits.images import BadImageError, decode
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
def test_pixels_sent_as_bytes_are_those_of_the_checkpoints_preprocessing(kind, tmp_path, tiny_open_clip):
    model = load_model(tiny_open_clip if kind == "open_clip" else save_transformers(tmp_path, kind))
    feed, files = ByteFeed(model, default_device(), processes=0), mixed_files()
    sent = feed.on_host(range(len(files)), files.__getitem__)
    assert sent.dtype == torch.uint8
    expected = torch.stack([model.preprocess(decode(data)) for data in files])
    levels = 0.001 if kind == "open_clip" else 2.001  # transformers resizes with torchvision, which rounds otherwise
    torch.testing.assert_close(feed.on_device(sent).cpu(), expected, atol=levels / 255 / min(model.std), rtol=0)


def test_worker_processes_give_the_same_pixels_and_pass_on_a_bad_file(tiny_siglip):
    model, files = load_model(tiny_siglip), mixed_files() * 5
    here, apart = (ByteFeed(model, default_device(), processes) for processes in (0, 2))
    assert apart.on_host(files, bytes).equal(here.on_host(files, bytes))
    assert not bytes_from_worker(2, lambda: [bytes(["torch" in sys.modules])]).item()
    with pytest.raises(BadImageError, match="empty file"):
        apart.on_host([b""], bytes)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_head_without_a_gpu_has_the_cache_key_of_a_worker_with_one(precision, tiny_siglip, monkeypatch):
    model, identities = load_model(tiny_siglip), []
    for device in ("cpu", "meta"):
        monkeypatch.setattr("dgsplits.encoders.engine.default_device", partial(torch.device, device))
        identities.append(Engine(model, precision).identity())
    assert identities[0] == identities[1]
    assert "decoded_and_resized_on" not in identities[0]["preprocessing"]  # the key of what nvJPEG may have corrupted


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_fast_path_is_close_and_has_its_own_cache_key(precision, tiny_siglip):
    exact, fast = Engine(load_model(tiny_siglip)), Engine(load_model(tiny_siglip), precision)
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
