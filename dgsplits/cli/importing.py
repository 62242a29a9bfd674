"""The command that makes runs of other code bases' results."""

from typing import Annotated

from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.score import Column, column_names

_SOURCES = "A table with id (or path), prediction, method and seed; a folder of those; or a DomainBed sweep."


def import_runs(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help=_SOURCES)],
    out: shared.Out,
    release: Annotated[
        str | None, Option("--release", metavar="RELEASE", help="The release whose rows were predicted.")
    ] = None,
    config: shared.Config = None,
    class_order: shared.ClassOrder = None,
    column: Column = None,
    partial: shared.Partial = False,
    domainbed: Annotated[
        str | None, Option(metavar="CHECKOUT", help="Predict from a sweep's saved weights, through this checkout.")
    ] = None,
    images: Annotated[str | None, Option(metavar="FOLDER", help="The dataset's folder, as DomainBed read it.")] = None,
    domains: Annotated[
        str | None, Option(metavar="A,B,C", help="A sweep's domains, in the order that its code numbered them.")
    ] = None,
) -> None:
    """Make runs of your predictions, or of a DomainBed sweep.

    \b
    Example:
      dgsplits baselines import predictions.csv --release pacs-siglip --out runs
    """
    dgsplits.baselines.import_runs(
        sources,
        out,
        release=release,
        config=config,
        class_order=class_order,
        columns=column_names(column),
        partial=partial,
        domainbed=domainbed,
        images=images,
        domains=domains,
    )
    shared.print_next("baselines", "table", out)
