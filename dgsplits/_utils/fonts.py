"""Draw names in any script: in an installed font that has their letters, or failing that as code points."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

logger = logging.getLogger(__name__)
_DEFAULT_FAMILY = "DejaVu Sans"  # it ships with matplotlib


def families_for(text: str) -> list[str]:
    """The font families that the text needs besides the default."""
    families = (_family_with(character) for character in text if not character.isascii())
    return [family for family in dict.fromkeys(families) if family and family != _DEFAULT_FAMILY]


def drawable(name: str) -> str:
    """Empty boxes would make all such names look alike, so a letter that no font has becomes its code point."""
    spelt = "".join(
        character if character.isascii() or _family_with(character) else f"[{ord(character):04X}]" for character in name
    )
    if spelt != name:
        _warn_of_missing_letters()
    return spelt


@cache
def _warn_of_missing_letters() -> None:
    logger.warning(
        "No installed font has some letters of your names, so figures give their code points. "
        "Install a font for that script, such as one of Noto Sans, and clear matplotlib's cache."
    )


@cache
def _family_with(character: str) -> str | None:
    return next((family for family in _families() if ord(character) in _characters(family)), None)


@cache
def _families() -> list[str]:
    """The default first, then other sans-serif ones. A last-resort font has only boxes, for every letter."""
    regular = {font.name for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400}
    names = [name for name in regular if "lastresort" not in name.lower().replace(" ", "")]
    return sorted(names, key=lambda name: (name != _DEFAULT_FAMILY, "Sans" not in name, name))


@cache
def _characters(family: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError, ValueError):  # a font that is damaged, or gone since it was listed
        path = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
        return frozenset(FT2Font(path).get_charmap())
    return frozenset()
