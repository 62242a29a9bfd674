"""Commands that check and publish a release."""

import sys
from typing import Annotated

import typer

import dgsplits
from dgsplits.cli import options as shared

Repository = Annotated[str, typer.Argument(metavar="ORG/NAME", help="The repository on the Hub.")]
Public = Annotated[bool, typer.Option("--public", help="Make the repository public.")]


def verify(release: shared.ReleaseName) -> None:
    """Check a release's digests, schema, ids, splits and rule."""
    sound = dgsplits.verify(release)
    print(f"{release} is sound: version {sound.version}, configs {', '.join(sound.configs)}.")


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A release.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another.")],
) -> None:
    """Show the settings and rows that differ between two releases."""
    print(dgsplits.diff(old, new))


def push(
    release: Annotated[str, typer.Argument(metavar="DIR", help="The release's folder.")],
    repository: Repository,
    public: Public = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and send nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm that you may make the images public.")] = False,
) -> None:
    """Publish a release on the Hub, tagged with its version."""

    def confirm(terms: str) -> bool:
        if yes or sys.stdin.isatty():
            print(terms, file=sys.stderr)
        return yes or (sys.stdin.isatty() and typer.confirm("Publish them?", err=True))

    print(dgsplits.push(release, repository, public=public, dry_run=dry_run, confirm=confirm))


def push_metric(repository: Repository, public: Public = False) -> None:
    """Publish the metric, for evaluate.load("org/name")."""
    print(f"{repository} is at commit {dgsplits.push_metric(repository, public=public)}.")


COMMANDS = (verify, diff, push, push_metric)
