"""Class names to prompts, and prompts to one embedding per class."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch.nn.functional import normalize

from dgsplits._utils.workers import chunks
from dgsplits.encoders.model import Model
from dgsplits.encoders.precision import full_fp32
from dgsplits.encoders.wording import default_words, warn_about_meaningless_words
from dgsplits.errors import DgsplitsError, examples

logger = logging.getLogger(__name__)
DEFAULT_PROMPT = "a photo of a {}"


def check_prompts(prompts: Sequence[str]) -> None:
    for prompt in prompts:
        if "{}" not in prompt:
            raise DgsplitsError(f"The prompt {prompt!r} has no {{}} for the class name, as in {DEFAULT_PROMPT!r}.")


def class_words(classes: Sequence[str], wording: Mapping[str, str]) -> dict[str, str]:
    return {name: wording.get(name, default_words(name)) for name in classes}


def class_embeddings(
    model: Model, classes: Sequence[str], prompts: Sequence[str], wording: Mapping[str, str]
) -> np.ndarray:
    """A unit vector per class: the renormalised mean of its prompts' unit embeddings."""
    if model.text is None:
        raise DgsplitsError(f"{model.name} has no text tower. Use an image-text model.")
    words = class_words(classes, wording)
    warn_about_meaningless_words(words)
    texts = [prompt.replace("{}", words[name]) for name in classes for prompt in prompts]
    with torch.no_grad(), full_fp32():
        embeddings = torch.cat([model.text.encode(some) for some in chunks(texts, 128)]).float()
    by_class = normalize(embeddings, dim=-1).view(len(classes), len(prompts), -1)
    vectors = normalize(by_class.mean(1), dim=-1).numpy()
    _warn_about_twins(classes, vectors)
    return vectors


def _warn_about_twins(classes: Sequence[str], vectors: np.ndarray) -> None:
    """A tokenizer may drop case, punctuation, a script that it does not know, or the end of a long prompt."""
    twins = []
    for place, name in enumerate(classes):
        close = np.flatnonzero(vectors[:place] @ vectors[place] > 0.999).tolist()
        same = [other for other in close if np.allclose(vectors[other], vectors[place], rtol=0, atol=1e-5)]
        if same:
            twins.append(f"{classes[same[0]]} = {name}")
    if twins:
        logger.warning(
            "The model reads the prompts of these classes as the same text, so it cannot tell them apart: %s. "
            "Give them different words with --wording, or shorten --prompt.",
            examples(twins),
        )
