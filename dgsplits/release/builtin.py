"""The releases that come with dgsplits."""

from pathlib import Path

from dgsplits.errors import check_choice
from dgsplits.release.manifest import MANIFEST_FILE

BUILTIN_FOLDER = Path(__file__).resolve().with_name("builtin_releases")


def releases() -> list[str]:
    """List the built-in releases. Any RELEASE argument takes one of these names.

    Returns:
        Their names, sorted.

    Example:
        >>> dgsplits.releases()
        ['pacs-siglip']
    """
    return sorted(path.parent.name for path in BUILTIN_FOLDER.glob(f"*/{MANIFEST_FILE}"))


def release_path(name: str) -> str:
    """Find a built-in release, so that plain `datasets.load_dataset` can read it.

    Args:
        name: One of `releases()`.

    Returns:
        Its folder inside the installed package.

    Example:
        >>> oop = datasets.load_dataset(dgsplits.release_path("pacs-siglip"), split="oop")
    """
    check_choice("built-in release", name, releases())
    return str(BUILTIN_FOLDER / name)
