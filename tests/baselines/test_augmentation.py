"""The batched augmentation, against torchvision's own."""

import io
import json
import os
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import chisquare, ks_2samp
from torchvision.transforms import v2

from dgsplits import DgsplitsError
from dgsplits._utils.image_workers import bytes_from_worker
from dgsplits.baselines import processes, train
from dgsplits.baselines.modeling import image_sources, inputs
from dgsplits.baselines.modeling.distortions import DISTORTION_DRAWS, Distortions, distort
from dgsplits.baselines.training.trainer import MethodTrainer
from dgsplits.images import decode
from dgsplits.images.crops import CROP_DRAWS, crop_box, decode_reduced, random_crops
from dgsplits.runs.record import ModelRecord
from tests.support.toy import toy_settings

COUNT = 1500
TUNED = {"target": "art", "steps": 4, "eval_every": 2, "batch_size": 2, "selection": "last", "checkpoint_seconds": 0}


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def assert_alike(ours, theirs):
    for own, other in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert ks_2samp(own, other, method="asymp").pvalue > 1e-3


def photo(width, height, kind="JPEG", **options):
    small = np.random.default_rng(0).integers(256, size=(height // 16, width // 16, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(small).resize((width, height)).save(file, kind, **options)
    return file.getvalue()


def test_each_image_is_what_torchvision_makes_of_its_draw():
    pixels = torch.randint(256, (200, 3, 5, 6), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    pixels[:, :, 0] = torch.tensor([[0, 255, 90, 255, 0, 9], [0, 255, 90, 255, 200, 7], [0, 255, 90, 0, 200, 9]])
    drawn = Distortions.of(uniform(len(pixels), DISTORTION_DRAWS), 0.4)
    assert len(set(map(tuple, drawn.orders))) == 24
    for place, ours in enumerate(distort(pixels, drawn, changes_colours=True)):
        image = pixels[place] / 255
        if drawn.flips[place]:
            image = v2.functional.horizontal_flip(image)
        brightness, contrast, saturation, hue = drawn.changes[place].tolist()
        factors = {"brightness_factor": 1 + brightness, "contrast_factor": 1 + contrast, "hue_factor": hue}
        factors |= {"saturation_factor": 1 + saturation, "fn_idx": drawn.orders[place]}
        image = v2.ColorJitter().transform(image, factors)
        if drawn.grays[place]:
            image = v2.functional.rgb_to_grayscale(image, 3)
        torch.testing.assert_close(ours, 255 * image, atol=0.01, rtol=0)


@pytest.mark.parametrize("strength", [0.3, 0.4])
def test_the_draws_have_torchvisions_distribution(strength):
    torch.manual_seed(0)
    jitter = v2.ColorJitter(strength, strength, strength, strength)
    names = ["brightness_factor", "contrast_factor", "saturation_factor", "hue_factor"]
    theirs = [[params[name] for name in names] for params in (jitter.make_params([]) for _ in range(COUNT))]
    drawn = Distortions.of(uniform(50_000, DISTORTION_DRAWS), strength)
    assert_alike(drawn.changes + np.array([1, 1, 1, 0]), theirs)
    orders = Counter(map(tuple, drawn.orders))
    assert len(orders) == 24 and chisquare(list(orders.values())).pvalue > 1e-3
    assert (drawn.flips.mean(), drawn.grays.mean()) == pytest.approx((0.5, 0.1), abs=0.01)
    correlations = np.corrcoef([drawn.flips, drawn.grays, *drawn.changes.T, drawn.orders[:, 0]])
    np.testing.assert_allclose(correlations, np.eye(7), atol=0.02)


@pytest.mark.parametrize("shape", [(227, 227), (1024, 747), (90, 160), (300, 20), (3, 40), (4, 3)])
def test_crops_have_torchvisions_distribution(shape):
    torch.manual_seed(0)
    image = Image.new("RGB", shape)
    crop = v2.RandomResizedCrop(8, scale=(0.7, 1.0))
    drawn = (crop.make_params([image]) for _ in range(COUNT // 2))
    theirs = [(box["left"], box["top"], box["width"], box["height"]) for box in drawn]
    ours = np.array([crop_box(*shape, draws) for draws in uniform(COUNT, CROP_DRAWS)])
    ours[:, 2:] -= ours[:, :2]
    assert_alike(ours, theirs)


@pytest.mark.parametrize(("file", "reduction"), [((96, 64), 1), ((512, 384, "PNG"), 1), ((320, 256), 2)])
def test_a_crop_has_torchvisions_pixels_or_nearly_so_from_a_large_jpeg(file, reduction):
    data = photo(*file)
    image = decode(data)
    draws = uniform(1, CROP_DRAWS)
    box = crop_box(image.width // reduction, image.height // reduction, draws[0])
    left, top, right, bottom = (reduction * edge for edge in box)
    theirs = np.asarray(v2.functional.resized_crop(image, top, left, bottom - top, right - left, [64, 64]))
    ours = bytes_from_worker(0, random_crops, [data], draws, 64)
    difference = np.abs(ours.astype(int) - theirs.ravel()).mean()
    assert difference == 0 if reduction == 1 else difference < 1.5


def test_a_reduced_jpeg_is_upright_and_may_be_truncated():
    exif = Image.Exif()
    exif[274] = 6
    for data in (photo(128, 64, exif=exif), photo(128, 64)[:-200]):
        expected = np.asarray(decode(data).reduce(2), float)
        assert np.abs(np.asarray(decode_reduced(data, 32)) - expected).mean() < 4
    with pytest.raises(DgsplitsError, match="JPEG"):
        decode_reduced(photo(128, 64)[:30], 32)


def test_an_image_does_not_depend_on_the_rest_of_its_batch(monkeypatch):
    model = ModelRecord.model_construct(image_size=16, mean=[0.1, 0.2, 0.3], std=[0.5, 0.6, 0.7])
    source = image_sources.ImageFiles(lambda _: photo(64, 48), torch.device("cpu"))
    pixels = inputs.PixelInputs(source, model, toy_settings())
    keys = pixels.keys(["same"] * 12)
    draws = uniform(12, pixels.draw_count)
    together = pixels.finish(pixels.training(keys, draws))
    assert len(together.unique(dim=0)) == 12
    monkeypatch.setattr(inputs, "_CACHED_PIXELS", 1)
    torch.testing.assert_close(pixels.finish(pixels.training(keys, draws)), together)
    crops = pixels.training(keys, draws)
    unnormalised = 255 * (together * torch.tensor(model.std).view(3, 1, 1) + torch.tensor(model.mean).view(3, 1, 1))
    expected = distort(crops.pixels, Distortions.of(crops.draws, 0.3), changes_colours=True)
    torch.testing.assert_close(unnormalised, expected, atol=1e-3, rtol=0)


def test_workers_follow_this_process_s_share_of_the_cores(monkeypatch):
    monkeypatch.setattr(processes, "core_count", lambda: 64)
    monkeypatch.setattr(processes, "_granted_cores", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert image_sources._default_workers() == 0
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert image_sources._default_workers() == 63
    for name, value in {"LOCAL_RANK": "0", "WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    assert image_sources._default_workers() == 15
    processes.grant_cores(8)
    assert image_sources._default_workers() == 7


def test_a_worker_lives_on_without_torch_and_is_replaced_if_it_dies():
    def describe():
        yield f"{os.getpid()} {'torch' in sys.modules}".encode()

    def worker():
        return bytes_from_worker(1, describe).tobytes().decode()

    arguments = (random_crops, [photo(64, 48)], uniform(1, CROP_DRAWS), 8)
    first = worker()
    assert np.array_equal(bytes_from_worker(1, *arguments), bytes_from_worker(0, *arguments))
    assert worker() == first and first.endswith("False") and int(first.split()[0]) != os.getpid()
    with pytest.raises(DgsplitsError, match="died"):
        bytes_from_worker(1, os._exit, 1)
    assert worker() != first


@pytest.mark.parametrize("most_bytes", [0, 10**9], ids=["from files", "decoded once"])
def test_a_resumed_run_is_exact_with_any_workers_and_an_older_checkpoint_starts_anew(
    most_bytes, release, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("dgsplits.release.pixels.decoded.MOST_BYTES", most_bytes)
    steps = []
    take_step = MethodTrainer.training_step

    def cut_off_twice(self, *arguments):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        steps.append(self.state.global_step)
        return 1 / 0 if len(steps) in (4, 8) else take_step(self, *arguments)

    whole = train(release, "erm", tmp_path / "whole", **TUNED)
    monkeypatch.setattr(MethodTrainer, "training_step", cut_off_twice)
    with pytest.raises(ZeroDivisionError):
        train(release, "erm", tmp_path / "cut", **TUNED)
    mark = tmp_path / "cut" / "checkpoints" / "checkpoint-2" / "whole"
    mark.write_text(json.dumps({key: json.loads(mark.read_text())[key] for key in ("runs", "files")}))
    with pytest.raises(ZeroDivisionError):
        train(release, "erm", tmp_path / "cut", **TUNED)
    assert "prepared its images otherwise" in caplog.text
    assert train(release, "erm", tmp_path / "cut", **TUNED, workers=2)["files"] == whole["files"]
    assert steps == [0, 1, 2, 3, 0, 1, 2, 3, 2, 3]
