"""Arguments that several commands share."""

import json
import shlex
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dgsplits.cli.list_flags import Commands
from dgsplits.errors import DgsplitsError

ReleaseName = Annotated[
    str, typer.Argument(metavar="RELEASE", help="A folder, a built-in name such as pacs-siglip, or org/name[@version].")
]
Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", help="[NAME=]WHERE: a folder, an archive, a manifest, hf:org/name or a known dataset."
    ),
]
Out = Annotated[str, typer.Option("--out", metavar="DIR", help="The folder to write.")]
Page = Annotated[str, typer.Option("--out", metavar="FILE.html", help="The page to write.")]
Config = Annotated[str | None, typer.Option("--config", metavar="NAME", help="The config, if the release has several.")]
Version = Annotated[
    str | None,
    typer.Option(
        "--version", metavar="X.Y.Z", help="Default: 1.0.0, or the next minor version of the release revised."
    ),
]
Thresholds = Annotated[
    str | None,
    typer.Option(
        "--thresholds",
        metavar="T",
        help="matched[:SHARE], quantile, preset, or LOW,SPLIT,HIGH (none turns a cut off). Without it, build and "
        "resplit use matched (but the paper's preset on its benchmark), and other commands the release's own rule.",
    ),
]
Control = Annotated[
    str | None,
    typer.Option("--control", metavar="edges|MODEL", help="With matched, make OOP as hard as IP for this learner."),
]
Filter = Annotated[
    str,
    typer.Option(
        "--filter",
        metavar="score|verified",
        help="Drop rows by the LOW and HIGH cuts (score), or by evidence of a wrong or written label (verified).",
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Accept a rule that drops more than half of a dataset.")]
NoImages = Annotated[bool, typer.Option("--no-images", help="Leave the pixels out. File names and scores stay.")]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="Go on without unusable files, and list them in release.json.")
]
Images = Annotated[
    str | None,
    typer.Option("--images", metavar="FOLDER", help="Your copy of the images, for a release without pixels."),
]
MovedModel = Annotated[
    str | None, typer.Option("--model", metavar="M", help="Where the release's model is now, if it has moved.")
]
ClassOrder = Annotated[
    str | None,
    typer.Option(
        "--class-order",
        metavar="O",
        help="The order of class indices: release, or a file of names. Give names if the numbers are names.",
    ),
]
Partial = Annotated[bool, typer.Option("--partial", help="Allow rows without a prediction, and report the coverage.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Ray = Annotated[str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The random seed.")]


def group(help: str, cls: type[TyperGroup] = TyperGroup) -> typer.Typer:
    # Plain help, because rich takes longer to import than the rest of --help takes to run.
    return Commands(
        cls=cls,
        help=help,
        no_args_is_help=True,
        rich_markup_mode=None,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def pairs(flag: str, values: list[str] | None) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for value in values or []:
        key, equals, rest = value.partition("=")
        if not (key and equals and rest):
            raise DgsplitsError(f"{flag} {value!r} must have the form NAME=VALUE.")
        if parsed.setdefault(key, rest) != rest:
            raise DgsplitsError(f"{flag} gives {key!r} two values.")
    return parsed


def flag(name: str, value: str | None) -> list[str]:
    """The words that pass a flag on to the next command, if it was given."""
    return [f"{name}={value}"] if value else []


def print_next(*words: str) -> None:
    print(f"Next: {shlex.join(['dgsplits', *words])}")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))
