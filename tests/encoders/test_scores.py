"""Scores equal what each library gives when used by hand."""

import shutil

import numpy as np
import open_clip
import pytest
import torch
import transformers
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

import dgsplits
from dgsplits.encoders.load import load_model
from tests.support.data import CLASSES, encoded, make_tree, put
from tests.support.models import save_transformers


def assert_scores(table, cosines, scale):
    labels = [CLASSES.index(label) for label in table["label"]]
    np.testing.assert_allclose(table["alignment_score"], cosines[range(len(table)), labels], atol=1e-5)
    np.testing.assert_allclose(
        table["calibrated_score"], (scale * cosines).softmax(1)[range(len(table)), labels], atol=1e-4
    )
    assert table["zero_shot_label"].to_list() == [CLASSES[index] for index in cosines.argmax(1)]


@torch.no_grad()
def test_open_clip_with_an_ensemble_and_other_wording(tree, tiny_open_clip, tmp_path):
    prompts = ["a photo of a {}", "{} paint"]
    table = dgsplits.build(
        tree, tmp_path / "out", model=tiny_open_clip, prompt=prompts, wording={"Red": "ruby"}
    ).table()
    model, transform = open_clip.create_model_from_pretrained(f"local-dir:{tiny_open_clip}")
    tokenize = open_clip.get_tokenizer(f"local-dir:{tiny_open_clip}")
    images = model.eval().encode_image(
        torch.stack([transform(Image.open(tree / name)) for name in table["id"]]), normalize=True
    )
    texts = [
        model.encode_text(tokenize([p.format(name) for p in prompts]), normalize=True).mean(0)
        for name in ("blue", "green", "ruby")
    ]
    assert_scores(table, images @ normalize(torch.stack(texts)).T, model.logit_scale.exp())


@torch.no_grad()
def plain_transformers(folder, files, text_length):
    """The cosines of the images and the classes, and the logit scale."""
    model, texts = transformers.AutoModel.from_pretrained(folder), [f"a photo of a {name}" for name in CLASSES]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        texts, padding="max_length", max_length=text_length, return_tensors="pt"
    )
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(
        [Image.open(file).convert("RGB") for file in files], return_tensors="pt"
    )
    output = model(input_ids=tokens["input_ids"], **pixels)
    return output.image_embeds @ output.text_embeds.T, model.logit_scale.exp()


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_transformers(tree, tmp_path, kind):
    folder = save_transformers(tmp_path / "model", kind)
    table = dgsplits.build(tree, tmp_path / "out", model=folder).table()
    assert_scores(table, *plain_transformers(folder, [tree / name for name in table["id"]], text_length=12))


def test_underscores_are_spaces(tmp_path, tiny_open_clip):
    root = make_tree(tmp_path / "data", classes=["alarm_clock", "pen"])
    plain = dgsplits.build(root, tmp_path / "a", model=tiny_open_clip)
    assert plain.table().equals(
        dgsplits.build(root, tmp_path / "b", model=tiny_open_clip, wording={"alarm_clock": "alarm clock"}).table()
    )


def draw_shapes(root):
    """Each colour as a disc and as an outline: one image to be shrunk and one enlarged, neither of them square."""
    for colour in CLASSES:
        disc = Image.new("RGB", (400, 300), "white")
        ImageDraw.Draw(disc).ellipse((60, 20, 330, 280), fill=colour)
        put(root / "discs" / colour / "0.jpg", encoded(disc, "JPEG"))
        outline = Image.new("RGB", (90, 150), "black")
        ImageDraw.Draw(outline).rectangle((15, 30, 70, 120), outline=colour, width=6)
        put(root / "outlines" / colour / "0.png", encoded(outline))
    return root


def test_real_siglip_on_drawn_shapes(real_siglip, tmp_path, cli):
    shapes = draw_shapes(tmp_path / "shapes")
    release = dgsplits.build(shapes, tmp_path / "out", model=real_siglip, thresholds="preset")
    table = release.table()
    assert_scores(table, *plain_transformers(real_siglip, [shapes / name for name in table["id"]], text_length=64))
    assert table["zero_shot_label"].to_list() == table["label"].to_list()
    assert "0.0433" in release.summary()
    papers_rule = ("--thresholds", "0.15,0.21,0.4")
    refusal = cli("build", shapes, "--out", tmp_path / "paper", "--model", real_siglip, *papers_rule, fails=True)
    assert "more than half" in refusal.err and "scores run from" in refusal.err and not (tmp_path / "paper").exists()


@pytest.mark.parametrize(
    "fault", ["no weights", "some weights", "no tokenizer", "no text tower", "no folder", "no tag"]
)
def test_a_model_that_cannot_be_had_is_never_replaced(
    fault, tree, tiny_open_clip, tiny_siglip, tiny_resnet, tmp_path, cli
):
    model = shutil.copytree(tiny_open_clip if fault == "no weights" else tiny_siglip, tmp_path / "model")
    if fault == "some weights":
        save_file(dict(list(load_file(model / "model.safetensors").items())[1:]), model / "model.safetensors")
    for file in model.glob({"no weights": "*.safetensors", "no tokenizer": "tokenizer*"}.get(fault, "nothing")):
        file.unlink()
    model = {"no text tower": tiny_resnet, "no folder": tmp_path / "absent", "no tag": "open_clip:ViT-B-16/typo"}.get(
        fault, model
    )
    assert "--model" in cli("build", tree, "--out", tmp_path / "out", "--model", model, fails=True).err


def test_attention_tuning_and_miro_find_their_layers_in_vit_b():
    tower = load_model("open_clip:ViT-B-16/laion400m_e32", pretrained=False).tower
    assert sum(parameter.numel() for parameter in tower.attention_parameters()) == 28_348_416
    blocks = tower.blocks()
    assert [tap.module for tap in tower.taps()] == [tower.network.conv1, blocks[2], blocks[5], blocks[8], blocks[11]]
