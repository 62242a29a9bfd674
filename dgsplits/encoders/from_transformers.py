"""Models read by transformers: image-text (CLIP, SigLIP) and vision only (DINOv2, ViT, ResNet)."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoModelForImageClassification, AutoTokenizer
from transformers.utils import logging as transformers_logging

from dgsplits.encoders.checkpoint import Checkpoint
from dgsplits.encoders.model import IMAGENET_MEAN, IMAGENET_STD, POOLING, Model, Tower, UnsupportedModelError
from dgsplits.encoders.text_tower import TextTower
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images.geometry import Geometry

_IMAGE_TEXT_TYPES = ("clip", "siglip")
# These have neither a pooler nor a class token in front, so only their classifiers know how to pool.
_POOLED_BY_CLASSIFIER = ("cvt", "ijepa", "poolformer", "pvt_v2", "segformer", "swiftformer")
_HEADS = ("classifier", "head", "dist_head")
_NAFLEX_TYPES = ("siglip2", "siglip2_vision_model")  # the fixed-resolution checkpoints have the type "siglip"


class TransformersTower(Tower):
    def __init__(self, network: nn.Module, projection: nn.Module | None) -> None:
        super().__init__(network)
        self.projection = projection or nn.Identity()
        resizes = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.network(pixel_values=pixels, **self.options)
        pooled = getattr(output, "pooler_output", None)
        if pooled is None and output.last_hidden_state.ndim != 3:
            raise UnsupportedModelError(
                f"{type(self.network).__name__} gives a feature map, and dgsplits does not know how to pool it. "
                "Use another backbone, such as timm's version of this one."
            )
        return self.projection(output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1))


class HeadlessTower(TransformersTower):
    """A classifier without its last layer, so that its logits are the features that this layer saw."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network, None)
        for name in _HEADS:
            if hasattr(network, name):
                setattr(network, name, nn.Identity())

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixel_values=pixels, **self.options).logits


class PatchMeanTower(TransformersTower):
    """Of a CLIP or SigLIP classifier, which pools by the mean and so has never trained the tower's own pooling."""

    def __init__(self, network: nn.Module, is_clip: bool) -> None:
        super().__init__(network, None)
        self.first_patch = 1 if is_clip else 0
        unused = "post_layernorm" if is_clip else "head"
        for owner in [module for module in network.modules() if hasattr(module, unused)]:
            setattr(owner, unused, nn.Identity())

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network(pixel_values=pixels, **self.options).last_hidden_state[:, self.first_patch :].mean(1)


class UnmaskedTower(TransformersTower):
    """Of a masked autoencoder, which would hide and shuffle patches at random, even in evaluation."""

    def __init__(self, network: Any) -> None:
        super().__init__(network, None)
        network.config.mask_ratio = 0.0
        self.patch_size = network.config.patch_size

    def forward(self, pixels: Tensor) -> Tensor:
        count = (pixels.shape[2] // self.patch_size) * (pixels.shape[3] // self.patch_size)
        in_order = torch.arange(count, device=pixels.device).expand(len(pixels), -1)
        return self.network(pixel_values=pixels, noise=in_order, **self.options).last_hidden_state[:, 0]


def load_transformers(checkpoint: Checkpoint) -> Model:
    with _quiet():
        network = _load_network(checkpoint)
        processor = AutoImageProcessor.from_pretrained(checkpoint.folder, trust_remote_code=False)
    tower: Tower
    text = None
    pooling = {}
    if _is_image_text_classifier(network.config):
        tower = PatchMeanTower(network.vision_model, is_clip=network.config.model_type == "clip")
    elif network.config.model_type in _IMAGE_TEXT_TYPES:
        tower = TransformersTower(network.vision_model, getattr(network, "visual_projection", None))
        text = _text_tower(network, checkpoint)
    elif network.config.model_type == "vit_mae":
        tower = UnmaskedTower(network)
        pooling = {POOLING: "unmasked"}
    elif network.config.model_type in _POOLED_BY_CLASSIFIER:
        tower = HeadlessTower(network)
        pooling = {POOLING: "classifier"}
    elif network.main_input_name == "pixel_values":
        tower = TransformersTower(network, None)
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
        preprocessing={"library": "transformers", **settings, **pooling},
        image_size=preprocess(Image.new("RGB", (64, 64))).shape[-1],
        mean=settings.get("image_mean") or IMAGENET_MEAN,
        std=settings.get("image_std") or IMAGENET_STD,
        geometry=_geometry(settings),
    )


def _is_image_text_classifier(config: Any) -> bool:
    is_classifier = any(name.endswith("ForImageClassification") for name in config.architectures or [])
    return is_classifier and config.model_type in _IMAGE_TEXT_TYPES


def _load_network(checkpoint: Checkpoint) -> Any:
    config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    if config.model_type in _NAFLEX_TYPES:
        raise UnsupportedModelError(
            "it is a NaFlex checkpoint of SigLIP 2, which takes patches of any layout in place of an image. "
            "Use one of fixed resolution, such as google/siglip2-base-patch16-224"
        )
    is_headless = config.model_type in _POOLED_BY_CLASSIFIER
    kind: Any = AutoModelForImageClassification if is_headless or _is_image_text_classifier(config) else AutoModel
    # A ViT classifier's checkpoint has no pooler, and transformers would draw a random one.
    options: dict[str, Any] = {"add_pooling_layer": False} if config.model_type in ("vit", "deit") else {}
    if not checkpoint.weights:
        return kind.from_config(config, dtype=torch.float32, trust_remote_code=False, **options).eval()
    network, loading = kind.from_pretrained(
        checkpoint.folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False, **options
    )
    # A checkpoint without a classifier lacks its last norm too, which starts the same every time.
    needed = f"{network.base_model_prefix}." if is_headless else ""
    if missing := sorted(key for key in loading["missing_keys"] if key.startswith(needed)):
        raise DgsplitsError(f"its weights lack {examples(missing, 3)}")
    return network.eval()


def _text_tower(network: Any, checkpoint: Checkpoint) -> TextTower:
    is_siglip = network.config.model_type == "siglip"
    tokenizer = cache(lambda: _load_tokenizer(checkpoint))

    def tokenize(texts: list[str]) -> Tensor:
        # Both SigLIPs learnt from lower-case text. The first one's tokenizer sees to that; Gemma's, which the
        # checkpoints of SigLIP 2 name under the same model type, does not.
        if is_siglip:
            texts = [text.lower() for text in texts]
        # SigLIP pools the last position, so anything but full-length padding on the right changes its embeddings.
        tokens = tokenizer()(
            texts,
            padding="max_length",
            padding_side="right",
            max_length=network.config.text_config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        )
        return tokens["input_ids"]

    def run(network: Any, tokens: Tensor) -> Tensor:
        """Neither needs a mask: SigLIP learnt without one, and no token of CLIP's sees the padding after it."""
        return network.get_text_features(input_ids=tokens).pooler_output

    return TextTower(network, tokenize, run, network.logit_scale.exp().item())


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
