"""The command that ranks the frozen methods."""

from typing import Annotated

import typer
from typer import Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.baselines import Domainbed, Plugins


def leaderboard(
    release: shared.ReleaseName,
    out: Annotated[str, Option("--out", metavar="DIR", help="The folder for the runs and the table.")] = "leaderboard",
    config: shared.Config = None,
    method: Annotated[list[str] | None, Option(metavar="NAME", help="Train at most this and erm. Repeatable.")] = None,
    set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A setting of the runs. Repeatable.")] = None,
    plugin: Plugins = None,
    domainbed: Domainbed = None,
    jobs: Annotated[int | None, Option(min=1, help="How many runs train at once.")] = None,
) -> None:
    """Rank your method among the frozen ones, beside erm, on three splits.

    Methods that the built-in results hold with the same settings are not trained again.

    \b
    Example:
      dgsplits leaderboard pacs-siglip --method mine --plugin mine.py
    """
    board = dgsplits.analysis.leaderboard(
        release,
        out,
        config=config,
        methods=method or [],
        settings=shared.pairs("--set", set),
        plugins=plugin or [],
        domainbed=domainbed,
        jobs=jobs,
    )
    print(f"{board}\n\nWrote this table, its figure and its runs to {out}.")
    if board.failed:
        raise typer.Exit(1)
