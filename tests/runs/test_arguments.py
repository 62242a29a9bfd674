import json

import pytest

from dgsplits.baselines import list_methods
from dgsplits.runs.arguments import shareable_arguments

PRIVATE = [
    "alice0123456789abcdef",
    "alice",
    "https://alice:hunter2@example.org/x",
    "resnet50:/home/alice/w.pth",
    "alice@cluster:run",
    "C:\\Users\\alice",
    "data/alice",
]


def test_numbers_truth_values_and_known_words_are_kept():
    arguments = {
        "lr": 5e-5,
        "hparams.weight_decay": "1e-4",
        "resnet18": False,
        "steps": None,
        "task": "domain_generalization",
        "hparams.model": "swag_regnety_16gf",
        "hparams.swad": "LossValley",
        "swad_kwargs": {"n_converge": 3, "layers": [1, "stem_block"], "note": ""},
    }
    assert shareable_arguments(arguments) == arguments


@pytest.mark.parametrize("text", PRIVATE)
def test_other_text_is_hidden_at_any_depth(text):
    shared = shareable_arguments({"a": text, "b": [1, [text]], "c": {"d": text, "/home/alice": 1}, "hparams./alice": 2})
    assert "alice" not in json.dumps(shared)
    assert shareable_arguments(shared) == shared


def test_arguments_that_differ_still_differ():
    assert len({shareable_arguments({"a": text})["a"] for text in PRIVATE}) == len(PRIVATE)


def test_declared_choices_are_kept():
    assert shareable_arguments({"solver": "sinkhorn"}, choices=["sinkhorn"]) == {"solver": "sinkhorn"}
    assert shareable_arguments({"solver": "sinkhorn"}) != {"solver": "sinkhorn"}


def test_one_word_is_kept_only_under_a_key_that_names_a_choice():
    kept = {"mine.mode": "sinkhorn", "hparams.loss_type": ["focal", "Dice"]}
    assert shareable_arguments(kept) == kept
    hidden = {"auth_mode": "alice", "wandb_entity": "alice", "mode": "alice2", "kind": "alice" * 4, "type": "/alice"}
    assert "alice" not in json.dumps(shareable_arguments(hidden))


def test_every_built_in_option_keeps_its_name():
    names = dict.fromkeys((key for method in list_methods() for key in method["settings"]), 1)
    assert "erm++.retrain" in names and shareable_arguments(names) == names
