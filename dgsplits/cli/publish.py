"""Commands that list, check, export and publish releases."""

import sys
from typing import Annotated

import typer

import dgsplits
from dgsplits.cli import options as shared

Repository = Annotated[str, typer.Argument(metavar="ORG/NAME", help="The repository on the Hub.")]
Public = Annotated[bool, typer.Option("--public", help="Make the repository public.")]


def releases() -> None:
    """List the built-in releases.

    \b
    Example:
      dgsplits releases
    """
    for name in dgsplits.releases():
        folder = dgsplits.release_path(name)
        release = dgsplits.Release(folder)  # by its name, a local folder of that name would win
        print(f"{name}, version {release.version}")
        for config, info in release.manifest.configs.items():
            print(f"  {config}: " + ", ".join(f"{count:,} {split}" for split, count in info.counts.items()))
        if release.manifest.model:
            print(f"  scored by {release.manifest.model.name}")
        print(f"  {folder}")


def verify(release: shared.ReleaseName) -> None:
    """Check a release's digests, schema, ids, splits and rule.

    \b
    Example:
      dgsplits verify pacs-siglip
    """
    sound = dgsplits.verify(release)
    print(f"{release} is sound: version {sound.version}, configs {', '.join(sound.configs)}.")


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The earlier release.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The later release.")],
) -> None:
    """Show the settings and rows that differ between two releases.

    \b
    Example:
      dgsplits diff pacs-siglip releases/pacs-matched
    """
    print(dgsplits.diff(old, new))


def export(
    release: shared.ReleaseName,
    out: shared.Out,
    layout: Annotated[
        str, typer.Option(metavar="folders|lists", help="Image folders, or lists of `path index` lines.")
    ] = "folders",
    config: shared.Config = None,
    images: shared.Images = None,
) -> None:
    """Write a release's splits for DomainBed or torchvision.

    \b
    Example:
      dgsplits export pacs-siglip --out exports/pacs
    """
    folder = dgsplits.export(release, out, layout=layout, config=config, images=images)
    print(f"Wrote {out}: {', '.join(sorted(path.name for path in folder.iterdir()))}.")


def push(
    release: Annotated[str, typer.Argument(metavar="DIR", help="The release's folder.")],
    repository: Repository,
    public: Public = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and send nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm that you may make the images public.")] = False,
) -> None:
    """Publish a release on the Hub, tagged with its version.

    \b
    Example:
      dgsplits push releases/mine my-lab/mine --dry-run
    """

    def confirm(terms: str) -> bool:
        if not (yes or sys.stdin.isatty()):
            return False
        print(terms, file=sys.stderr)
        return yes or typer.confirm("Publish them?", err=True)

    print(dgsplits.push(release, repository, public=public, dry_run=dry_run, confirm=confirm))


def push_metric(repository: Repository, public: Public = False) -> None:
    """Publish the metric, for evaluate.load("org/name").

    \b
    Example:
      dgsplits push-metric my-lab/ipoop --public
    """
    print(f"{repository} is at commit {dgsplits.push_metric(repository, public=public)}.")
