"""The words that stand for a class in its prompts."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping

from dgsplits.errors import examples

logger = logging.getLogger(__name__)
_PLACEHOLDERS = {"class", "cls", "label", "category", "type", "id", "group", "cluster"}
_WORDNET_ID = re.compile(r"[\W_]*(?<![a-z])(n\d{8})(?!\d)[\W_]*")
_PLACEHOLDER = rf"(?i:[a-z]|(?:{'|'.join(sorted(_PLACEHOLDERS))})[ _-]?)"
_NUMBER_FIRST = re.compile(rf"{_PLACEHOLDER}?(?P<number>\d+)[ _.:)-]+(?P<words>[^\W\d_].*)")
_NUMBER_LAST = re.compile(r"(?P<words>.*[^\W\d_])[ _.-]+(?P<number>\d+)")
_SERIAL_NUMBER = re.compile(r"0\d|\d+\.")
_HUMP = re.compile(r"(?<=[a-z])(?<!^[a-z])(?<!Mc)(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")  # not in iPod or McIntosh
_WORD = re.compile(r"[A-Za-z][a-z]{2,}")
_PADDED_NUMBER = re.compile(r"(?<![^\W_])0\d")
_JOINT = re.compile(r"_+|(?<=[^\W\d_]{2})\.(?=[^\W\d_]{2})")


def complete_wording(
    classes: Collection[str], wording: Mapping[str, str], settled: Collection[str] = ()
) -> dict[str, str]:
    """`wording`, and plain words for each other class whose name would spoil a prompt, unless it is `settled`.

    A release records the result, so a change here leaves the prompts of existing releases as they were.
    """
    words = {name: _spaced(text) for name, text in _without_codes(classes).items()}
    words |= _imagenet_words(words)
    uses = Counter(text.casefold() for text in words.values())
    chosen = {
        name: text if uses[text.casefold()] == 1 else default_words(name)
        for name, text in words.items()
        if name not in wording and name not in settled
    }
    _warn_about_guesses(chosen)
    changed = {name: text for name, text in chosen.items() if text != default_words(name)}
    if changed:
        pairs = examples((f"{name} = {text}" for name, text in changed.items()), 3)
        logger.info("Prompts use plain words for some classes: %s. Give others with --wording.", pairs)
    return changed | dict(wording)


def default_words(name: str) -> str:
    return name.replace("_", " ")


def _without_codes(classes: Collection[str]) -> dict[str, str]:
    texts = {name: _WORDNET_ID.sub("", name) or name for name in classes}
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        parts = {name: found for name, text in texts.items() if (found := pattern.fullmatch(text))}
        if _are_serial_numbers(parts.values(), len(classes)):
            texts |= {name: found["words"] for name, found in parts.items()}
    return texts


def _are_serial_numbers(parts: Collection[re.Match[str]], class_count: int) -> bool:
    """The numbers of `3_wheeler`, `20_dollars` and `stage_1` have a meaning, and those of `001.Gull` have none."""
    if len({found["words"].casefold() for found in parts}) < len(parts):
        return False
    numbers = sorted(int(found["number"]) for found in parts)
    counts_classes = numbers in (list(range(class_count)), list(range(1, class_count + 1)))
    return counts_classes or any(_SERIAL_NUMBER.match(found[0]) for found in parts)


def _spaced(text: str) -> str:
    if " " in text:  # someone has written it as words, as in "DeLorean DMC-12"
        return default_words(text)
    words = [word for part in _JOINT.split(text) if part for word in _split_humps(part)]
    return " ".join(words) or default_words(text)


def _split_humps(text: str) -> list[str]:
    """A digit, as in HepG2, or no piece of three letters, as in HeLa and NaCl, marks a symbol, which stays whole."""
    words = _HUMP.split(text)
    if len(words) == 1 or any(map(str.isdigit, text)) or not any(map(_WORD.search, words)):
        return [text]
    return [word if word.isupper() else word.lower() for word in words]


def _warn_about_guesses(words: Mapping[str, str]) -> None:
    """No rule tells YouTube from SeaLake, or 3_wheeler from 3_cat, so the user is shown what the model will read."""
    humped = [name for name in words if " " not in name and _HUMP.search(name)]
    humped.sort(key=lambda name: words[name] == default_words(name))  # a wrong split does more harm than none
    numbered = [name for name, text in words.items() if _has_word(text) and _may_hold_code(text)]
    for names, doubt in ((humped, "Capitals may or may not divide words"), (numbered, "Numbers may be codes")):
        if names:
            logger.warning(
                "%s, so check what stands for these classes in their prompts: %s. "
                "To change one, give --wording 'CLASS=TEXT'. release.json lists all that were reworded.",
                doubt,
                examples((f"{name}={words[name]}" for name in names), 20),
            )


def _may_hold_code(text: str) -> bool:
    return bool(_NUMBER_FIRST.fullmatch(text) or _PADDED_NUMBER.search(text))


def _imagenet_words(words: Mapping[str, str]) -> dict[str, str]:
    """For each class with a WordNet id that has no words of its own, or shares them."""
    ids = {name: found[1] for name in words if (found := _WORDNET_ID.search(name))}
    if not ids:
        return {}
    from timm.data import ImageNetInfo

    imagenet = ImageNetInfo("imagenet-21k-goog")
    imagenet_ids = set(imagenet.label_names())
    ids = {name: code for name, code in ids.items() if code in imagenet_ids}
    short = {name: imagenet.label_name_to_description(name).split(",")[0] for name in ids if name == ids[name]}
    found_words = {**words, **short}
    uses = Counter(text.casefold() for text in found_words.values())
    shared = [name for name in ids if uses[found_words[name].casefold()] > 1]  # one crane flies, and one lifts loads
    return short | {name: imagenet.label_name_to_description(ids[name], detailed=True) for name in shared}


def warn_about_meaningless_words(words: Mapping[str, str]) -> None:
    """`words` maps each class to its text. Single characters pass, since the images may be of them."""
    if all(len(text) == 1 for text in words.values()):
        return
    meaningless = [name for name, text in words.items() if not _has_word(text)]
    if meaningless:
        logger.warning(
            "The classes %s are codes, not words, so their prompts tell the model nothing. "
            "Give them words with --wording or --rename.",
            examples(meaningless),
        )


def _has_word(text: str) -> bool:
    runs_of_letters = re.findall(r"[^\W\d_]+", text.casefold())
    return any(run not in _PLACEHOLDERS and (len(run) > 1 or not run.isascii()) for run in runs_of_letters)
