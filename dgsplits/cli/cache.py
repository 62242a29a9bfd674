"""The command that shows and clears the cache."""

from typing import Annotated

import typer

import dgsplits


def cache(
    clear: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="Delete one kind: embeddings, images, datasets, text, neighbors or scratch."),
    ] = None,
) -> None:
    """Show what the cache holds, or clear one kind of it.

    \b
    Example:
      dgsplits cache --clear images
    """
    from dgsplits._utils.cache_usage import size_text

    usage = dgsplits.cache(clear)
    if clear:
        print(f"Cleared {size_text(usage.freed)} of {clear}.")
    print(usage)
