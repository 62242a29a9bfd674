"""The command that ranks methods."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.baselines import Domainbed, Plugins
from dgsplits.errors import DgsplitsError


def leaderboard(
    releases: Annotated[
        list[str] | None,
        Argument(metavar="[RELEASE...]", help="Folders, built-in names or org/name[@version]. Default: all built in."),
    ] = None,
    out: Annotated[str, Option("--out", metavar="DIR", help="The folder for the runs and the table.")] = "leaderboard",
    config: Annotated[list[str] | None, Option(metavar="NAME", help="Rank on only this dataset. Repeatable.")] = None,
    method: Annotated[list[str] | None, Option(metavar="NAME", help="Train at most this and erm. Repeatable.")] = None,
    set: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A setting of the runs. Repeatable.")] = None,
    plugin: Plugins = None,
    domainbed: Domainbed = None,
    jobs: Annotated[int | None, Option(min=1, help="How many runs train at once.")] = None,
    against: Annotated[
        str | None, Option(metavar="RESULTS", help="Train only --method, as these runs were, and rank it among them.")
    ] = None,
    images: shared.Images = None,
) -> None:
    """Rank your method on five datasets or on yours, or among any results.

    Methods that the built-in results hold with the same settings are not trained again.

    \b
    Example:
      dgsplits leaderboard --method mine --plugin mine.py
      dgsplits leaderboard --config blood
      dgsplits leaderboard pacs-siglip --against pacs-resnet50-results --method mine --plugin mine.py
    """
    board = dgsplits.analysis.leaderboard(
        releases,
        out,
        config=config,
        methods=method or [],
        settings=shared.pairs("--set", set),
        plugins=plugin or [],
        domainbed=domainbed,
        jobs=jobs,
        against=against,
        images=images,
    )
    out = str(board.folder)
    written = "the whole table" if board.whole else "this table"
    lacks_every_named = bool(method and board.failed and not board.verdicts)
    if not lacks_every_named:  # a table of the others would only bury the reason
        print(f"{board.ranking()}\n\nWrote {written}, its figure and its runs to {out}.", flush=True)
    if board.failed:
        raise DgsplitsError(board.failures())
    shared.print_next("results", "pack", out, "--out", str(Path(out, "results.parquet")))
