"""Commands that check labels by eye."""

from typing import Annotated

from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.analyze import Figures, present
from dgsplits.cli.make import print_release
from dgsplits.errors import DgsplitsError

app = shared.group("Check labels by eye, on a sample from each interval of scores.")
Edges = Annotated[str | None, Option("--edges", metavar="A,B,...", help="The intervals' edges. Default: round steps.")]
Verdicts = Annotated[str, Argument(metavar="VERDICTS", help="The page's file, or any table with id and verdict.")]


def _numbers(edges: str | None) -> list[float]:
    try:
        return [float(edge) for edge in edges.split(",")] if edges else []
    except ValueError as error:
        raise DgsplitsError(f"--edges {edges} must be numbers, as in 0,0.05,0.1.") from error


@app.command()
def sample(
    release: shared.ReleaseName,
    out: shared.Page,
    config: shared.Config = None,
    per_interval: Annotated[int, Option(help="Images drawn from each interval.")] = 50,
    edges: Edges = None,
    seed: shared.Seed = 0,
    images: shared.Images = None,
) -> None:
    """Write the page on which labels are marked right or wrong.

    \b
    Example:
      dgsplits audit sample releases/mine --per-interval 50 --out audit.html
    """
    page = dgsplits.analysis.audit_page(
        release, out, config=config, per_interval=per_interval, edges=_numbers(edges), seed=seed, images=images
    )
    print(f"Wrote {page}. Open it in a browser, mark the labels and save the verdicts.")
    same_sample = [*shared.flag("--config", config), *shared.flag("--edges", edges)]
    shared.print_next("audit", "rates", release, "verdicts.jsonl", *same_sample)


@app.command()
def rates(
    release: shared.ReleaseName,
    verdicts: Verdicts,
    config: shared.Config = None,
    edges: Edges = None,
    figures: Figures = None,
) -> None:
    """Print the share of wrong labels in each interval.

    \b
    Example:
      dgsplits audit rates releases/mine verdicts.jsonl
    """
    present(dgsplits.analysis.audit_rates(release, verdicts, config=config, edges=_numbers(edges)), figures)
    shared.print_next("audit", "apply", release, verdicts, *shared.flag("--config", config), "--out", "audited")


@app.command()
def apply(
    release: shared.ReleaseName,
    verdicts: Verdicts,
    out: shared.Out,
    config: shared.Config = None,
    force: shared.Force = False,
    version: shared.Version = None,
) -> None:
    """Write a new version in which the verdicts override the filter.

    \b
    Example:
      dgsplits audit apply releases/mine verdicts.jsonl --out releases/mine-audited
    """
    print_release(dgsplits.analysis.apply_audit(release, verdicts, out, config=config, force=force, version=version))
