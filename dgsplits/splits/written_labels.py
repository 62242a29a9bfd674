"""Whether the text found in an image spells its class name."""

import re
import unicodedata
from functools import cache

_IRREGULAR = {
    "person": "people",
    "mouse": "mice",
    "foot": "feet",
    "tooth": "teeth",
    "child": "children",
    "goose": "geese",
}
_ENDINGS = [("", "s"), ("", "es"), ("y", "ies"), ("fe", "ves"), ("f", "ves"), ("man", "men"), *_IRREGULAR.items()]
# Letters that a reader cannot tell apart in most fonts.
_LOOKALIKES = str.maketrans("01l", "oii")
_LONGEST_PHRASE = 12


def is_legible(class_name: str, text: str) -> bool:
    """True where whole words spell the name, in any case or number: `cat` is not in `location`."""
    if not text or not class_name:
        return False
    forms = _forms(class_name)
    words = _words(text)
    # A reader may split one word or join two, so neighbouring words are tried together.
    return any(
        _fold("".join(words[start:end])) in forms
        for start in range(len(words))
        for end in range(start + 1, min(start + _LONGEST_PHRASE, len(words)) + 1)
    )


def _words(text: str) -> list[str]:
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])\$(?=[a-z])", "s", plain.casefold()))


def _fold(word: str) -> str:
    return word.translate(_LOOKALIKES) if sum(letter.isalpha() for letter in word) > 1 else word


@cache
def _forms(class_name: str) -> frozenset[str]:
    words = _words(class_name)
    if len(words) > 1 and words[0] == "the":
        words = words[1:]
    name = "".join(words)
    forms = {name}
    for singular, plural in _ENDINGS:
        takes_ending = plural != "es" or name.removesuffix("es").endswith(("s", "x", "z", "ch", "sh", "o"))
        if not takes_ending:
            continue
        is_plural_already = plural == "s" and name.endswith("s")
        if name.endswith(singular) and not is_plural_already:
            forms.add(name.removesuffix(singular) + plural)
        if name.endswith(plural) and not name.endswith("ss") and len(name) > 3:
            forms.add(name.removesuffix(plural) + singular)
    return frozenset(map(_fold, forms))
