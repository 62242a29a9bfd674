"""Crops on a device: a whole batch at once, and as torchvision would have cut them."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dgsplits.baselines.modeling import batched_crops
from dgsplits.baselines.modeling.image_sources import DecodedImages
from dgsplits.baselines.modeling.inputs import PixelInputs
from dgsplits.images.crops import CROP_DRAWS
from tests.baselines.test_no_waiting import META, NoBlockingCopies
from tests.support.toy import toy_settings

SHAPES = [(227, 227), (40, 90), (300, 17), (5, 7), (1, 1), (32, 32), (130, 260)]


def noise(shapes=SHAPES):
    sizes = [3 * height * width for height, width in shapes]
    offsets = np.cumsum([0, *sizes]).tolist()
    places = {str(number): (offsets[number], *shape) for number, shape in enumerate(shapes)}
    return SimpleNamespace(places=places, values=np.random.default_rng(0).integers(256, size=offsets[-1], dtype="u1"))


class AsOnDevice(torch.Tensor):
    is_cpu = False


@pytest.mark.parametrize("most_pixels", [2**25, 50_000, 1])
@pytest.mark.parametrize("size", [8, 32, 96])
def test_they_are_within_one_level_of_torchvision(size, most_pixels, monkeypatch):
    monkeypatch.setattr(batched_crops, "_MOST_PIXELS", most_pixels)
    source = DecodedImages(noise(), torch.device("cpu"))
    digests = list(source.decoded.places) * 3
    draws = np.random.default_rng(size).random((len(digests), CROP_DRAWS))
    one_by_one = source.crops(digests, draws, size)
    source.values = source.values.as_subclass(AsOnDevice)
    at_once = source.crops(digests, draws, size)
    assert (at_once.dtype, at_once.shape) == (one_by_one.dtype, one_by_one.shape)
    assert (at_once.int() - one_by_one.int()).abs().max() == 1  # torchvision rounds between its two passes


def test_a_large_image_does_not_pad_the_small_ones():
    groups = batched_crops._groups(np.array([(200, 200), (4000, 6000), (300, 100)]))
    assert [group.tolist() for group in groups] == [[0, 2], [1]]


class Counting(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += 1
        return function(*args, **(kwargs or {}))


def operations_before_the_forward_pass(rows):
    model = SimpleNamespace(image_size=224, mean=[0.5] * 3, std=[0.5] * 3, channel_order="rgb")
    inputs = PixelInputs(DecodedImages(noise(), META), model, toy_settings())
    generator = np.random.default_rng(0)
    keys = inputs.keys(generator.choice(list(inputs.source.decoded.places), rows).tolist())
    with NoBlockingCopies(), Counting() as counting:
        images = inputs.finish(inputs.training(keys, generator.random((rows, inputs.draw_count))))
    assert images.is_meta and images.shape == (rows, 3, 224, 224)
    return counting.count


def test_a_larger_batch_takes_no_more_operations_and_never_waits():
    assert operations_before_the_forward_pass(32) == operations_before_the_forward_pass(384)
