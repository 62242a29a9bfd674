"""Commands that pack, check and share results."""

from typing import Annotated

from typer import Argument, Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.publish import Repository
from dgsplits.cli.table import RunPlaces

app = shared.group("Pack runs as one file that anyone can check, and share it.")


@app.command("list")
def list_builtin() -> None:
    """List the built-in results. Their names stand wherever runs do.

    \b
    Example:
      dgsplits results list
    """
    from dgsplits.runs.packs.builtin import describe_builtin_results

    print(describe_builtin_results())


@app.command()
def pack(
    runs: RunPlaces,
    out: Annotated[str, Option("--out", metavar="FILE.parquet", help="The pack to write.")],
    plugin: Annotated[
        list[str] | None, Option(metavar="FILE.py", help="Put in this source of your method, as text.")
    ] = None,
    release: Annotated[
        str | None, Option("--release", metavar="RELEASE", help="The release of any runs of format 1.")
    ] = None,
) -> None:
    """Write runs as one file, with no weights and no local path.

    \b
    Example:
      dgsplits results pack runs --out mine.parquet
    """
    from dgsplits.results.packing import describe_pack

    path = dgsplits.results.pack(runs, out, plugins=plugin or [], release=release)
    print(f"Wrote {out}: {describe_pack(path)}.")
    shared.print_next("results", "check", out, *shared.flag("--release", release))


@app.command()
def check(
    results: Annotated[list[str], Argument(metavar="RESULTS...", help="Packs, or Hub ids.")],
    release: Annotated[
        list[str] | None, Option("--release", metavar="RELEASE", help="Compare the rows with these. Repeatable.")
    ] = None,
) -> None:
    """Score a pack again, and say what its numbers rest on.

    \b
    Example:
      dgsplits results check theirs.parquet --release releases/mine
    """
    print(dgsplits.results.check(results, release=release))


@app.command()
def push(
    file: Annotated[str, Argument(metavar="FILE.parquet", help="The pack.")],
    repository: Repository,
    public: Annotated[bool, Option("--public", help="If the repository is new, make it public.")] = False,
) -> None:
    """Add a pack to a repository, or open a pull request on it.

    \b
    Example:
      dgsplits results push mine.parquet my-lab/pacs-results
    """
    print(dgsplits.results.push(file, repository, public=public))
