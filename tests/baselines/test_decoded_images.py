"""A dataset that fits is decoded once, and gives the images and crops that its files give."""

import numpy as np
import pytest
import torch
from filelock import FileLock

from dgsplits._utils.files import bytes_digest
from dgsplits.baselines import train
from dgsplits.baselines.modeling.image_sources import DecodedImages, ImageFiles, image_source
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.images.crops import CROP_DRAWS
from dgsplits.release.pixels import decoded as decoded_pixels
from dgsplits.release.pixels.lookup import FilePixels
from dgsplits.runs.record import ModelRecord
from tests.baselines.test_augmentation import photo, uniform
from tests.baselines.test_no_waiting import META, NoBlockingCopies
from tests.support.toy import toy_settings

CPU = torch.device("cpu")
SHAPES = [(48, 48), (64, 32), (32, 80), (160, 144)]
DECODED_BYTES = 3 * sum(width * height for width, height in SHAPES)


@pytest.fixture
def files(tmp_path, empty_cache):
    paths = [tmp_path / f"{place}.png" for place in range(len(SHAPES))]
    for path, shape in zip(paths, SHAPES, strict=True):
        path.write_bytes(photo(*shape, "PNG"))
    return FilePixels((bytes_digest(path.read_bytes()), str(path)) for path in paths)


def test_it_gives_the_files_images_exactly_and_their_crops_to_within_rounding(files):
    decoded, plain = image_source(files, CPU, 0), ImageFiles(files, CPU)
    assert isinstance(decoded, DecodedImages)
    for digest in files.digests():
        assert np.array_equal(decoded.image(digest), plain.image(digest))
    digests = 10 * files.digests()
    ours, theirs = (source.crops(digests, uniform(40, CROP_DRAWS), 56).float() for source in (decoded, plain))
    assert (ours - theirs).abs().max() <= 1
    assert (ours - theirs).mean().abs() < 0.02


@pytest.mark.parametrize(("limit", "kind"), [(DECODED_BYTES, DecodedImages), (DECODED_BYTES - 1, ImageFiles)])
def test_a_larger_dataset_stays_in_its_files(limit, kind, files, empty_cache, monkeypatch):
    monkeypatch.setattr(decoded_pixels, "MOST_BYTES", limit)
    assert type(image_source(files, CPU, 0)) is kind
    assert sum(path.stat().st_size for path in empty_cache.glob("images/*.rgb")) == limit * (kind is DecodedImages)


def test_a_job_reads_it_while_another_holds_the_lock_and_damage_is_repaired(files, empty_cache):
    sound = decoded_pixels.DecodedPixels(files).values.tobytes()
    (path,) = empty_cache.glob("images/*.rgb")
    with FileLock(path.with_suffix(".lock")):
        assert decoded_pixels.DecodedPixels(files).values.tobytes() == sound
    path.write_bytes(bytes(len(sound)))
    assert decoded_pixels.DecodedPixels(files).values.tobytes() == sound


def test_runs_on_other_splits_of_the_same_images_share_it(release, cwdg_release, tiny_siglip, empty_cache, tmp_path):
    settings = {"steps": 1, "batch_size": 2, "backbone": str(tiny_siglip)}
    train(release, "erm", tmp_path / "first", target="art", **settings)
    (path,) = empty_cache.glob("images/*.rgb")
    written = path.stat().st_mtime_ns
    train(cwdg_release, "erm", tmp_path / "second", **settings)
    assert [path.stat().st_mtime_ns for path in empty_cache.glob("images/*.rgb")] == [written]


def test_a_batch_is_cut_and_distorted_on_the_device_without_waiting(files):
    model = ModelRecord.model_construct(image_size=16, mean=[0.5] * 3, std=[0.5] * 3)
    inputs = PixelInputs(image_source(files, META, 4), model, toy_settings())
    with NoBlockingCopies():
        batch = inputs.finish(inputs.training(inputs.keys(5 * files.digests()), uniform(20, inputs.draw_count)))
    assert (batch.device, batch.shape, inputs.workers) == (META, (20, 3, 16, 16), 0)
