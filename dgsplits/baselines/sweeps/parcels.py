"""Send a worker the methods that were registered in this process, as in a notebook or a script."""

from collections.abc import Iterable

import cloudpickle

from dgsplits.baselines.methods.plugins import is_from_plugin
from dgsplits.baselines.methods.registry import adopt, own_parts, parse_method
from dgsplits.errors import DgsplitsError, first_line


def pack_methods(names: Iterable[str]) -> bytes:
    """A worker runs the plugin files itself. Each part keeps its digest, which a worker could not work out."""
    parts = own_parts(map(parse_method, names))
    sent = {part: code for part, code in parts.items() if not is_from_plugin(part)}
    try:
        return cloudpickle.dumps(sent)
    except Exception as error:  # each object that the class names may refuse in its own way
        raise _unsent(error) from error


def unpack_methods(parcel: bytes) -> None:
    try:
        parts = cloudpickle.loads(parcel)
    except Exception as error:  # it imports the user's modules
        raise _unsent(error) from error
    for part, code in parts.items():
        adopt(part, code)


def _unsent(error: Exception) -> DgsplitsError:
    return DgsplitsError(
        f"Your method, or something that it uses, cannot be sent to a worker process ({first_line(error)}). "
        "Put it in a plugin file, or train here with jobs=1."
    )
