"""The random models and generated images that `benchmarks.gpu` works on."""

import json

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

ON_GPU = torch.cuda.is_available()
DOMAINS = ("art", "photo", "sketch", "toon")
CLASSES = ("blue", "green", "red")
TINY = {"image_size": 32, "patch_size": 8, "width": 32, "head_width": 16, "layers": 2}
VIT_B16 = {"image_size": 224, "patch_size": 16, "width": 768, "head_width": 64, "layers": 12}
MEASURED = VIT_B16 if ON_GPU else TINY


def random_clip(scratch, vision):
    """A folder that open_clip reads, written at the first call."""
    import open_clip

    folder = scratch / f"clip-{vision['width']}"
    if not folder.is_dir():
        text = {"context_length": 16, "width": 16, "heads": 1, "layers": 1}
        config = {"embed_dim": min(512, vision["width"]), "vision_cfg": vision, "text_cfg": text}
        folder.mkdir()
        (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
        torch.manual_seed(0)
        save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return str(folder)


def image_tree(scratch):
    """JPEGs of a photograph's size, each with a tint of its own, in <domain>/<class> folders."""
    root = scratch / "images"
    if not root.is_dir():
        generator = np.random.default_rng(0)
        for folder in (root / domain / label for domain in DOMAINS for label in CLASSES):
            folder.mkdir(parents=True)
            for number in range(40 if ON_GPU else 8):
                _picture(generator).save(folder / f"{number}.jpg", quality=90)
    return root


def _picture(generator):
    pixels = generator.integers(0, 96, (48, 48, 3), np.uint8) + generator.integers(0, 160, 3, np.uint8)
    size = generator.integers(300, 640, 2) if ON_GPU else generator.integers(40, 80, 2)
    return Image.fromarray(pixels).resize(tuple(size.tolist()), Image.Resampling.BICUBIC)


def speed_finding(ours, plain):
    """Both rates are in images a second."""
    remark = "" if ON_GPU else ", too small to mean much"
    return f"{ours:,.0f} images/s, a plain loop {plain:,.0f}: {ours / plain:.2f} times{remark}"
