"""Which arguments of other people's code may be shown. Any text could be a key, a password or a path."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from dgsplits._utils.files import json_digest

# The last words of keys that name a choice. Under any other key, one word could be a password or a person.
_CHOICE_KEYS = (
    "mode|kind|type|variant|strategy|method|scheme|style|policy|rule|loss|penalty|metric|distance|divergence|kernel|"
    "schedule|scheduler|optimizer|activation|reduction|pooling|weighting|sampler|sampling|augmentation|init|norm|arch"
)
_CHOICE_KEY = re.compile(rf"(?!.*(?:key|token|secret|pass|auth|cred|user|login))(?:.*[._-])?(?:{_CHOICE_KEYS})", re.I)
_ONE_WORD = re.compile("[A-Za-z][a-z]{0,15}")
# The words in which DomainBed, its forks and most methods spell their choices.
_WORDS = (
    "none|true|false|auto|default|all|random|uniform|constant|linear|cosine|step|last|best|first|fast|full|hard|soft",
    "mean|sum|max|min|median|l|kl|mse|ce|mmd|gaussian|rbf|batch|layer|norm|head|stem|block|train|val|test|fp|bf",
    "adam|adamw|sgd|rmsprop|relu|gelu|tanh|sigmoid|softmax|ema|lossvalley|iidmax|domain|generalization|adaptation",
    "resnet|densenet|convnext|regnety|vit|deit|swin|dinov|clip|swag|moco|barlowtwins|augmix|imagenet|mlp|cnn",
    "tiny|small|base|large|patch|b|s|gf|domains|cells|rows|reversal|confusion",
    _CHOICE_KEYS,
)
_WORD = rf"(?:{'|'.join(_WORDS)})\d{{0,3}}|\d{{1,3}}(?:gf)?"
_KNOWN_CHOICE = re.compile(rf"(?:(?:{_WORD})(?:[-_]|$)){{0,6}}", re.IGNORECASE)
_FRACTION = re.compile(r"\d?\.\d{1,8}|\d(?:\.\d{1,8})?e-\d{1,2}")  # YAML reads 5e-5 as text
_SEVERAL_NUMBERS = re.compile(r"\d[\d.e-]*(?:/\d[\d.e-]*)+")  # those in which a combination's members differ
_DIGEST = re.compile(r"digest-[0-9a-f]{8}")
_SAFE_KINDS = (_KNOWN_CHOICE, _FRACTION, _SEVERAL_NUMBERS, _DIGEST)
_NAME = re.compile(r"[\w-]+(?:\+\+)?(?:\.[\w-]+)*")  # as in erm++.retrain


def shareable_arguments(arguments: Mapping[str, Any], choices: Collection[str] = ()) -> dict[str, Any]:
    """Keep numbers, truth values, and words that name a choice, at any depth. Other text becomes a digest.

    Arguments that differed still differ, and a second pass changes nothing.
    """
    return {_shareable_name(str(name)): _shareable(str(name), value, choices) for name, value in arguments.items()}


def _shareable_name(name: str) -> str:
    return name if _NAME.fullmatch(name) else _digest(name)


def _shareable(name: str, value: Any, choices: Collection[str]) -> Any:
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, Mapping):
        return shareable_arguments(value, choices)
    if isinstance(value, list | tuple):
        return [_shareable(name, item, choices) for item in value]
    text = str(value)
    is_safe = text in choices or any(kind.fullmatch(text) for kind in _SAFE_KINDS)
    is_choice = _CHOICE_KEY.fullmatch(name) and _ONE_WORD.fullmatch(text)
    return text if is_safe or is_choice else _digest(text)


def _digest(text: str) -> str:
    return f"digest-{json_digest(text)[:8]}"
