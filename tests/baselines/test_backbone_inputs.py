"""A backbone gets what its own processor gives, and pools as it was trained to."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
import transformers
from PIL import Image, ImageOps

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines.modeling import assembly
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.from_transformers import TransformersTower
from dgsplits.encoders.load import load_model
from dgsplits.encoders.probing import feature_width, with_measured_inputs
from dgsplits.release.pixels.lookup import ReleasePixels

SQUARE = {"height": 16, "width": 16}
SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = SIZES | {"image_size": 16, "patch_size": 8}
ORANGE = Image.new("RGB", (40, 40), (230, 120, 20))
SHORT = {"target": "art", "steps": 1, "batch_size": 2, "selection": "last"}
PROCESSORS = {
    "divides twice": lambda: transformers.EfficientNetImageProcessor(size=SQUARE),
    "offsets": lambda: transformers.EfficientNetImageProcessor(
        size=SQUARE, rescale_offset=True, rescale_factor=1 / 127.5, image_mean=[0.1, 0.2, 0.3]
    ),
    "bgr": lambda: transformers.MobileViTImageProcessor(size={"shortest_edge": 20}, crop_size=SQUARE),
    "keeps bytes": lambda: transformers.ViTImageProcessor(size=SQUARE, do_rescale=False),
    "does not normalise": lambda: transformers.ViTImageProcessor(size=SQUARE, do_normalize=False),
    "one mean": lambda: transformers.ViTImageProcessor(size=SQUARE, image_mean=0.4, image_std=0.2),
}
STAGES = {"hidden_sizes": [8] * 4, "depths": [1] * 4}
SELF_POOLING = {
    "Cvt": {"embed_dim": [8] * 3, "depth": [1, 2, 3], "num_heads": [1] * 3},
    "IJepa": VISION | {"image_size": 32},
    "PoolFormer": STAGES,
    "PvtV2": STAGES | {"num_attention_heads": [1] * 4},
    "Segformer": STAGES | {"num_attention_heads": [1] * 4},
    "SwiftFormer": {"embed_dims": [8] * 4, "depths": [1] * 4},
}


def saved(folder, network, processor=None):
    network.save_pretrained(folder)
    (processor or transformers.ViTImageProcessor(size=SQUARE)).save_pretrained(folder)
    return str(folder)


def vit_with(processor, folder):
    return saved(folder, transformers.ViTModel(transformers.ViTConfig(**VISION)), processor)


def input_of(run):
    inputs = dgsplits.baselines.load_run(run)._networks[0].inputs
    return inputs.finish(inputs.resized(ORANGE)[None])


@pytest.mark.parametrize("kind", PROCESSORS)
def test_the_measured_scaling_is_the_processors(kind, tmp_path):
    processor = PROCESSORS[kind]()
    model = load_model(vit_with(processor, tmp_path))
    ours = (torch.tensor([230, 120, 20]) / 255 - torch.tensor(model.mean)) / torch.tensor(model.std)
    due = processor(ORANGE, return_tensors="pt")["pixel_values"][0, :, 0, 0]
    torch.testing.assert_close(ours.flip(0) if model.channel_order == "bgr" else ours, due, rtol=1e-4, atol=1e-4)
    assert model.geometry is None  # which would resize and scale without the processor


def test_a_usual_processor_keeps_its_stated_numbers(tiny_siglip, tiny_open_clip, tiny_resnet):
    for name in (tiny_siglip, tiny_open_clip, tiny_resnet):
        model = load_model(name)
        assert model.channel_order == "rgb" and with_measured_inputs(model) is model
    assert load_model(tiny_siglip).geometry


def test_a_loaded_run_gets_the_inputs_that_it_recorded(release, tmp_path):
    processor = PROCESSORS["bgr"]()
    run = tmp_path / "runs" / "new"
    dgsplits.baselines.train(release, "erm", run, backbone=vit_with(processor, tmp_path / "vit"), **SHORT)
    torch.testing.assert_close(input_of(run), processor(ORANGE, return_tensors="pt")["pixel_values"])

    old = shutil.copytree(run, run.with_name("old"))
    record = json.loads((old / "result.json").read_text())
    del record["model"]["channel_order"]
    record["model"] |= {"mean": [0.5] * 3, "std": [0.5] * 3}
    record["settings"]["seed"] = 1
    (old / "result.json").write_text(json.dumps(record))
    torch.testing.assert_close(input_of(old)[0, :, 0, 0], torch.tensor([230, 120, 20]) / 127.5 - 1)
    with pytest.raises(DgsplitsError, match="differ in their preprocessing"):
        dgsplits.baselines.table(run.parent)


def test_a_processor_that_cannot_be_followed_is_refused(release, tiny_siglip, tmp_path, monkeypatch):
    model = load_model(tiny_siglip)
    odd = with_measured_inputs(replace(model, preprocess=lambda image: model.preprocess(ImageOps.autocontrast(image))))
    monkeypatch.setattr(assembly, "load_model", lambda *_, **__: odd)
    with pytest.raises(DgsplitsError, match="processor"):
        dgsplits.baselines.train(release, "erm", tmp_path / "run", **SHORT)


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_an_image_text_classifier_gives_the_features_of_its_head(family, release, tmp_path):
    config = getattr(transformers, f"{family}Config")(text_config=SIZES, vision_config=VISION)
    network = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    model = load_model(saved(tmp_path / "model", network))
    pixels = torch.randn(2, 3, 16, 16)
    features = model.tower(pixels)
    torch.testing.assert_close(network.classifier(features), network(pixel_values=pixels).logits)
    torch.autograd.grad(features.sum(), list(model.tower.parameters()))  # fails if one is unused
    dgsplits.baselines.train(release, "erm", tmp_path / "run", backbone=model.name, **SHORT)
    assert len(dgsplits.baselines.load_run(tmp_path / "run").predict(ORANGE)) == 1


@pytest.mark.parametrize("family", SELF_POOLING)
def test_a_backbone_without_a_pooler_gives_the_features_of_its_head(family, tmp_path):
    config = getattr(transformers, f"{family}Config")(**SELF_POOLING[family])
    network = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    seen = []
    head = network.head if family == "SwiftFormer" else network.classifier
    head.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    for parameter in network.parameters():  # so that a norm that was left out or started anew would show
        parameter.data += 0.1 * torch.randn_like(parameter)
    pixels = torch.randn(2, 3, 32, 32)
    network(pixel_values=pixels)
    model = load_model(saved(tmp_path / "whole", network))
    torch.testing.assert_close(model.tower(pixels), seen[0])
    assert Engine(model).identity()["preprocessing"]["pooling"]  # which no earlier cache has
    assert load_model(saved(tmp_path / "bare", network.base_model)).tower(pixels).shape == seen[0].shape


@pytest.mark.parametrize("frozen", [True, False])
def test_a_backbone_that_gives_a_feature_map_trains(frozen, release, tmp_path):
    network = transformers.PoolFormerForImageClassification(transformers.PoolFormerConfig(**SELF_POOLING["PoolFormer"]))
    backbone = saved(tmp_path / "model", network, transformers.ViTImageProcessor(size={"height": 32, "width": 32}))
    result = dgsplits.baselines.train(release, "erm", tmp_path / "run", backbone=backbone, frozen=frozen, **SHORT)
    assert result["model"]["feature_width"] == 8
    assert len(dgsplits.baselines.load_run(tmp_path / "run").predict(ORANGE)) == 1


def test_an_unknown_feature_map_is_refused():
    network = transformers.PoolFormerModel(transformers.PoolFormerConfig(**SELF_POOLING["PoolFormer"]))
    with pytest.raises(DgsplitsError, match="feature map"):
        TransformersTower(network, None)(torch.zeros(1, 3, 32, 32))


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    network = transformers.ViTMAEModel(transformers.ViTMAEConfig(**VISION)).eval()
    tower = load_model(saved(tmp_path, network)).tower
    pixels = torch.randn(2, 3, 16, 16)
    network.config.mask_ratio = 0.0
    assert torch.equal(tower(pixels), tower(pixels))
    torch.testing.assert_close(tower(pixels), network(pixels).last_hidden_state[:, 0])


def test_a_backbone_that_is_random_in_evaluation_is_refused(release, tiny_siglip, empty_cache):
    model = load_model(tiny_siglip)
    model.tower.register_forward_hook(lambda module, inputs, features: features + torch.randn_like(features))
    with pytest.raises(DgsplitsError, match="other features each time"):
        feature_width(model, 16)
    with pytest.raises(DgsplitsError, match="other features each time"):
        Embedder(Engine(model)).all(release.table()["sha256"].to_list(), ReleasePixels(release, None, None))


def test_naflex_is_refused_by_name(tmp_path):
    transformers.Siglip2Config(text_config=SIZES, vision_config=SIZES).save_pretrained(tmp_path)
    with pytest.raises(DgsplitsError, match="NaFlex"):
        load_model(tmp_path, pretrained=False)
