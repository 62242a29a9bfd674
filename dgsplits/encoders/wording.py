"""The words that stand for a class in its prompts."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from dgsplits.errors import examples

logger = logging.getLogger(__name__)
_WORDNET_ID = re.compile(r"n\d{8}")
_PLACEHOLDERS = {"class", "cls", "label", "category", "type", "id", "group", "cluster"}


def complete_wording(classes: Iterable[str], wording: Mapping[str, str]) -> dict[str, str]:
    """`wording`, and ImageNet's words for each other class that is named by a WordNet id."""
    ids = [name for name in classes if name not in wording and _WORDNET_ID.fullmatch(name)]
    if not ids:
        return dict(wording)
    from timm.data import ImageNetInfo

    imagenet = ImageNetInfo("imagenet-21k-goog")
    imagenet_ids = set(imagenet.label_names())
    words = {name: imagenet.label_name_to_description(name).split(",")[0] for name in ids if name in imagenet_ids}
    uses = Counter(word.casefold() for word in words.values())
    for name, word in words.items():
        if uses[word.casefold()] > 1:  # one crane is a bird, and the other lifts loads
            words[name] = imagenet.label_name_to_description(name, detailed=True)
    if words:
        logger.info("Prompts use words for WordNet ids: %s.", examples((f"{a} = {b}" for a, b in words.items()), 3))
    return words | dict(wording)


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
