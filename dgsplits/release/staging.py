"""Make a release folder appear whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dgsplits._utils.files import PathLike, scratch_dir, writing
from dgsplits.errors import DgsplitsError, examples
from dgsplits.release import builtin
from dgsplits.release.manifest import CARD_FILE, MANIFEST_FILE, read_manifest

_DISPOSABLE = (".DS_Store", "Thumbs.db", "desktop.ini")


def resolve_out(out: PathLike) -> Path:
    """The resolved folder, provided that a folder of the user's can be there."""
    folder = Path(out).expanduser().resolve()
    if folder.is_relative_to(builtin.BUILTIN_FOLDER):
        raise DgsplitsError(f"--out {out} is inside the installed dgsplits. Choose a folder of your own.")
    recover(folder)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise DgsplitsError(f"--out {out}: {nearest} is a file. Choose a new or empty folder.")
    return folder


def check_out(out: PathLike) -> Path:
    """The resolved folder, provided that replacing it would lose nothing but an older release."""
    folder = resolve_out(out)
    if not folder.exists() or all(entry.name in _DISPOSABLE for entry in folder.iterdir()):
        return folder
    try:
        own = {MANIFEST_FILE, CARD_FILE, *read_manifest(folder / MANIFEST_FILE).files}
    except (DgsplitsError, OSError) as error:
        raise DgsplitsError(
            f"--out {out} is not empty and not a release that can be replaced. Choose a new or empty folder."
        ) from error
    present = (path for path in folder.rglob("*") if path.name not in _DISPOSABLE and not path.is_dir())
    foreign = sorted({path.relative_to(folder).as_posix() for path in present} - own)
    if foreign:
        raise DgsplitsError(
            f"--out {out} holds files that are not part of its release, and would lose them: {examples(foreign)}. "
            "Move them, or choose another folder."
        )
    return folder


def recover(folder: Path) -> None:
    """Undo a swap that was killed between its two renames."""
    if folder.name and not folder.exists() and _previous(folder).is_dir():
        _previous(folder).rename(folder)


@contextmanager
def staged(out: PathLike) -> Iterator[Path]:
    folder = check_out(out)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with writing(folder), scratch_dir(folder.parent, f".{folder.name}.building-") as staging:
        yield staging
        check_out(folder)
        shutil.rmtree(_previous(folder), ignore_errors=True)
        try:
            if folder.exists():
                folder.rename(_previous(folder))
            staging.rename(folder)
        finally:
            recover(folder)
        shutil.rmtree(_previous(folder), ignore_errors=True)


def _previous(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.previous-release")
