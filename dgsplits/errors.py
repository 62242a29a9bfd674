"""The one exception that marks a user's mistake, and helpers that word it."""

import difflib
import errno
import importlib
from collections.abc import Iterable
from types import ModuleType


class DgsplitsError(Exception):
    """Bad input or a missing resource. The message gives the cause and the fix."""


class Blame(str):
    """A note on an error of the user's own code, which says in one line where it is."""


def reason_of(error: Exception) -> str | None:
    """What to tell the user in place of a traceback. None if neither they nor their code caused the error."""
    if isinstance(error, OSError) and error.errno == errno.ENOLCK:  # our own locks do without
        return (
            "A library cannot lock its cache, since that file system has no locks. "
            "Set HF_HOME and DGSPLITS_CACHE to folders on a local disk."
        )
    blames = (note for note in getattr(error, "__notes__", ()) if isinstance(note, Blame))
    return next(blames, str(error) if isinstance(error, DgsplitsError) else None)


def examples(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, quoted, and how many more there are."""
    items = list(items)
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def unknown_choice(what: str, given: object, choices: Iterable[str]) -> DgsplitsError:
    choices = list(choices)
    part, dot, _ = str(given).rpartition(".")
    # A shared prefix, as in `coral.`, would make any two settings look alike.
    by_rest = {choice.removeprefix(part + dot): choice for choice in choices}
    name = str(given).removeprefix(part + dot) if list(by_rest) != choices else str(given)
    close = difflib.get_close_matches(name, by_rest, n=1)
    hint = f" Did you mean {by_rest[close[0]]!r}?" if close else ""
    return DgsplitsError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(choices)}.")


def check_choice(what: str, given: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if given not in choices:
        raise unknown_choice(what, given, choices)


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DgsplitsError(
            f"{purpose} needs the '{extra}' extra ({first_line(error)}). "
            f"In the dgsplits checkout, run: pip install '.[{extra}]'"
        ) from error
