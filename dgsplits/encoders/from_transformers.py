"""Models read by transformers: image-text (CLIP, SigLIP) and vision only (DINOv2, ViT, ResNet)."""

import inspect
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from dgsplits.encoders.checkpoint import Checkpoint
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD, Model, TextTower, Tower
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images.geometry import Geometry

_IMAGE_TEXT_TYPES = ("clip", "siglip")


class TransformersTower(Tower):
    def __init__(self, network: nn.Module, projection: nn.Module | None) -> None:
        super().__init__(network)
        self.projection = projection or nn.Identity()
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.network(pixel_values=pixels, **self.options)
        pooled = getattr(output, "pooler_output", None)
        return self.projection(output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1))


def load_transformers(checkpoint: Checkpoint) -> Model:
    with _quiet():
        network = _load_network(checkpoint)
        processor = AutoImageProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)
    if network.config.model_type in _IMAGE_TEXT_TYPES:
        tower = TransformersTower(network.vision_model, getattr(network, "visual_projection", None))
        text = _text_tower(network, checkpoint)
    elif network.main_input_name == "pixel_values":
        tower = TransformersTower(network, None)
        text = None
    else:
        raise DgsplitsError(f"a {network.config.model_type!r} model is neither CLIP, SigLIP nor a vision model")

    def preprocess(image: Image.Image) -> Tensor:
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    settings = json.loads(processor.to_json_string())
    return Model(
        name=checkpoint.name,
        revision=checkpoint.revision,
        weights_digest=checkpoint.weights_digest(),
        architecture=checkpoint.config,
        tower=tower,
        text=text,
        preprocess=preprocess,
        preprocessing={"library": "transformers", **settings},
        image_size=preprocess(Image.new("RGB", (64, 64))).shape[-1],
        mean=settings.get("image_mean", IMAGENET_MEAN),
        std=settings.get("image_std", IMAGENET_STD),
        geometry=_geometry(settings),
    )


def _load_network(checkpoint: Checkpoint) -> Any:
    config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    # A ViT classifier's checkpoint has no pooler, and transformers would draw a random one.
    options: dict[str, Any] = {"add_pooling_layer": False} if config.model_type in ("vit", "deit") else {}
    if not checkpoint.weights:
        return AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False, **options).eval()
    network, loading = AutoModel.from_pretrained(
        checkpoint.folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False, **options
    )
    if loading["missing_keys"]:
        raise DgsplitsError(f"its weights lack {examples(sorted(loading['missing_keys']), 3)}")
    return network.eval()


def _text_tower(network: Any, checkpoint: Checkpoint) -> TextTower:
    is_siglip = network.config.model_type == "siglip"

    def encode(texts: Sequence[str]) -> Tensor:
        tokenizer = _load_tokenizer(checkpoint)
        # Both SigLIPs learnt from lower-case text. The first one's tokenizer sees to that; Gemma's, which the
        # checkpoints of SigLIP 2 name under the same model type, does not.
        if is_siglip:
            texts = [text.lower() for text in texts]
        # SigLIP pools the last position, so anything but full-length padding on the right changes its embeddings.
        tokens = tokenizer(
            list(texts),
            padding="max_length",
            padding_side="right",
            max_length=network.config.text_config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        )
        mask = None if is_siglip else tokens.get("attention_mask")
        return network.get_text_features(input_ids=tokens["input_ids"], attention_mask=mask).pooler_output

    return TextTower(encode, network.logit_scale.exp().item())


def _load_tokenizer(checkpoint: Checkpoint) -> Any:
    advice = "Save one beside its weights."
    if checkpoint.hub_fault:
        advice = f"The copy in the cache may be incomplete, and {checkpoint.hub_fault}."
    unusable = DgsplitsError(f"--model {checkpoint.name} has no usable tokenizer. {advice}")
    try:
        with _quiet():
            tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise unusable from error
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers builds for CLIP from no files
        raise unusable
    return tokenizer


def _geometry(settings: dict[str, Any]) -> Geometry | None:
    interpolation = {2: "bilinear", 3: "bicubic"}.get(settings.get("resample", -1))
    is_standard = all(settings.get(step) for step in ("do_resize", "do_rescale", "do_normalize"))
    if not (interpolation and is_standard) or "crop_pct" in settings:
        return None
    size = settings.get("size", {})
    resize = (size["height"], size["width"]) if "height" in size else size.get("shortest_edge")
    crop = settings.get("crop_size") if settings.get("do_center_crop") else None
    final = (crop["height"], crop["width"]) if crop else resize
    return Geometry(resize, final, interpolation, rounds_crop=False) if isinstance(final, tuple) else None


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = transformers_logging.get_verbosity()
    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if bars:
            transformers_logging.enable_progress_bar()
