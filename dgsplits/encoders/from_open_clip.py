"""Models read by open_clip."""

import json
import logging
from functools import cache
from typing import Any

import open_clip
from open_clip.transform import PreprocessCfg, image_transform_v2

from dgsplits._utils.files import file_digest
from dgsplits.encoders.checkpoint import Checkpoint
from dgsplits.encoders.model import Model, Tower
from dgsplits.encoders.text_tower import TextTower
from dgsplits.errors import DgsplitsError, check_choice
from dgsplits.images.geometry import INTERPOLATIONS, Geometry


def load_tag(name: str, pretrained: bool, image_size: int | None) -> Model:
    architecture, _, tag = name.removeprefix("open_clip:").partition("/")
    if architecture not in open_clip.list_models():
        raise DgsplitsError(f"open_clip has no architecture {architecture!r}")
    check_choice("open_clip tag", tag, open_clip.list_pretrained_tags_by_model(architecture))
    source = open_clip.get_pretrained_cfg(architecture, tag)
    # open_clip only warns when the tag's activation differs from the architecture's.
    quick_gelu = bool(source.get("quick_gelu"))
    digest = file_digest(open_clip.download_pretrained(source)) if pretrained else None
    network = _create_model(
        architecture,
        pretrained=tag if pretrained else None,
        require_pretrained=pretrained,
        pretrained_text=False,
        force_quick_gelu=quick_gelu,
        force_image_size=image_size,
    )
    return _wrap(network, architecture, name, None, digest, [architecture, quick_gelu])


def load_folder(checkpoint: Checkpoint, image_size: int | None) -> Model:
    if len(checkpoint.weights) > 1:
        raise DgsplitsError("it has several weights files; name the right one open_clip_model.safetensors")
    location = f"local-dir:{checkpoint.folder}"
    pretrained = bool(checkpoint.weights)
    network = _create_model(
        location,
        load_weights=pretrained,
        require_pretrained=pretrained,
        pretrained_text=False,
        force_image_size=image_size,
    )
    digest = checkpoint.weights_digest()
    return _wrap(network, location, checkpoint.name, checkpoint.revision, digest, checkpoint.config["model_cfg"])


def _create_model(name: str, **options: Any) -> Any:
    """open_clip warns of random weights even where they were asked for, as when a run brings its own."""
    silenced = logging.root.manager.disable
    logging.disable(silenced if options["require_pretrained"] else logging.WARNING)
    try:
        return open_clip.create_model(name, **options)
    finally:
        logging.disable(silenced)


def _wrap(network: Any, location: str, name: str, revision: str | None, digest: str | None, architecture: Any) -> Model:
    network.eval()
    settings = open_clip.get_model_preprocess_cfg(network)
    config = PreprocessCfg(**settings)
    height, width = config.input_size[1:]
    tokenizer = cache(lambda: open_clip.get_tokenizer(location))
    logit_scale = network.logit_scale.exp().item()
    text = TextTower(network, lambda texts: tokenizer()(texts), type(network).encode_text, logit_scale)
    resizes = {"squash": (height, width), "shortest": height if height == width else None}
    resize = resizes.get(config.resize_mode) if config.interpolation in INTERPOLATIONS else None
    return Model(
        name=name,
        revision=revision,
        weights_digest=digest,
        architecture=architecture,
        tower=Tower(network.visual),
        text=text,
        preprocess=image_transform_v2(config, is_train=False),
        preprocessing={"library": "open_clip", **json.loads(json.dumps(settings))},
        image_size=height,
        mean=config.mean,
        std=config.std,
        geometry=Geometry(resize, (height, width), config.interpolation, rounds_crop=True) if resize else None,
    )
