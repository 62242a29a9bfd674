import numpy as np
import pytest
import torch
import transformers

from dgsplits.encoders.load import load_model
from dgsplits.encoders.prompts import DEFAULT_PROMPT, class_embeddings
from dgsplits.encoders.wording import complete_wording, warn_about_meaningless_words
from dgsplits.sources.known import known_datasets
from tests.support.models import save_transformers


def test_siglip_2_reads_lower_case_text(tmp_path):
    folder = save_transformers(tmp_path, "siglip")
    vocabulary = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *"tvTV"]
    gemma = transformers.GemmaTokenizer(vocab={token: index for index, token in enumerate(vocabulary)}, merges=[])
    gemma.save_pretrained(folder)
    assert gemma("TV")["input_ids"] != gemma("tv")["input_ids"]
    tokens = gemma(["tv"], padding="max_length", padding_side="right", max_length=12, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(folder).get_text_features(tokens["input_ids"]).pooler_output
        torch.testing.assert_close(load_model(folder).text.encode(["TV"]), expected)


def test_clip_is_given_the_text_as_written(tmp_path):
    model = load_model(save_transformers(tmp_path, "clip"))  # its vocabulary has "cat" but not "Cat"
    assert not np.allclose(*class_embeddings(model, ["Cat", "cat"], [DEFAULT_PROMPT], {}))


def test_wordnet_ids_become_words_that_differ():
    classes = ["n01440764", "n01443537", "n02012849", "n03126707", "n00000000", "dog"]
    words = complete_wording(classes, {"n01443537": "carp"})
    assert (words["n01440764"], words["n01443537"]) == ("tench", "carp")
    assert "bird" in words["n02012849"] and "lifts" in words["n03126707"]
    assert set(words) == set(classes[:4])
    assert "bird" in complete_wording(["n02012849-crane", "n03126707-crane"], {})["n02012849-crane"]


@pytest.mark.parametrize(
    "words",
    [
        {"AnnualCrop": "annual crop", "NoFinding": "no finding", "TVMonitor": "TV monitor", "Forest": None},
        {"001.Herring_Gull": "Herring Gull", "145.motorbikes-101": "motorbikes-101", "n02088364-beagle": "beagle"},
        {"beagle (n02088364)": "beagle", "Tomato___Late_blight": "Tomato Late blight", "sea.lion": "sea lion"},
        {"0_cat": "cat", "1 - SeaLion": "sea lion", "2_dog": "dog"},
        {"c0_safe_driving": "safe driving", "c1_texting": "texting"},
        {"cat_1": "cat", "dog_2": "dog"},
        dict.fromkeys(["iPod", "McIntosh", "DeLorean DMC-12", "3_wheeler", "F/A-18", "t-shirt", "sea_lion", "_", "猫"]),
        dict.fromkeys(["HeLa", "HepG2", "NaCl", "CaCO3", "HaCaT", "LNCaP", "mRNA"]),
        {"HeLa_cell": None, "001.NaCl": "NaCl", "VitaminC": "vitamin C", "Tern": None},
        dict.fromkeys(["01_dollars", "02_dollars"]),
        dict.fromkeys(["stage_1", "stage_2"]),
        dict.fromkeys(["F16_falcon", "F22_raptor"]),
        dict.fromkeys(["001.crane", "crane"]),
    ],
)
def test_names_become_plain_words_where_that_loses_nothing(words):
    assert complete_wording(list(words), {}) == {name: text for name, text in words.items() if text}


@pytest.mark.parametrize(
    ("classes", "shown"),
    [
        (["HeLa", "YouTube", "Forest"], ["YouTube=you tube", "HeLa=HeLa"]),
        (["12_cat", "37_dog"], ["12_cat=12 cat", "37_dog=37 dog"]),
        (["101_Herring_Gull", "Tern"], ["101_Herring_Gull=101 Herring Gull"]),
        (["001.Herring_Gull", "002.Tern", "Tern"], ["002.Tern=002.Tern"]),
        (["Gull_001", "Tern"], ["Gull_001=Gull 001"]),
        (["001.Herring_Gull", "Tern", "iPod", "COVID-19", "Boeing 707"], []),
    ],
)
def test_a_guess_is_shown_until_the_user_gives_words(caplog, classes, shown):
    complete_wording(classes, {})
    if shown:
        (warning,) = caplog.messages
        assert f": {', '.join(map(repr, shown))}. " in warning and "--wording" in warning
        caplog.clear()
    given = {name: name for name, _ in (pair.split("=") for pair in shown)}
    assert complete_wording(classes, given).items() >= given.items()
    assert not caplog.text


def test_known_datasets_and_older_releases_keep_their_prompts(tiny_siglip):
    for known in known_datasets().values():
        assert complete_wording(known.classes, {}, settled=known.classes) == {}
    assert complete_wording(known_datasets()["office_home"].classes, {}) == {"ToothBrush": "tooth brush"}
    model = load_model(tiny_siglip)
    older, as_written, plain = (
        class_embeddings(model, ["RedCat"], [DEFAULT_PROMPT], wording)
        for wording in ({}, {"RedCat": "RedCat"}, complete_wording(["RedCat"], {}))
    )
    assert np.array_equal(older, as_written) and not np.allclose(older, plain)


@pytest.mark.parametrize(
    ("texts", "named"),
    [
        (["n00000000", "class 3", "c12", "17", "dog"], "'n00000000', 'class 3', 'c12', '17' are"),
        (["001.Black footed Albatross", "TV", "猫", "t-shirt"], None),
        (["0", "1", "A"], None),
    ],
)
def test_codes_are_named(caplog, texts, named):
    warn_about_meaningless_words({text: text for text in texts})
    assert named in caplog.text if named else not caplog.text


def test_classes_that_the_model_cannot_tell_apart_are_named(tiny_siglip, caplog):
    model = load_model(tiny_siglip)
    class_embeddings(model, ["cat", "dog"], [DEFAULT_PROMPT], {})
    assert not caplog.text
    class_embeddings(model, ["cat", "okapi", "tapir"], [DEFAULT_PROMPT], {})  # two words that it does not know
    assert "apart: 'okapi = tapir'." in caplog.text
    class_embeddings(model, ["cat", "dog"], ["the " * 20 + "{}"], {})  # the name is cut off
    assert "'cat = dog'" in caplog.text
