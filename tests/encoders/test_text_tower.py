import pytest
import torch

from dgsplits.encoders.load import load_model
from dgsplits.errors import DgsplitsError
from tests.support.models import save_open_clip, save_transformers


@pytest.fixture(params=["siglip", "clip", "open_clip"])
def text_tower(request, tmp_path):
    folder = save_open_clip(tmp_path) if request.param == "open_clip" else save_transformers(tmp_path, request.param)
    return load_model(str(folder)).text


def test_the_vectors_of_words_read_as_those_words(text_tower):
    found = text_tower.encode(["cat", "red bird"], text_tower.token_vectors("the drawing of"))
    torch.testing.assert_close(found, text_tower.encode(["the drawing of cat", "the drawing of red bird"]))


def test_a_prefix_never_cuts_a_name_short(text_tower):
    length = text_tower.tokenize(["a"]).shape[1]
    for count in (length - 2, length + 1):
        with pytest.raises(DgsplitsError, match="fewer tokens"):
            text_tower.encode(["cat", "red green bird"], torch.zeros(count, text_tower.token_width))
