"""Say in one line where an error of the user's own code is."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dgsplits.errors import Blame, DgsplitsError, first_line


@contextmanager
def blaming(what: str, owns: Callable[[Path], bool], even_without_place: bool = False) -> Iterator[None]:
    """An error's note names `what`, and the last line that it passed in a file that the user `owns`.

    It keeps its type, since the user's program may catch it.
    """
    try:
        yield
    except DgsplitsError:
        raise
    except Exception as error:
        place = _place_of(error, owns)
        if place or even_without_place:
            error.add_note(Blame(f"{what} failed{place} with {type(error).__name__}: {first_line(error)}"))
        raise


def _place_of(error: Exception, owns: Callable[[Path], bool]) -> str:
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:  # a file that does not compile has no frame
        places.append((error.filename, error.lineno))
    own = [f" at {file}:{line}" for file, line in places if owns(Path(file))]
    return own[-1] if own else ""
