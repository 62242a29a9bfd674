"""Turn the value of `--model` or `--backbone` into a model."""

import textwrap

from dgsplits.encoders.checkpoint import Checkpoint, SingleFileError, find_checkpoint
from dgsplits.encoders.model import Model, UnsupportedModelError
from dgsplits.encoders.model_files import DownloadError
from dgsplits.encoders.probing import with_measured_inputs
from dgsplits.errors import DgsplitsError, first_line

DEFAULT_MODEL = "open_clip:ViT-B-16/laion400m_e32"
SIGLIP = "google/siglip-base-patch16-224"


def load_model(
    name: str,
    *,
    option: str = "--model",
    revision: str | None = None,
    pretrained: bool = True,
    image_size: int | None = None,
) -> Model:
    """The model in evaluation mode on the CPU. Any failure names `option`; nothing is ever substituted."""
    try:
        model = with_measured_inputs(_load(str(name), revision, pretrained, image_size))
    except (DownloadError, SingleFileError, UnsupportedModelError) as error:
        raise DgsplitsError(f"Cannot load {option} {name}: {str(error).rstrip('.')}.") from error
    except Exception as error:  # four libraries and a network, each with its own exceptions
        raise DgsplitsError(
            f"Cannot load {option} {name}: {_reason(error)}. "
            f"Give {option} a local folder, a Hub id such as {SIGLIP}, or open_clip:ARCH/TAG."
        ) from error
    model.tower.eval()
    return model


def load_scorer(name: str, revision: str | None = None) -> Model:
    model = load_model(name, revision=revision)
    if model.text is None:
        raise DgsplitsError(f"--model {name} has no text tower. Scores need an image-text model such as {SIGLIP}.")
    return model


def _load(name: str, revision: str | None, pretrained: bool, image_size: int | None) -> Model:
    if name == "mnist-cnn":
        from dgsplits.encoders.mnist_cnn import load_mnist_cnn

        return load_mnist_cnn(pretrained)
    if name.startswith("torchvision:"):
        from dgsplits.encoders.from_torchvision import load_torchvision

        return load_torchvision(name, pretrained)
    if name.startswith("open_clip:"):
        from dgsplits.encoders.from_open_clip import load_tag

        return load_tag(name, pretrained, image_size)
    checkpoint = find_checkpoint(name, pretrained, revision)
    try:
        return _load_checkpoint(checkpoint, image_size)
    except Exception as error:
        if isinstance(error, UnsupportedModelError) or not checkpoint.hub_fault:
            raise
        raise DownloadError(
            f"the copy in the cache may be incomplete ({_reason(error)}), and {checkpoint.hub_fault}"
        ) from error


def _load_checkpoint(checkpoint: Checkpoint, image_size: int | None) -> Model:
    if checkpoint.kind == "open_clip":
        from dgsplits.encoders.from_open_clip import load_folder

        return load_folder(checkpoint, image_size)
    if checkpoint.kind == "timm":
        from dgsplits.encoders.from_timm import load_timm

        return load_timm(checkpoint, image_size)
    from dgsplits.encoders.from_transformers import load_transformers

    return load_transformers(checkpoint)


def _reason(error: Exception) -> str:
    """torch puts a heading on the first line of an error, and the reason under it."""
    line = first_line(error)
    return textwrap.shorten(str(error), 200) if line.endswith(":") else line.rstrip(".")
