"""When two spellings are one name, and which names a config may have."""

import re
import unicodedata
from collections.abc import Iterable

from dgsplits.errors import DgsplitsError, unknown_choice

CONFIG_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}"


def name_key(name: str) -> str:
    """Blind to case and to separators between words. `-15` and `1-5` stay apart from `15`."""
    folded = unicodedata.normalize("NFC", name).casefold().strip()
    spaced = re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", " ", folded)
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


def match_names(given: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Each given name that is a known one, however it is spelt."""
    exact = set(known)
    by_key = {name_key(name): name for name in sorted(exact)}
    matched = {}
    for name in given:
        if name in exact:
            matched[name] = name
        elif name_key(name) in by_key:
            matched[name] = by_key[name_key(name)]
    return matched


def spell(what: str, given: str, known: Iterable[str]) -> str:
    """`given` as it is spelt among the known names."""
    names = sorted(set(known))
    matched = match_names([given], names)
    if not matched:
        raise unknown_choice(what, given, names)
    return matched[given]


def check_config_name(name: str) -> str:
    if not re.fullmatch(CONFIG_NAME, name):
        raise DgsplitsError(
            f"{name!r} cannot name a dataset. Use at most 80 letters, digits, '_', '.' and '-', as in my_data=PATH."
        )
    return name


def slug(text: str, fallback: str = "dataset") -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9_-]+", "_", plain).strip("_-")[:40] or fallback
