"""Class names to prompts, and prompts to one embedding per class."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.functional import normalize

from dgsplits._utils.workers import chunks
from dgsplits.encoders.model import Model
from dgsplits.errors import DgsplitsError

DEFAULT_PROMPT = "a photo of a {}"


def check_prompts(prompts: Sequence[str]) -> None:
    for prompt in prompts:
        if "{}" not in prompt:
            raise DgsplitsError(f"The prompt {prompt!r} has no {{}} for the class name, as in {DEFAULT_PROMPT!r}.")


def class_embeddings(
    model: Model, classes: Sequence[str], prompts: Sequence[str], wording: Mapping[str, str]
) -> np.ndarray:
    """A unit vector per class: the renormalised mean of its prompts' unit embeddings."""
    if model.text is None:
        raise DgsplitsError(f"{model.name} has no text tower. Use an image-text model.")
    names = [wording.get(name, name.replace("_", " ")) for name in classes]
    texts = [prompt.replace("{}", name) for name in names for prompt in prompts]
    with torch.no_grad():
        embeddings = torch.cat([model.text.encode(some) for some in chunks(texts, 128)]).float()
    by_class = normalize(embeddings, dim=-1).view(len(classes), len(prompts), -1)
    return normalize(by_class.mean(1), dim=-1).numpy()
