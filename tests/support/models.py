"""Tiny models with seeded random weights, saved as each library saves real ones."""

import json

import torch
from safetensors.torch import save_file

WORDS = [
    "[PAD]",
    "[UNK]",
    "[EOS]",
    *[
        "a",
        "photo",
        "of",
        "drawing",
        "the",
        ".",
        "red",
        "green",
        "blue",
        "cat",
        "dog",
        "bird",
        "train",
        "circle",
        "heart",
        "star",
        "triangle",
    ],
]


def save_open_clip(folder, seed=0, width=32):
    import open_clip

    config = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 16, "patch_size": 8, "width": width, "head_width": 16, "layers": 2},
        "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 8, "heads": 1, "layers": 1},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(seed)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return folder


def save_transformers(folder, kind, seed=0):
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision, square = sizes | {"image_size": 16, "patch_size": 8}, {"height": 16, "width": 16}
    text = sizes | {"vocab_size": len(WORDS), "max_position_embeddings": 12}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    cropping = {"size": {"shortest_edge": 16}, "crop_size": square}
    torch.manual_seed(seed)
    if kind == "siglip":
        model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision))
        model.logit_scale.data.fill_(2.5)
        processor = transformers.SiglipImageProcessor(size=square)
    elif kind == "clip":
        text["eos_token_id"] = len(WORDS) - 1
        model = transformers.CLIPModel(
            transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=8)
        )
        processor = transformers.CLIPImageProcessor(**cropping)
    else:
        model = transformers.Dinov2Model(transformers.Dinov2Config(**vision))
        processor = transformers.BitImageProcessor(**cropping)
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A [EOS]", special_tokens=[("[EOS]", text["eos_token_id"])]
    )
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]")
    for part in (model, processor, wrapped):
        part.save_pretrained(folder)
    return folder


def save_timm(folder):
    import timm

    torch.manual_seed(0)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return folder
