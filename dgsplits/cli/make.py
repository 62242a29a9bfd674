"""Commands that write a release."""

from typing import Annotated

from typer import Option

import dgsplits
from dgsplits.cli import options as shared
from dgsplits.cli.source_flags import with_source_flags

Wording = Annotated[list[str] | None, Option(metavar="CLASS=TEXT", help="Other words for a class. Repeatable.")]


def demo(
    out: shared.Out = "demo-output",
    model: Annotated[str, Option(metavar="M", help="An image-text model.")] = "google/siglip-base-patch16-224",
) -> None:
    """Draw a small dataset and take it through every stage.

    \b
    Example:
      dgsplits demo --out demo-output
    """
    dgsplits.demo(out, model=model)


@with_source_flags
def build(
    sources: shared.Sources,
    out: shared.Out,
    model: Annotated[
        str, Option(metavar="M", help="open_clip:ARCH/TAG, a Hub id or a folder.")
    ] = "open_clip:ViT-B-16/laion400m_e32",
    prompt: Annotated[
        list[str] | None,
        Option(metavar="T", help="Default: 'a photo of a {}'. Repeat for an ensemble."),
    ] = None,
    wording: Wording = None,
    thresholds: shared.Thresholds = None,
    filter: shared.Filter = "score",
    force: shared.Force = False,
    no_images: shared.NoImages = False,
    embeddings: Annotated[
        bool, Option("--embeddings", help="Store the embeddings, so that much works without pixels or a model.")
    ] = False,
    skip_bad: shared.SkipBad = False,
    version: shared.Version = None,
    source_options: "dgsplits.SourceOptions | None" = None,
    precision: Annotated[str, Option(metavar="P", help="fp32, bf16, fp16 (CUDA) or int8 (CPU).")] = "fp32",
    compile: Annotated[bool, Option("--compile", help="Compile the model first, for a large GPU build.")] = False,
    ray: shared.Ray = None,
    control: shared.Control = None,
) -> None:
    """Score images and write an IP/OOP release.

    The release's README.md holds the full check of the split, with zero-shot accuracy by class, and shows how
    `datasets.load_dataset` opens it. A low score alone does not show a wrong label, so no row is dropped unless the
    thresholds have a LOW or HIGH cut, or --filter verified is given.

    \b
    Example:
      dgsplits build data/mine --out releases/mine --model google/siglip-base-patch16-224
    """
    release = dgsplits.build(
        sources,
        out,
        model=model,
        prompt=prompt or [],
        wording=shared.pairs("--wording", wording),
        thresholds=thresholds,
        filter=filter,
        force=force,
        store_images=not no_images,
        embeddings=embeddings,
        skip_bad=skip_bad,
        version=version,
        source_options=source_options,
        precision=precision,
        compile=compile,
        ray=ray,
        control=control,
    )
    print_release(release)


def resplit(
    release: shared.ReleaseName,
    out: shared.Out,
    thresholds: shared.Thresholds = None,
    filter: shared.Filter = "score",
    by: Annotated[str, Option(metavar="COLUMN", help="The column that divides IP from OOP.")] = "alignment_score",
    prompt: Annotated[
        list[str] | None, Option(metavar="T", help="Score again under this prompt. Repeat for an ensemble.")
    ] = None,
    wording: Wording = None,
    embeddings: Annotated[
        bool | None, Option("--embeddings/--no-embeddings", help="Store the embeddings. By default, stored ones stay.")
    ] = None,
    force: shared.Force = False,
    no_images: shared.NoImages = False,
    version: shared.Version = None,
    images: shared.Images = None,
    model: shared.MovedModel = None,
    control: shared.Control = None,
) -> None:
    """Split a release again, as its next version.

    The new version's README.md holds the full check of its split.

    \b
    Example:
      dgsplits resplit pacs-siglip --out releases/pacs-matched
    """
    revised = dgsplits.resplit(
        release,
        out,
        thresholds=thresholds,
        filter=filter,
        by=by,
        prompt=prompt or [],
        wording=shared.pairs("--wording", wording),
        embeddings=embeddings,
        force=force,
        store_images=not no_images,
        version=version,
        images=images,
        model=model,
        control=control,
    )
    print_release(revised)


@with_source_flags
def cwdg(
    sources: shared.Sources,
    out: shared.Out,
    seed: Annotated[
        list[int] | None, Option(metavar="N", min=0, help="Seed a random assignment. Repeatable; default 0.")
    ] = None,
    assignment: Annotated[
        list[str] | None,
        Option(metavar="paper-1..paper-5|FILE", help="Which domain each class is tested in. Repeatable."),
    ] = None,
    no_images: shared.NoImages = False,
    skip_bad: shared.SkipBad = False,
    version: shared.Version = None,
    source_options: "dgsplits.SourceOptions | None" = None,
) -> None:
    """Hold out one domain for each class, from sources or a release.

    \b
    Examples:
      dgsplits cwdg data/mine --seed 0 --seed 1 --out releases/mine-cwdg
      dgsplits cwdg pacs-siglip --assignment paper-1 --out releases/pacs-cwdg
    """
    release = dgsplits.cwdg(
        sources,
        out,
        seeds=seed or [],
        assignments=assignment or [],
        store_images=not no_images,
        skip_bad=skip_bad,
        version=version,
        source_options=source_options,
    )
    print_release(release)


@with_source_flags
def adopt(
    ip: Annotated[str, Option(metavar="WHERE", help="The in-pretraining images: a folder, an archive or a manifest.")],
    oop: Annotated[str, Option(metavar="WHERE", help="The out-of-pretraining images.")],
    out: shared.Out,
    all: Annotated[str | None, Option(metavar="WHERE", help="The whole dataset; its other rows are dropped.")] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="The config's name.")] = None,
    no_images: shared.NoImages = False,
    skip_bad: shared.SkipBad = False,
    version: shared.Version = None,
    source_options: "dgsplits.SourceOptions | None" = None,
) -> None:
    """Write a release from someone else's IP and OOP images.

    \b
    Example:
      dgsplits adopt --ip easy.zip --oop hard.zip --name mine --out releases/mine
    """
    release = dgsplits.adopt(
        ip,
        oop,
        out,
        all=all,
        name=name,
        store_images=not no_images,
        skip_bad=skip_bad,
        version=version,
        source_options=source_options,
    )
    print_release(release)


def print_release(release: "dgsplits.Release") -> None:
    from dgsplits.building.remedies import remedies

    pixels = "" if release.manifest.images else ", without the images"
    print(f"{release.summary()}\n\nWrote version {release.version} to {release.name}{pixels}.")
    if advice := remedies(release):
        print("\n".join(advice))
    else:
        shared.print_next("report", release.name, "--out", "report.html")
